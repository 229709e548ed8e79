"""Fuzzes each marked test before pytest's own run of it, which then reports what was found."""

import inspect
import os
import pkgutil
import sys
import time
from pathlib import Path
from types import CodeType
from typing import Any

import pytest
from hypothesis.database import DirectoryBasedExampleDatabase

from respkit import catalogue
from respkit.fuzz.bench import Bench, NotRepeatable
from respkit.fuzz.course import Course
from respkit.fuzz.results import Bug, FuzzResult
from respkit.fuzz.search import DEFAULT_EXAMPLES, Options, Search
from respkit.fuzz.verdicts import Policy
from respkit.fuzz.watching.codebase import Codebase
from respkit.fuzz.watching.tools import code_of
from respkit.fuzz.watching.waits import Watchdog
from respkit.modes import Adopted
from respkit.plugin import isolation
from respkit.plugin.adopt import keeps_its_recorder, may_open_cassette
from respkit.plugin.attempt import Purpose, our_fault
from respkit.plugin.marks import Marks, command, is_generated
from respkit.plugin.options import is_adopting, is_recording
from respkit.plugin.runner import Runner
from respkit.plugin.trials import AfterFuzzing, Case, Failing, FirstRun, TestExecutor, Unforeseen
from respkit.protocol.values import counted
from respkit.report import TestResult, terminal

_PROGRESS_EVERY = 30


class BadSetting(Exception):
    pass


def read_options(config: pytest.Config) -> Options:
    option, in_force = config.option, catalogue.in_force()
    names = option.respkit_quirks.split(",") if option.respkit_quirks else ()
    return Options(
        in_force,
        in_force.select(option.respkit_profile or config.getini("respkit_profile"), names),
        DEFAULT_EXAMPLES if option.respkit_examples is None else option.respkit_examples,
        option.respkit_time,
        option.respkit_seed or 0,
        in_force.plan(option.respkit_case) if option.respkit_case else (),
        Path(option.respkit_save).absolute() if option.respkit_save else None,
        DirectoryBasedExampleDatabase(config.rootpath / ".hypothesis" / "examples"),
    )


