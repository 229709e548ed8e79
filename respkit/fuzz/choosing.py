"""Chooses what to try in which test of a suite, so that nothing is tried twice on the same code.

It goes by the tests' names alone, so neither their order nor the number of workers changes what is found.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from respkit.fuzz.search import Result
from respkit.fuzz.survey import EVERYTHING, LEADING_FAILURES, Candidate, Part, Survey
from respkit.quirks.plan import quirk_name

# Another test may decide what one has left undecided.
_MOST_TRIES = 2
# Only a test that still passes shows that a failure was swallowed, so more of them get a turn.
_MOST_TRIES_OF_FAILURE = 5
# With so few examples there is little to save.
_SMALL_SUITE = 600
_MOST_TESTS_HIT = 5


@dataclass
class Suite:
    surveys: Mapping[str, Survey]
    is_exhaustive: bool = False
    results: dict[tuple[str, str], Result] = field(default_factory=dict)
    """By test and case."""
    broken: set[str] = field(default_factory=set)
    """The tests that have turned out not to be fit for fuzzing."""

    def __post_init__(self) -> None:
        if sum(len(each.candidates) for each in self.surveys.values()) <= _SMALL_SUITE:
            self.surveys = {test: survey.as_a_whole() for test, survey in self.surveys.items()}
            return
        # A switch that is set alike wherever it is seen tells no two tests apart.
        settings = Counter(name for name, _ in {each for survey in self.surveys.values() for each in survey.switches})
        telling = {name for name, count in settings.items() if count > 1}
        self.surveys = {test: survey.with_switches(telling) for test, survey in self.surveys.items()}

    def next_cases(self) -> dict[str, list[str]]:
        """Empty when all is covered."""
        groups: dict[tuple[str, str], dict[tuple[str, str], frozenset[int]]] = defaultdict(dict)
        chosen, mishandled = set(), self._mishandled()
        for test, survey in self.surveys.items():
            for each in survey.candidates:
                key = test, each.case
                groups[survey.policy, each.label][key] = survey.reach_of(each.number, self._parts(each, mishandled))
                if self.is_exhaustive or quirk_name(each.case) in survey.always:
                    chosen.add(key)
        # Each test that is fuzzed at all costs a few untouched runs.
        begun = {test for test, _ in self.results}
        for (_, label), reaches in sorted(groups.items()):
            untried = {key: reach for key, reach in reaches.items() if self._is_open(key)}
            covered = self._covered(reaches, label)
            picked = list(_covering(untried, covered, lambda key: (key[0] not in begun, self._size(key[0]))))
            chosen.update(picked)
            begun.update(test for test, _ in picked)
        cases = defaultdict(list)
        for test, survey in sorted(self.surveys.items()):
            for each in survey.candidates:
                if (test, each.case) in chosen and self._is_open((test, each.case)):
                    cases[test].append(each.case)
        return cases

    def _mishandled(self) -> set[str]:
        """One form of each quirk that has shown a bug."""
        labels = {case.partition(":")[2] for (_, case), result in self.results.items() if result is Result.wrong}
        return set({label.partition("@")[0]: label for label in sorted(labels, reverse=True)}.values())

    def _parts(self, candidate: Candidate, mishandled: Container[str]) -> frozenset[Part]:
        if not self.results:
            # The first round finds most bugs in few tests, so that the others need not confirm them.
            return candidate.parts - {Part.rest}
        # What its reader gets wrong is passed on, and may break more.
        return EVERYTHING if candidate.label in mishandled else candidate.parts

    def also_hit(self, bugs: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
        """A bug's case, in a few more of the tests that were left out. Each bug is its cases by test."""
        cases: dict[str, dict[str, None]] = defaultdict(dict)
        for hits in bugs:
            test, case = min(hits.items())
            for other, same_case in islice(self._alike(test, case, hits), max(_MOST_TESTS_HIT - len(hits), 0)):
                cases[other][same_case] = None
        return {test: list(each) for test, each in sorted(cases.items())}

    def _alike(self, test: str, case: str, hit: Container[str]) -> Iterator[tuple[str, str]]:
        survey = self.surveys[test]
        found = next((each for each in survey.candidates if each.case == case), None)
        for other, theirs in sorted(self.surveys.items()):
            if found and other not in hit and theirs.policy == survey.policy:
                same = (each for each in theirs.candidates if each.label == found.label)
                reach = survey.reach_of(found.number, EVERYTHING)
                covered = (each for each in same if theirs.reach_of(each.number, EVERYTHING) <= reach)
                yield from islice(((other, each.case) for each in covered if self._is_open((other, each.case))), 1)

    def for_combining(self) -> list[str]:
        fit = {test: survey for test, survey in self.surveys.items() if survey.candidates and test not in self.broken}
        if self.is_exhaustive:
            return sorted(fit)
        by_policy: dict[str, dict[str, frozenset[int]]] = defaultdict(dict)
        for test, survey in fit.items():
            by_policy[survey.policy][test] = survey.for_combining
        return sorted(test for reaches in by_policy.values() for test in _covering(reaches, set(), self._size))

    def troubled(self, test: str) -> set[str]:
        """The quirks that fail alone, in this test or in one that has stood for it."""
        survey = self.surveys[test]
        names = set()
        for (other, case), result in self.results.items():
            theirs = self.surveys[other]
            is_alike = other == test or (not self.is_exhaustive and theirs.for_combining & survey.for_combining)
            if is_alike and result is not Result.right and self.results.get((test, case)) is not Result.right:
                names.add(quirk_name(case))
        return names

    def _size(self, test: str) -> int:
        return self.surveys[test].size

    def _is_open(self, key: tuple[str, str]) -> bool:
        return key not in self.results and key[0] not in self.broken

    def _covered(self, reaches: Mapping[tuple[str, str], frozenset[int]], label: str) -> set[int]:
        tried = [(self.results[key], reach) for key, reach in reaches.items() if key in self.results]
        tries = Counter(each for _, reach in tried for each in reach)
        return {each for result, reach in tried for each in reach if tries[each] >= _tries_needed(result, label)}


def _tries_needed(result: Result, label: str) -> int:
    if result in (Result.right, Result.wrong):
        return 1
    return _MOST_TRIES_OF_FAILURE if result is Result.elsewhere and label in LEADING_FAILURES else _MOST_TRIES


def _covering[Key: tuple[str, str] | str](
    reaches: Mapping[Key, frozenset[int]], covered: set[int], cost: Callable[[Key], Any]
) -> Iterable[Key]:
    """Few of them that reach all that is not covered: each time, the cheapest of those that add most."""
    waiting = [(-len(reach), cost(key), key) for key, reach in reaches.items()]
    heapq.heapify(waiting)
    while waiting:
        last_gain, _, key = heapq.heappop(waiting)
        gain = len(reaches[key] - covered)
        if gain == -last_gain > 0:
            covered |= reaches[key]
            yield key
        elif gain:
            heapq.heappush(waiting, (-gain, cost(key), key))
