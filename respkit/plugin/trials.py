"""Runs a test for the fuzzer."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import replace
from dataclasses import dataclass

import pytest

from respkit.fuzz.results import FuzzResult
from respkit.fuzz.rig import Rig
from respkit.fuzz.trial import Ending, Outcome, Trial
from respkit.fuzz.watching.footprint import Footprint
from respkit.fuzz.watching.observer import Observer
from respkit.fuzz.watching.outcome import classify
from respkit.fuzz.watching.waits import OutOfTime, Watchdog
from respkit.modes import Mode, Settings
from respkit.plugin import internals
from respkit.plugin.attempt import Attempt, Purpose
from respkit.plugin.runner import Runner
from respkit.report import terminal


class FirstRun(Purpose):
    """An ordinary run, but for the report. It shows the course that the test takes."""

    is_reported = False

    def __init__(self, footprint: Footprint | None = None) -> None:
        self._footprint = footprint

    def adapt(self, settings: Settings) -> Settings:
        settings = replace(settings, record="none", delivery="events")
        return replace(settings, wrap_source=self._footprint.watch) if self._footprint else settings

    def during(self, phase: str) -> AbstractContextManager[None]:
        return self._footprint.taking() if self._footprint and phase == "call" else nullcontext()


class UnderPlan(Purpose):
    is_reported = False
    is_judged = False

    def __init__(self, rig: Rig, watchdog: Watchdog) -> None:
        self.rig, self.watchdog = rig, watchdog
        self.observer = Observer(rig.codebase) if rig.observes else None
        self.sent_before_body = 0

    def adapt(self, settings: Settings) -> Settings:
        return self.rig.adapt(settings)

    @contextmanager
    def during(self, phase: str) -> Iterator[None]:
        observing: AbstractContextManager[None] = nullcontext()
        if phase == "call":
            self.sent_before_body = self.rig.requests_so_far
            if self.observer:
                observing = self.observer.observing()
        with self.rig.in_process(), self.watchdog.armed(self.rig.deadline, self.rig.waits.time_is_up), observing:
            yield


class Case(UnderPlan):
    """The run that pytest reports for --respkit-case. An error comes with its real traceback."""

    is_reported = True

    def __init__(self, rig: Rig, finding: str | None, first_run: Mode | None) -> None:
        super().__init__(rig, Watchdog())
        self.first_run = first_run
        self._finding = finding

    @contextmanager
    def during(self, phase: str) -> Iterator[None]:
        # Someone who is stepping through it needs more time.
        is_debugged = "pdb" in sys.modules and sys.gettrace() is not None
        with nullcontext() if is_debugged else self.watchdog.running(), super().during(phase):
            yield

    def conclude(self, error: BaseException | None) -> BaseException | str | None:
        if self._finding is None:
            return None
        if error is None:
            return self._finding
        error.add_note(self._finding)
        return error


class Unforeseen(Purpose):
    """The ordinary run of a test whose source shows no cassette."""

    if_adopted = "not fuzzed: neither it, nor its fixtures, nor a module that it imports names `use_cassette`"


class Failing(Purpose):
    """An ordinary run that fails for a reason known beforehand."""

    def __init__(self, problem: str) -> None:
        self._problem = problem

    def conclude(self, error: BaseException | None) -> BaseException | str | None:
        return self._problem


class AfterFuzzing(Purpose):
    """The run that pytest reports. The first run passed, so an error now comes of state that the others left."""

    has_passed = True

    def __init__(self, result: FuzzResult) -> None:
        self._result = result

    def conclude(self, error: BaseException | None) -> BaseException | str | None:
        self.is_judged = error is None
        if error is not None and self._result.examples:
            self._result.note_left_state(self._result.last_case)
        return terminal.fuzz_failure(self._result) if self._result.new_bugs else None


@dataclass
class TestExecutor:
    __test__ = False

    item: pytest.Item
    runner: Runner
    watchdog: Watchdog
    first_run: Mode | None = None
    runs: int = 0

    def attempt(self, purpose: Purpose) -> Attempt:
        self.runs += 1
        purpose.first_run = self.first_run
        attempt = self.runner.prepare(self.item, purpose)
        internals.run_unreported(self.item)
        return attempt

    def execute(self, rig: Rig) -> Trial:
        purpose = UnderPlan(rig, self.watchdog)
        attempt = self.attempt(purpose)
        escaped = rig.escapes.latest() if rig.escapes else None
        if attempt.mode is None:
            return Trial(outcome=Outcome(Ending.raised, f"its set-up failed: {attempt.error!r}"))
        outcome = classify(attempt.error, rig.codebase)
        if outcome.saw_500 and escaped:
            outcome = classify(escaped, rig.codebase)
        if rig.waits.ran_out_of_time or isinstance(attempt.error, OutOfTime):
            outcome = Outcome(Ending.stopped, Ending.stopped.value)
        observation = None
        if purpose.observer:
            observation = purpose.observer.observation(saw_the_requests=not purpose.sent_before_body)
        return rig.trial(attempt.mode.session, outcome, observation)
