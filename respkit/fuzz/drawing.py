"""Combinations of quirks: packs that cover each pair, and plans that Hypothesis draws."""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations

import hypothesis
from hypothesis import strategies as st

from respkit.quirks.plan import Plan, Use, compatible

# In a larger pack, one quirk too often hides another.
_PACK = 7
_FORMS = 256
_BYTES = 128
# So that none of these comes from the user's profile, or from `CI`.
_SETTINGS = hypothesis.settings(database=None, deadline=None, verbosity=hypothesis.Verbosity.quiet)


def packs(uses: Sequence[Use]) -> Iterator[Plan]:
    """Few plans, among which each two of one response's uses that go together meet at least once."""
    unmet = {pair for pair in combinations(range(len(uses)), 2) if not uses[pair[0]].clashes_with(uses[pair[1]])}

    def gain(candidate: int, pack: list[int]) -> int:
        return sum((min(candidate, member), max(candidate, member)) in unmet for member in pack)

    while unmet:
        pack = list(min(unmet))
        while len(pack) < _PACK:
            fitting = [n for n, use in enumerate(uses) if not any(use.clashes_with(uses[member]) for member in pack)]
            best = max(fitting, key=lambda candidate: gain(candidate, pack), default=None)
            if best is None or not gain(best, pack):
                break
            pack.append(best)
        unmet.difference_update(combinations(sorted(pack), 2))
        yield tuple(uses[member] for member in sorted(pack))


def plans(uses: Sequence[Use], least: int = 0) -> st.SearchStrategy[Plan]:
    """Short lists of self-contained uses, so that shrinking drops one at a time."""
    if not uses:
        return st.just(())
    return st.lists(_in_any_form(uses), min_size=least, max_size=5).map(compatible)


def _in_any_form(uses: Sequence[Use]) -> st.SearchStrategy[Use]:
    return st.tuples(st.sampled_from(uses), st.integers(0, _FORMS - 1)).map(_in_form)


def _in_form(pair: tuple[Use, int]) -> Use:
    use, form = pair
    return use._replace(form=form) if len(use.quirk.forms) > 1 else use


def drawn(uses: Sequence[Use], seed: int, tries: int) -> Iterator[Plan]:
    """A third of the plans are one quirk in another form: an order, or a cut.

    Hypothesis is fed seeded bytes. Left to itself, it spends so small a budget on near copies of a few plans, and
    mixes in the constants of whichever modules a worker has loaded.
    """
    kinds = [plans(uses, 2), plans(uses, 3)]
    if with_forms := [use for use in uses if len(use.quirk.forms) > 1]:
        kinds.append(st.tuples(_in_any_form(with_forms)))
    latest: list[Plan] = []

    @_SETTINGS
    @hypothesis.given(st.one_of(kinds))
    def note(plan: Plan) -> None:
        latest.append(plan)

    dice = random.Random(seed)
    for _ in range(tries):
        note.hypothesis.fuzz_one_input(dice.randbytes(_BYTES))  # type: ignore[attr-defined]
        if latest:
            yield latest.pop()
