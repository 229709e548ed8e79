import sys
from types import ModuleType

from respkit.catalogue import in_force
from respkit.fuzz import drawing
from respkit.quirks.plan import Use

USES = [Use(number, quirk) for number in (1, 2) for quirk in in_force().select()]


def drawn():
    plans = []
    drawing.find(USES, lambda plan: bool(plans.append(plan)), seed=0, most=10)
    return plans


def test_the_plans_do_not_depend_on_which_modules_a_process_has_loaded(tmp_path, monkeypatch):
    before = drawn()
    module = ModuleType("numbers_of_a_project")
    module.__file__ = str(tmp_path / "numbers_of_a_project.py")
    (tmp_path / "numbers_of_a_project.py").write_text(f"SIZES = {list(range(100, 250))}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert drawn() == before and len(set(before)) > 50


def test_a_plan_shrinks_to_what_shows_the_bug():
    def shows_a_bug(plan):
        return any(use.quirk.name == "cut_text" and use.form >= 128 for use in plan)

    assert [use.label for use in drawing.find(USES, shows_a_bug, seed=0, most=50)] == ["cut_text@128"]
