"""The fuzzer's hooks. It has done its work by the time that pytest runs a test, which then reports what was found."""

import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from hypothesis.database import DirectoryBasedExampleDatabase

from respkit import catalogue
from respkit.fuzz.results import Bug, FuzzResult
from respkit.fuzz.search import DEFAULT_EXAMPLES, Options, Search
from respkit.plugin import internals, isolation
from respkit.plugin.adopt import keeps_its_recorder, may_open_cassette
from respkit.plugin.attempt import Purpose
from respkit.plugin.board import Board
from respkit.plugin.campaign import Campaign, Findings, noting_errors
from respkit.plugin.runner import Runner
from respkit.plugin.subject import BadSetting, Subject, Unfit
from respkit.plugin.trials import AfterFuzzing, Case, Failing, Unforeseen
from respkit.protocol.values import counted, encodable
from respkit.report import TestResult, terminal

_PROGRESS_EVERY = 30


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
        self._items: dict[str, pytest.Function] = {}
        self._findings: dict[str, Findings] = {}
        self._subjects: dict[str, Subject] = {}
        self._work: Callable[[], None] | None = None
        """What to do in place of a test's own run."""
        self._timeouts: dict[pytest.Item, Any] = {}
        self._is_fuzzing = False
        self._progress_at = time.monotonic()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        option = self._config.option
        self._items = {
            item.nodeid: item for item in session.items if isinstance(item, pytest.Function) and self._is_fuzzed(item)
        }
        will_run = not option.collectonly and (not session.testsfailed or option.continue_on_collection_errors)
        if will_run and not option.respkit_case and not getattr(option, "setuponly", False):
            self._fuzz_suite(session)
        return (yield)

    def _is_fuzzed(self, item: pytest.Function) -> bool:
        if item not in self._runner.ours or self._runner.opener.goes_live(item):
            return False
        return not keeps_its_recorder(item) or may_open_cassette(item)

    def _fuzz_suite(self, session: pytest.Session) -> None:
        try:
            options = read_options(self._config)
        except ValueError as error:
            self._findings = dict.fromkeys(self._items, Findings(problem=f"respkit: {error}"))
            return
        option, folder = self._config.option, self._runner.opener.shared.folder
        assert folder
        board = Board(Path(folder), getattr(self._config, "workerinput", {}).get("workerid", "main"))
        with self._runner.before_the_run():
            campaign = Campaign(
                list(self._items),
                options,
                board,
                self._visit,
                self._watch,
                option.respkit_exhaustive,
                option.maxfail or 0,
            )
            campaign.run()
            internals.leave_for(session, session)
        self._findings, self._subjects = campaign.findings, {}

    def _visit(self, test: str, work: Callable[[Subject], None]) -> None:
        item = self._items[test]
        subject = self._subjects[test] = self._subjects.get(test) or self._subject(item)
        internals.leave_for(item.session, item)
        errors: list[Exception] = []

        def do_work() -> None:
            try:
                with isolation.unnoticed(item):
                    work(subject)
            except Exception as error:
                errors.append(error)

        self._work, self._is_fuzzing = do_work, True
        try:
            # Other plugins wrap this hook to set a test up.
            self._config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        finally:
            self._work, self._is_fuzzing = None, False
        self._show_progress(f"respkit is fuzzing {test}")
        if errors:
            raise errors[0]

    def _subject(self, item: pytest.Function) -> Subject:
        try:
            subject = Subject(item, self._runner, read_options(self._config))
        except ValueError as error:
            raise BadSetting(error) from None
        if not subject.marks.fuzz:
            raise Unfit(has_passed=False)
        return subject

    def _watch(self, search: Search) -> None:
        search.on_bug, search.keeps_streams = self._show_bug, bool(self._config.option.respkit_report)
        search.on_example = lambda so_far: self._show_progress(f"{search.name}: {so_far.examples} examples so far")

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """pytest-timeout's limit is for one run of a test. Each example has a deadline of its own."""
        if self._is_fuzzing:
            return True
        self._timeouts[item] = settings
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if self._work:
            self._work()
            return True
        timeout = self._timeouts.pop(item, None)
        result = TestResult(item.nodeid)
        if item.nodeid in self._findings:
            self._runner.prepare(item, self._conclusion(item, self._findings[item.nodeid], result), result)
        elif item.nodeid in self._items and self._config.option.respkit_case:
            if timeout:
                self._config.hook.pytest_timeout_cancel_timer(item=item)
            self._runner.prepare(item, self._run_case(self._items[item.nodeid], result), result)
            if timeout:
                self._config.hook.pytest_timeout_set_timer(item=item, settings=timeout)
        elif item in self._runner.ours and keeps_its_recorder(item):
            self._runner.prepare(item, Unforeseen())
        return None

    def _run_case(self, item: pytest.Function, result: TestResult) -> Purpose:
        findings = Findings(has_passed=True)
        self._is_fuzzing = True
        with isolation.unnoticed(item), noting_errors(findings):
            subject = self._subject(item)
            with subject.searching() as search:
                search.keeps_streams = bool(self._config.option.respkit_report)
                findings.fuzz = search.run()
        self._is_fuzzing = False
        purpose = self._conclusion(item, findings, result)
        if findings.is_unfit or findings.fuzz.skipped:
            return purpose
        finding = next(map(terminal.bug_entry, findings.fuzz.new_bugs), None)
        return Case(search.bench.rig(subject.options.case), finding, subject.executor.first_run)

    def _conclusion(self, item: pytest.Item, findings: Findings, result: TestResult) -> Purpose:
        fuzz = findings.fuzz
        if findings.problem:
            return Failing(findings.problem)
        if fuzz.examples:
            # It may have turned out unfit only after it had been fuzzed for a while.
            fuzz.skipped = ""
        if fuzz.examples or fuzz.left_out:
            result.fuzz = fuzz
        known = findings.survey.known if findings.survey else frozenset()
        result.notes += _notes(fuzz, set(known) - set(self._config.getini("respkit_known")))
        if not findings.has_passed:
            return Purpose()
        return AfterFuzzing(fuzz)

    def _show_bug(self, bug: Bug) -> None:
        """At once, so that a run that is cut short keeps its findings."""
        if not bug.known and self._runner.opener.shared.is_new_bug(bug.key):
            self._show(f"\n\n{terminal.bug_entry(bug)}\n")

    def _show_progress(self, text: str) -> None:
        if time.monotonic() - self._progress_at > _PROGRESS_EVERY:
            self._progress_at = time.monotonic()
            self._show(f"\n{text} ")

    def _show(self, text: str) -> None:
        # A worker's standard output goes nowhere.
        stream = sys.__stderr__ if hasattr(self._config, "workerinput") else sys.stdout
        if stream:
            print(encodable(text, stream), end="", file=stream, flush=True)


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
