"""Fuzzes a whole suite before its tests run. Each worker takes part, and all come to the same results."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import msgspec

from respkit.fuzz.choosing import Suite
from respkit.fuzz.results import FuzzResult
from respkit.fuzz.sdk_models import build_response_model
from respkit.fuzz.search import Options, Result, Search, Task, combining_tasks
from respkit.fuzz.survey import Survey
from respkit.fuzz.watching import heap
from respkit.plugin.attempt import our_fault
from respkit.plugin.board import Board
from respkit.plugin.subject import BadSetting, Subject, Unfit
from respkit.quirks.plan import Use

# To help with a test, a worker first has to run it about this often.
_WORTH_HELPING = 6
_DIED = "respkit: the process died while it was fuzzing this test."


@dataclass
class Findings:
    """Of one visit to a test, or of all together."""

    fuzz: FuzzResult = field(default_factory=FuzzResult)
    survey: Survey | None = None
    results: dict[str, Result] = field(default_factory=dict)
    has_passed: bool = False
    is_unfit: bool = False
    problem: str = ""
    """The test is to fail with this."""

    def add(self, other: Findings) -> None:
        self.fuzz.add(other.fuzz)
        self.fuzz.skipped = self.fuzz.skipped or other.fuzz.skipped
        self.results |= other.results
        self.is_unfit |= other.is_unfit or other.fuzz.left_state or other.fuzz.out_of_time
        self.problem = self.problem or other.problem


@dataclass
class Campaign:
    tests: Sequence[str]
    options: Options
    board: Board
    visit: Callable[[str, Callable[[Subject], None]], None]
    """Does something with a test, where pytest's plugins expect it to run and take no notice."""
    on_search: Callable[[Search], None]
    is_exhaustive: bool = False
    most_failures: int = 0
    findings: dict[str, Findings] = field(default_factory=dict)

    def run(self) -> None:
        with heap.set_aside():
            self._survey()
            build_response_model()
            # The first runs have imported much.
            heap.set_aside_more()
            self._search()

    def _search(self) -> None:
        suite = Suite({test: each.survey for test, each in self.findings.items() if each.survey}, self.is_exhaustive)
        rounds = count(1)
        while (cases := suite.next_cases()) and not self._has_failed_enough():
            self._sweep(suite, next(rounds), cases)
        if not self._has_failed_enough():
            self._sweep(suite, next(rounds), suite.also_hit(self._cases_by_bug()))
            self._combine(suite)
        for test, survey in suite.surveys.items():
            self.findings[test].fuzz.put_in_order([each.case for each in survey.candidates])
            if test not in suite.broken and not self._has_failed_enough():
                left_out = [each.case for each in survey.candidates if (test, each.case) not in suite.results]
                self.findings[test].fuzz.left_out = left_out

    def _survey(self) -> None:
        def survey(subject: Subject, findings: Findings) -> None:
            findings.survey, findings.has_passed = subject.survey(), True

        for test in self.tests:
            if self.board.claim("survey", test):
                self._post(test, survey, "survey", test)
        self.findings = {test: self._read("survey", test) for test in self.tests}

    def _sweep(self, suite: Suite, round_number: int, cases: dict[str, list[str]]) -> None:
        self._share(round_number, cases, self._try_alone, lambda case: 1)
        for test in cases:
            findings = self.findings[test]
            findings.fuzz.put_in_order([each.case for each in suite.surveys[test].candidates])
            suite.results |= {(test, case): result for case, result in findings.results.items()}
            if findings.is_unfit:
                suite.broken.add(test)

    def _found(self) -> set[tuple[str, str]]:
        return {(bug.title, bug.cause) for each in self.findings.values() for bug in each.fuzz.bugs}

    def _cases_by_bug(self) -> list[dict[str, str]]:
        cases: dict[object, dict[str, str]] = {}
        for test, findings in sorted(self.findings.items()):
            for bug in findings.fuzz.bugs:
                cases.setdefault(bug.key, {})[test] = bug.case
        return list(cases.values())

    def _try_alone(self, search: Search, findings: Findings, case: str) -> None:
        findings.results[case] = search.try_alone(*self.options.catalogue.plan(case))

    def _combine(self, suite: Suite) -> None:
        if not self.options.examples:
            return
        found_alone = self._found()
        sound: dict[str, list[Use]] = {}
        for test in suite.for_combining():
            uses = [use for each in suite.surveys[test].candidates for use in self.options.catalogue.plan(each.case)]
            troubled = suite.troubled(test) | suite.surveys[test].known
            sound[test] = [use for use in uses if use.quirk.name not in troubled]

        def combine(search: Search, findings: Findings, task: Task) -> None:
            search.combine(task, sound[search.name], found_alone)

        tasks = {test: combining_tasks(uses, self.options) for test, uses in sound.items()}
        self._share(0, tasks, combine, lambda task: task.draws or 1)

    def _share[Piece](
        self,
        round_number: int,
        work: Mapping[str, Sequence[Piece]],
        do: Callable[[Search, Findings, Piece], None],
        cost: Callable[[Piece], int],
    ) -> None:
        """Each worker leads in the tests that no other has begun, and then helps where much is left."""
        confirmed = self._found()

        def take_pieces(test: str, visit: str, subject: Subject, findings: Findings) -> None:
            with subject.searching() as search, search.searching():
                search.result, search.confirmed = findings.fuzz, confirmed
                self.on_search(search)
                for number, piece in enumerate(work[test]):
                    if self.board.claim(round_number, test, number, note=visit):
                        do(search, findings, piece)

        def left(test: str) -> int:
            pieces = enumerate(work[test])
            return sum(cost(each) for number, each in pieces if not self.board.is_claimed(round_number, test, number))

        for is_helping in (False, True):
            for test in work:
                if left(test) <= _WORTH_HELPING if is_helping else self.board.is_claimed(round_number, test):
                    continue
                self.board.claim(visit := uuid.uuid4().hex)
                if is_helping or self.board.claim(round_number, test, note=visit):
                    self._post(test, partial(take_pieces, test, visit), visit)
        for test, pieces in work.items():
            lead = self._read(leader := self.board.note_on(round_number, test))
            helpers = dict.fromkeys(self.board.note_on(round_number, test, number) for number in range(len(pieces)))
            for findings in [lead, *(self._read(each) for each in helpers if each not in (None, leader))]:
                self.findings[test].add(findings)

    def _post(self, test: str, work: Callable[[Subject, Findings], None], *name: str) -> None:
        findings = Findings()

        def with_subject(subject: Subject) -> None:
            runs_before = subject.executor.runs
            try:
                work(subject, findings)
            finally:
                findings.fuzz.runs = subject.executor.runs - runs_before

        with noting_errors(findings):
            self.visit(test, with_subject)
        self.board.post(msgspec.msgpack.encode(findings), *name)

    def _read(self, *name: object) -> Findings:
        data = self.board.result(*name)
        return msgspec.msgpack.decode(data, type=Findings) if data else Findings(is_unfit=True, problem=_DIED)

    def _has_failed_enough(self) -> bool:
        return 0 < self.most_failures <= sum(bool(each.fuzz.new_bugs) for each in self.findings.values())


@contextmanager
def noting_errors(findings: Findings) -> Iterator[None]:
    try:
        yield
    except Unfit as unfit:
        findings.is_unfit, findings.has_passed, findings.fuzz.skipped = True, unfit.has_passed, unfit.reason
    except BadSetting as error:
        findings.is_unfit, findings.problem = True, f"respkit: {error}"
    except Exception:
        findings.is_unfit, findings.problem = True, our_fault()
