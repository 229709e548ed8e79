import sys
from types import ModuleType

from respkit.catalogue import in_force
from respkit.fuzz import drawing
from respkit.quirks.plan import Use

USES = [Use(number, quirk) for number in (1, 2) for quirk in in_force().select()]


def drawn():
    return list(drawing.drawn(USES, seed=0, tries=60))


def test_the_plans_do_not_depend_on_which_modules_a_process_has_loaded(tmp_path, monkeypatch):
    before = drawn()
    module = ModuleType("numbers_of_a_project")
    module.__file__ = str(tmp_path / "numbers_of_a_project.py")
    (tmp_path / "numbers_of_a_project.py").write_text(f"SIZES = {list(range(100, 250))}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert drawn() == before and len(set(before)) > 55


def test_a_few_plans_hold_many_quirks_and_some_strike_both_turns():
    plans = drawn()
    assert len({use.quirk for plan in plans for use in plan}) > 40
    assert 10 < sum(len(plan) == 1 for plan in plans) < 30
    assert sum({use.number for use in plan if use.is_fault} == {1, 2} for plan in plans) > 3