class Fuzzer:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._config, self._runner = config, runner
        self._timeouts: dict[pytest.Item, Any] = {}
        self._is_fuzzing = False
        self._progress_at = time.monotonic()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """pytest-timeout's limit is for one run of a test. Each example has a deadline of its own."""
        if self._is_fuzzing:
            return True
        self._timeouts[item] = settings
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        timeout = self._timeouts.pop(item, None)
        if item not in self._runner.ours or self._runner.opener.goes_live(item):
            return
        if keeps_its_recorder(item) and not may_open_cassette(item):
            self._runner.prepare(item, Unforeseen())
            return
        if timeout:
            self._config.hook.pytest_timeout_cancel_timer(item=item)
        result = TestResult(item.nodeid)
        self._progress_at = time.monotonic()
        self._is_fuzzing = True
        try:
            with isolation.unnoticed(item):
                purpose = self._fuzz(item, result)
        except BadSetting as error:
            purpose = Failing(f"respkit: {error}")
        except Exception:
            purpose = Failing(our_fault())
        finally:
            self._is_fuzzing = False
        self._runner.prepare(item, purpose, result)
        if timeout:
            self._config.hook.pytest_timeout_set_timer(item=item, settings=timeout)

    def _fuzz(self, item: pytest.Item, result: TestResult) -> Purpose:
        try:
            marks, options = Marks.of(item), read_options(self._config)
            known = [options.catalogue.quirk(name).name for name in marks.known]
            policy, watch = _policy(marks, options), list(map(_watched, marks.watch))
        except (ValueError, ImportError, AttributeError) as error:
            raise BadSetting(error) from None
        if not marks.fuzz or not isinstance(item, pytest.Function):
            return Purpose()
        if reason := self._why_not(item, marks):
            return _not_fuzzed(result, reason)
        executor = TestExecutor(item, self._runner, Watchdog())
        first = executor.attempt(FirstRun())
        if first.mode is None or isinstance(first.error, pytest.skip.Exception):
            return Purpose()
        if isinstance(first.mode, Adopted) and first.error and not first.mode.checked:
            return Purpose()
        if first.error:
            return _not_fuzzed(result, f"it fails as recorded, with {type(first.error).__name__}")
        if isinstance(first.mode, Adopted):
            if first.mode.may_record or not first.mode.checked:
                if first.mode.checked:
                    result.notes.append("not fuzzed: its cassette is open for recording")
                return AfterFuzzing()
            executor.adopted = first.mode
            first = executor.attempt(FirstRun())
            if first.error or first.mode is None:
                result.notes.append("not fuzzed: it passes once, but not when respkit plays it the same answers again")
                return AfterFuzzing(left_state=True)
        course = Course.of(first.mode.session.trace, first.mode.settings.mask, options.catalogue.quirks)
        if not course.originals:
            result.notes.append("not fuzzed: respkit plays it no response that succeeds")
            return AfterFuzzing()
        codebase = Codebase(self._config.rootpath, getattr(inspect.unwrap(item.function), "__code__", None))
        bench = Bench(executor, course, codebase, policy, marks.deadline)
        flags = ["--respkit-adopt"] if executor.adopted and is_adopting(self._config) else []
        search = Search(
            item.nodeid, bench, options, lambda case: command(item, *flags, f"--respkit-case={case}"), known
        )
        search.on_example = lambda so_far: self._show_progress(item, so_far)
        if not options.case:
            search.on_bug = self._show_bug
        search.keeps_streams = bool(self._config.option.respkit_report)
        try:
            with executor.watchdog.running(), bench.prepared(watch):
                result.fuzz = search.run()
        except NotRepeatable:
            result.notes.append("not fuzzed: it passes once, but not when it is run again in the same process")
            return AfterFuzzing(left_state=True)
        result.notes += _notes(search.result, set(known) - set(self._config.getini("respkit_known")))
        bugs = search.result.new_bugs
        if options.case and not search.result.skipped:
            return Case(bench.rig(options.case), terminal.bug_entry(bugs[0]) if bugs else None, executor.adopted)
        problem = terminal.fuzz_failure(search.result) if bugs else None
        return AfterFuzzing(problem, left_state=search.result.left_state)

    def _why_not(self, item: pytest.Item, marks: Marks) -> str | None:
        option = self._config.option
        if keeps_its_recorder(item):
            modes = {getattr(option, name, None) for name in ("record_mode", "vcr_record")}
            is_recorded = bool(modes & {"all", "rewrite"})
        else:
            is_missing = not os.path.lexists(marks.files(item).cassette)
            is_recorded = option.respkit_record == "all" or (is_recording(self._config) and is_missing)
        if is_recorded:
            return "it is being recorded"
        return "it is a Hypothesis test" if is_generated(item) else None

    def _show_bug(self, bug: Bug) -> None:
        """At once, so that a run that is cut short keeps its findings."""
        if not bug.known and self._runner.opener.shared.is_new_bug(bug.key):
            self._show(f"\n\n{terminal.bug_entry(bug)}\n")

    def _show_progress(self, item: pytest.Item, so_far: FuzzResult) -> None:
        if time.monotonic() - self._progress_at > _PROGRESS_EVERY:
            self._progress_at = time.monotonic()
            self._show(f"\n{item.nodeid}: {so_far.examples} examples so far ")

    def _show(self, text: str) -> None:
        # A worker's standard output goes nowhere.
        stream = sys.__stderr__ if hasattr(self._config, "workerinput") else sys.stdout
        if stream:
            print(
                text.encode(stream.encoding, "backslashreplace").decode(stream.encoding),
                end="",
                file=stream,
                flush=True,
            )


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


def _not_fuzzed(result: TestResult, reason: str) -> Purpose:
    result.notes.append(f"not fuzzed: {reason}")
    return Purpose()


def _notes(result: FuzzResult, known_here: set[str]) -> list[str]:
    notes = []
    if result.skipped:
        notes.append(f"not fuzzed: {result.skipped}")
    if result.out_of_time:
        notes.append(f"the time ran out after {counted(result.examples, 'example')}")
    else:
        mended = known_here.intersection(result.tried) - {name for bug in result.bugs for name in bug.quirks}
        notes += [f"{name} is marked as known, but no longer fails" for name in sorted(mended)]
    return notes
