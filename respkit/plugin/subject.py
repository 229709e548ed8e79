"""One test as the fuzzer's subject: its first run, and the bench that is built on that."""

import inspect
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from zlib import crc32

import pytest

from respkit.cassette.files import shown
from respkit.fuzz.bench import Bench, NotRepeatable
from respkit.fuzz.course import Course
from respkit.fuzz.search import NONE_APPLIES, Options, Search
from respkit.fuzz.survey import Survey, survey_of
from respkit.fuzz.verdicts import Policy
from respkit.fuzz.watching.codebase import Codebase
from respkit.fuzz.watching.footprint import Footprint, as_switch
from respkit.fuzz.watching.outcome import classify
from respkit.fuzz.watching.tools import code_of
from respkit.fuzz.watching.waits import Watchdog
from respkit.modes import Adopted, Mode
from respkit.plugin.adopt import keeps_its_recorder
from respkit.plugin.marks import Marks, command, is_generated
from respkit.plugin.options import is_adopting, is_recording
from respkit.plugin.runner import Runner
from respkit.plugin.trials import FirstRun, TestExecutor

_NOT_AGAIN = "it passes once, but not when it is run again in the same process"


class BadSetting(Exception):
    pass


@dataclass
class Unfit(Exception):
    """The test cannot be fuzzed."""

    reason: str = ""
    """Empty if there is nothing to say."""
    has_passed: bool = True


class Subject:
    def __init__(self, item: pytest.Function, runner: Runner, options: Options) -> None:
        """Raises BadSetting."""
        self.item, self.options = item, options
        try:
            self.marks = marks = Marks.of(item)
            self.known = [options.catalogue.quirk(name).name for name in marks.known]
            self._policy, self._watch = _policy(marks, options), list(map(_watched, marks.watch))
        except (ValueError, ImportError, AttributeError) as error:
            raise BadSetting(error) from None
        self.executor = TestExecutor(item, runner, Watchdog())
        self._codebase = Codebase(item.config.rootpath, getattr(inspect.unwrap(item.function), "__code__", None))
        self._bench: Bench | None = None
        self._course: Course | None = None

    def survey(self) -> Survey:
        """Raises Unfit."""
        footprint = Footprint(self._codebase)
        mode = self._run_first(footprint)
        footprint.close(side_by_side=len({step.sender for step in mode.session.trace}) > 1)
        for name, value in getattr(getattr(self.item, "callspec", None), "params", {}).items():
            footprint.switches.add((name, as_switch(name, value)))
        self._course = self._course_of(mode)
        survey = survey_of(self._course, footprint, self.options.quirks)
        if not survey.candidates:
            raise Unfit(NONE_APPLIES)
        marks, test = self.marks, self._codebase.test
        survey.body = crc32(repr((test.co_code, test.co_names)).encode()) if test else 0
        survey.policy = repr([sorted(self.known), marks.returns_errors, sorted(marks.rules.items()), len(self._watch)])
        survey.known, survey.always = frozenset(self.known), self._policy.must_pass
        return survey

    @contextmanager
    def searching(self) -> Iterator[Search]:
        """Raises Unfit."""
        self._bench = self._bench or self._make_bench()
        flags = (
            ["--respkit-adopt"]
            if isinstance(self.executor.first_run, Adopted) and is_adopting(self.item.config)
            else []
        )

        def command_for(case: str) -> str:
            return command(self.item, *flags, f"--respkit-case={case}")

        try:
            with self.executor.watchdog.running(), self._bench.prepared(self._watch):
                yield Search(self.item.nodeid, self._bench, self.options, command_for, self.known)
        except NotRepeatable as error:
            raise Unfit(f"{_NOT_AGAIN}: {self._bench.last_session.fit_to_show(str(error))}") from None

    def _make_bench(self) -> Bench:
        course = self._course or self._course_of(self._run_first())
        return Bench(self.executor, course, self._codebase, self._policy, self.marks.deadline)

    def _run_first(self, footprint: Footprint | None = None) -> Mode:
        if reason := self._why_not():
            raise Unfit(reason, has_passed=False)
        first = self.executor.attempt(FirstRun(footprint))
        mode = first.mode
        is_none_of_ours = isinstance(mode, Adopted) and not mode.checked
        if mode is None or isinstance(first.error, pytest.skip.Exception) or (first.error and is_none_of_ours):
            raise Unfit(has_passed=False)
        if first.error:
            raise Unfit(self._how_it_failed(first.error, mode), has_passed=False)
        if is_none_of_ours:
            raise Unfit()
        if isinstance(mode, Adopted) and mode.may_record:
            raise Unfit("its cassette is open for recording")
        self.executor.first_run = mode
        return mode

    def _how_it_failed(self, error: BaseException, mode: Mode) -> str:
        """The reported run may pass, and then this is all that the user sees of the failure."""
        outcome = classify(error, self._codebase)
        place = "".join(f", at {shown(Path(frame.file))}:{frame.line}" for frame in outcome.frames[:1])
        text = mode.session.fit_to_show(outcome.text.removesuffix(": "))
        return f"it fails with no quirk when the fuzzer runs it{place}: {text}"

    def _course_of(self, mode: Mode) -> Course:
        course = Course.of(mode.session.trace, mode.settings.mask, self.options.catalogue.quirks)
        if not course.originals:
            raise Unfit("respkit plays it no response that succeeds")
        return course

    def _why_not(self) -> str | None:
        item, option = self.item, self.item.config.option
        if keeps_its_recorder(item):
            modes = {getattr(option, name, None) for name in ("record_mode", "vcr_record")}
            is_recorded = bool(modes & {"all", "rewrite"})
        else:
            is_missing = not os.path.lexists(self.marks.files(item).cassette)
            is_recorded = option.respkit_record == "all" or (is_recording(item.config) and is_missing)
        if is_recorded:
            return "it is being recorded"
        return "it is a Hypothesis test" if is_generated(item) else None


def _policy(marks: Marks, options: Options) -> Policy:
    must_pass: set[str] = set()
    for each in marks.must_pass:
        if isinstance(each, bool):
            must_pass = set(options.catalogue.quirks) if each else set()
        else:
            must_pass.add(options.catalogue.quirk(each).name)
    return Policy(marks.returns_errors, frozenset(must_pass))


def _watched(tool: object) -> CodeType:
    """The ini file names a function as `package.module:function`."""
    return code_of(pkgutil.resolve_name(tool) if isinstance(tool, str) else tool)
