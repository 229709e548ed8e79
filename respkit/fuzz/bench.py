"""Runs plans against one test, and gathers as much evidence as each verdict asks for."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from types import CodeType

from respkit.checks.rulebook import Checked
from respkit.fuzz.altered_source import Changes
from respkit.fuzz.course import Course
from respkit.fuzz.fresh_ids import with_recorded_ids
from respkit.fuzz.rig import Executor, Rig
from respkit.fuzz.trial import Ending, Trial, Wait
from respkit.fuzz.twins import Twin
from respkit.fuzz.verdicts import Evidence, Observe, Policy, Undecided, Wrong, judge
from respkit.fuzz.watching.codebase import Codebase
from respkit.fuzz.watching.escapes import Escapes
from respkit.fuzz.watching.tools import ToolWatch
from respkit.quirks import Quirk
from respkit.quirks.plan import Plan, Use
from respkit.session import Session
from respkit.traffic import Request
from respkit.wire import Abilities

DEFAULT_DEADLINE = 5.0
_TIMES_AS_LONG = 20
_UNOBSERVABLE = Undecided(
    "the verdict needs what the test observes, and the test does not pass untouched while that is noted",
    "That slows it down, so look for a tight time limit. Or an earlier example has left state behind.",
)


class NotRepeatable(Exception):
    pass


class Bench:
    def __init__(
        self, executor: Executor, course: Course, codebase: Codebase, policy: Policy, deadline: float | None = None
    ) -> None:
        self.course, self._executor, self._codebase, self._policy = course, executor, codebase, policy
        self._asked_deadline = deadline
        # Until the test has been timed.
        self._deadline = deadline or 600.0
        self._fresh_ids = True
        self._known_hangs: set[Wait] = set()
        self._needs_observing: set[frozenset[Quirk]] = set()
        self._empty_twins: dict[object, Trial] = {}
        self._tools = ToolWatch(codebase, course.tool_calls, course.outputs)
        self._of_thread = threading.local()
        self._functions: dict[CodeType, str] = {}
        self._abilities: dict[int, Abilities] = {}
        self._baseline: Trial | None = None
        self._repeat: Trial | None = None
        """A second untouched run that went as the baseline did."""
        self._baseline_checks: list[tuple[Request, Checked]] = []

    @contextmanager
    def prepared(self, watch: Sequence[CodeType] | None) -> Iterator[None]:
        """`watch` is None if the tools run in another process. Raises NotRepeatable."""
        if self._baseline:
            with self._tools.watching(self._functions):
                yield
            return
        began = time.monotonic()
        first = self._run(())
        # If it fails, it may assert on a recorded id.
        self._fresh_ids = self._is_sound(first)
        self._deadline = self._asked_deadline or max(DEFAULT_DEADLINE, _TIMES_AS_LONG * (time.monotonic() - began))
        if watch is not None:
            self._functions = self._tools.find(watch, self.passes_untouched)
        with self._tools.watching(self._functions):
            baseline = first if self._fresh_ids and not self._functions else self._run(())
            if not self._is_sound(baseline):
                raise NotRepeatable(baseline.outcome.text or "it sends other requests")
            self._baseline = baseline
            steps = [step for step in self.last_session.trace if step.exchange.request.route]
            self._baseline_checks = [(with_recorded_ids(step.exchange.request), step.checked) for step in steps]
            answered = [(step.answer.position, step.abilities) for step in self.last_session.trace if step.answer]
            self._abilities = {self.course.numbers.get(position, 0): each for position, each in answered}
            yield

    @property
    def last_session(self) -> Session:
        """That of the latest verdict's own trial."""
        session: Session = self._of_thread.last_session
        return session

    def can_play(self, use: Use) -> bool:
        quirk, abilities = use.quirk, self._abilities.get(use.number, Abilities())
        return (abilities.streams or not quirk.chunked) and (abilities.sees_timeouts or not quirk.stalls)

    @property
    def met_no_quirk(self) -> bool:
        """Whether the latest verdict's own trial ended before any quirk applied."""
        return not any(step.answer and step.answer.quirks for step in self.last_session.trace)

    def passes_untouched(self) -> bool:
        untouched = self._run(())
        if not self._is_sound(untouched):
            return False
        if self._baseline and not self._repeat:
            self._repeat = untouched
        return True

    def rig(self, plan: Plan, twin: tuple[int, Twin] | None = None) -> Rig:
        changes = Changes(plan, twin, self._fresh_ids, self._baseline_checks)
        return Rig(self.course, self._codebase, changes, self._deadline)

    def verdict(self, plan: Plan, *, confirming: bool = False) -> Wrong | Undecided | None:
        assert self._baseline
        quirks = frozenset(use.quirk for use in plan)
        if quirks in self._needs_observing:
            return self._observed_verdict(plan)
        trial = self._run_patiently(plan) if confirming else self._run_briefly(plan)
        evidence = Evidence(trial, self._baseline, self._baseline, self._policy)
        verdict = judge(evidence)
        if isinstance(verdict, Wrong):
            # A second untouched run can only acquit.
            if not self._repeat:
                with self._on_the_side():
                    self.passes_untouched()
            verdict = judge(replace(evidence, repeat=self._repeat or self._baseline))
        if isinstance(verdict, Observe):
            if not all(map(self._is_sound, self._observed_baselines)):
                return _UNOBSERVABLE
            self._needs_observing.add(quirks)
            return self._observed_verdict(plan, traces=trial.outcome.saw_500)
        if confirming and isinstance(verdict, Wrong) and trial.wait and trial.outcome.ending is Ending.stopped:
            self._known_hangs.add(_without_lines(trial.wait))
        return verdict

    def _observed_verdict(self, plan: Plan, *, traces: bool = False) -> Wrong | Undecided | None:
        """With `traces`, it looks for the exception behind a status 500."""
        trial = self._run_observed(plan, traces=traces)
        if trial.outcome.saw_500 and not traces:
            return self._observed_verdict(plan, traces=True)
        evidence = Evidence(trial, *self._observed_baselines, self._policy)
        verdict = judge(evidence)
        if isinstance(verdict, Observe) and (failed := trial.unrecovered):
            assert failed.alteration
            with self._on_the_side():
                partial = empty = self._empty_twin(plan, failed.number, traces)
                if failed.alteration.has_output:
                    partial = self._run_observed(plan, (failed.number, Twin.partial), traces=traces)
            verdict = judge(replace(evidence, partial_twin=partial, empty_twin=empty))
        return None if isinstance(verdict, Observe) else verdict

    def _empty_twin(self, plan: Plan, number: int, traces: bool) -> Trial:
        """It is the same whatever has become of that response."""
        key = number, tuple(use for use in plan if use.number != number), traces
        if key not in self._empty_twins:
            self._empty_twins[key] = self._run_observed(plan, (number, Twin.empty), traces=traces)
        return self._empty_twins[key]

    @contextmanager
    def _on_the_side(self) -> Iterator[None]:
        session = self.last_session
        yield
        self._of_thread.last_session = session

    @cached_property
    def _observed_baselines(self) -> tuple[Trial, Trial]:
        return self._run_observed(()), self._run_observed(())

    def _is_sound(self, untouched: Trial) -> bool:
        return untouched.passed and not untouched.unanswered and untouched.requests == self.course.requests

    def _run(self, plan: Plan) -> Trial:
        return self._execute(self.rig(plan))

    def _run_observed(self, plan: Plan, twin: tuple[int, Twin] | None = None, *, traces: bool = False) -> Trial:
        rig = self.rig(plan, twin)
        rig.observes = True
        rig.deadline *= 4
        if traces:
            rig.escapes = Escapes(self._codebase)
        return self._execute(rig)

    def _run_patiently(self, plan: Plan) -> Trial:
        rig = self.rig(plan)
        rig.deadline *= 2
        return self._execute(rig)

    def _run_briefly(self, plan: Plan) -> Trial:
        """Where the client is known to hang, there is no need to wait as long again."""
        if self._known_hangs:
            rig = self.rig(plan)
            rig.deadline /= 10
            trial = self._execute(rig)
            if trial.outcome.ending is not Ending.stopped or (
                trial.wait and _without_lines(trial.wait) in self._known_hangs
            ):
                return trial
        return self._run(plan)

    def _execute(self, rig: Rig) -> Trial:
        self._tools.runs.clear()
        trial = self._executor.execute(rig)
        # The session refers to the rig. Without a cycle, a long trial's traffic is freed with no collector.
        self._of_thread.last_session, rig.session = rig.session, None
        return replace(trial, tool_runs=tuple(self._tools.runs))


def _without_lines(wait: Wait) -> Wait:
    return replace(wait, frames=tuple(frame._replace(line=0) for frame in wait.frames))
