"""Combinations of quirks: packs that cover each pair, and plans that Hypothesis draws and shrinks."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from respkit.quirks.plan import Plan, Use, compatible

# In a larger pack, one quirk too often hides another.
_PACK = 7
_FORMS = 256
_COIN = st.booleans()


class Enough(BaseException):
    """Ends the drawing. Hypothesis would take an ordinary exception for a failing example."""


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


def _below(limit: int) -> st.SearchStrategy[int]:
    """Hypothesis mixes the constants of whichever modules are loaded into its integers, but not into its booleans."""

    @st.composite
    def number(draw: st.DrawFn) -> int:
        low, high = 0, limit
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if draw(_COIN) else (low, middle)
        return low

    return number()


def _in_any_form(uses: Sequence[Use]) -> st.SearchStrategy[Use]:
    positions, forms = _below(len(uses)), _below(_FORMS)

    @st.composite
    def use(draw: st.DrawFn) -> Use:
        drawn = uses[draw(positions)]
        return drawn._replace(form=draw(forms)) if len(drawn.quirk.forms) > 1 else drawn

    return use()


def find(uses: Sequence[Use], shows_a_bug: Callable[[Plan], bool], seed: int, most: int) -> Plan:
    """A shrunk plan, or the empty one. A third of the plans are one quirk in another form: an order, or a cut."""
    kinds = [plans(uses, 2), plans(uses, 3)]
    if with_forms := [use for use in uses if len(use.quirk.forms) > 1]:
        kinds.insert(0, st.tuples(_in_any_form(with_forms)))
    strategy = _below(len(kinds)).flatmap(kinds.__getitem__)
    # Each setting is given, so that none comes from the user's profile or from `CI`.
    settings = hypothesis.settings(
        # Hypothesis draws some plans twice.
        max_examples=10 * most + 1,
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        verbosity=hypothesis.Verbosity.quiet,
    )
    try:
        return hypothesis.find(strategy, shows_a_bug, settings=settings, random=random.Random(seed))
    except (NoSuchExample, Enough):
        return ()
