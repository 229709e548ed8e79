"""Runs each marked test inside a session."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from respkit.adapters import children, patches
from respkit.approval.outages import outages
from respkit.cassette import CassetteError
from respkit.modes import Adopted, Drift, Live, Mode, Record, Replay, StandIn
from respkit.plugin import adopt, reports
from respkit.plugin.attempt import Attempt, Purpose, failing_plainly, note_mode, note_saved
from respkit.plugin.fixtures import WideFixtures
from respkit.plugin.generated import each_example
from respkit.plugin.marks import is_generated
from respkit.plugin.opening import Opener
from respkit.plugin.options import base_url
from respkit.plugin.summary import Summary
from respkit.portable import relative_path
from respkit.protocol.models import KEY_VARIABLE
from respkit.report import Adoption, TestResult
from respkit.report.conversations import conversation_of
from respkit.session import ReplayError
from respkit.traffic import Request

Wrapper = Generator[None, Any, Any]


class Runner:
    def __init__(
        self, config: pytest.Config, summary: Summary, ours: list[pytest.Item], collected: list[pytest.Item]
    ) -> None:
        self.opener = Opener(config, summary.shared, collected)
        self.ours = set(ours)
        self._summary = summary
        self._attempts: dict[pytest.Item, Attempt] = {}
        self._other_results: list[TestResult] = []
        self._fixtures = WideFixtures(self.opener, self._other_results)
        if reason := _why_not_live(config):
            for item in filter(self.opener.goes_live, ours):
                item.add_marker(pytest.mark.skip(reason=reason))

    @contextmanager
    def before_the_run(self) -> Iterator[None]:
        """The fixtures that are set up and torn down within it will be again, and are counted then."""
        yield
        for result in self._other_results:
            result.requests = 0

    def prepare(self, item: pytest.Item, purpose: Purpose, result: TestResult | None = None) -> Attempt:
        """Says what the test's next run is for."""
        self._attempts[item] = attempt = Attempt(result or TestResult(item.nodeid), purpose)
        attempt.result.file, attempt.result.line = _shown(item.path, os.getcwd()), (item.location[1] or 0) + 1
        return self._attempts[item]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        if item not in self.ours:
            return (yield)
        attempt = self._attempts.get(item) or self.prepare(item, Purpose())
        purpose = attempt.purpose
        with failing_plainly():
            mode = self.opener.open(item, attempt.claims, purpose.adapt, first_run=purpose.first_run)
            self._enter(attempt, mode)
        with purpose.during("setup"):
            return (yield)

    def _enter(self, attempt: Attempt, mode: Mode) -> None:
        attempt.mode = mode
        on_late = None if isinstance(mode, Live) else partial(self._note_late, attempt.result.test)
        self.opener.intercept(mode, attempt.patches, on_late)

    def _note_late(self, test: str, request: Request) -> None:
        note = f"a thread that outlived it tried to call {request.host}, and was stopped"
        self._other_results.append(TestResult(test, is_test=False, notes=[note]))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Wrapper:
        is_ours_or_pytests = getattr(fixturedef.func, "__module__", "").startswith(("_pytest.", "respkit."))
        if fixturedef.scope != "function" and not is_ours_or_pytests:
            for item, attempt in self._attempts.items():
                if isinstance(attempt.mode, Record | Replay | Drift | Adopted):
                    return (yield from self._fixtures.set_up(item, attempt.mode, fixturedef, request))
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        attempt = self._attempts.get(item)
        if attempt is None or (mode := attempt.mode) is None:
            return (yield)
        # A fixture may have put another recorder's patches over ours.
        patches.install()
        if isinstance(mode, Replay):
            mode.inherit(self._fixtures.steps_for(item))
        generated = is_generated(item)
        result, error = None, None
        try:
            with each_example(item, mode, self.opener, attempt.result) if generated else nullcontext():
                with attempt.purpose.during("call"):
                    result = yield
        except KeyboardInterrupt, pytest.exit.Exception:
            raise
        except BaseException as raised:
            error = raised
        children.report_fork(mode.session)
        attempt.failures_shown = len(mode.session.failures)
        conclusion = attempt.purpose.conclude(error)
        if isinstance(conclusion, str):
            pytest.fail(conclusion, pytrace=False)
        if attempt.purpose.is_judged:
            with failing_plainly(attempt.result):
                try:
                    _judge(mode, conclusion, generated)
                except ReplayError:
                    if not attempt.purpose.has_passed:
                        raise
                    attempt.purpose.is_judged = False
        if conclusion is not None:
            raise conclusion
        return result

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        attempt = self._attempts.get(item)
        if attempt is None:
            return (yield)
        mode = attempt.mode
        if mode:
            mode.session.begin_teardown()
        with attempt.claims:
            try:
                with attempt.patches, attempt.purpose.during("teardown"):
                    result = yield
            except BaseException:
                self._finish(item, attempt, keep=False)
                raise
            if mode and attempt.purpose.is_reported:
                with failing_plainly():
                    self._judge_teardown(item, attempt, mode)
        return result

    def _judge_teardown(self, item: pytest.Item, attempt: Attempt, mode: Mode) -> None:
        report = attempt.report
        exchanges = [step.exchange for step in mode.session.trace]
        # A test that is expected to fail, or that skips, has to replay too. But not if an outage made it do so.
        keep = report is not None and (report.passed or (report.skipped and not outages(exchanges)))
        keep = keep and attempt.purpose.is_judged and (bool(exchanges) or (report is not None and report.passed))
        try:
            if keep and mode.session.failures[attempt.failures_shown :]:
                raise mode.session.failures[attempt.failures_shown]
            has_teardown = any(each.teardown for each in [*exchanges, *mode.recorded.exchanges])
            if keep and report and report.passed and has_teardown and not is_generated(item):
                mode.verify()
        except BaseException:
            keep = False
            raise
        finally:
            self._finish(item, attempt, keep=keep)

    def _finish(self, item: pytest.Item, attempt: Attempt, *, keep: bool) -> None:
        mode = attempt.mode
        if mode is None or not attempt.purpose.is_reported:
            return
        note_mode(attempt.result, mode)
        attempt.result.is_test = attempt.report is not None
        if isinstance(mode, Adopted):
            adopt.note_test(item, mode, attempt.result, ran=attempt.report is not None, passed=keep)
            if mode.checked and attempt.purpose.if_adopted:
                attempt.result.notes.append(attempt.purpose.if_adopted)
        elif isinstance(mode, StandIn):
            attempt.result.adoption = Adoption()
        attempt.result.is_stale = keep and mode.is_stale()
        if item.config.option.respkit_report and attempt.result.requests:
            attempt.result.conversation = conversation_of(mode.cassette().exchanges)
        saved = mode.finish(keep=keep)
        note_saved(attempt.result, saved)
        if saved.cassette and isinstance(mode, Record):
            self.opener.shared.note_recorded(mode.files.cassette)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        attempt = self._attempts.get(item)
        if attempt and not attempt.purpose.is_reported and call.excinfo:
            attempt.error = attempt.error or call.excinfo.value
            if call.when == "call":
                # Formatting a traceback takes longer than the whole example.
                call.excinfo = None
        report: pytest.TestReport = yield
        if attempt and attempt.mode and attempt.purpose.is_reported:
            reports.amend(report, attempt.mode)
            # Each subtest reports too, before the test itself does.
            if call.when == "call" and not (attempt.report and attempt.report.failed):
                attempt.report = report
            if report.failed and not attempt.result.failure:
                attempt.result.failure = reports.first_words(report)
        if call.when == "teardown":
            self._attempts.pop(item, None)
            if attempt is None or attempt.purpose.is_reported:
                reports.attach(report, self._take_results(attempt))
        return report

    def _take_results(self, attempt: Attempt | None) -> list[TestResult]:
        results = self._other_results[:]
        del self._other_results[: len(results)]
        if attempt:
            results.append(attempt.result)
        return results

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """After Ctrl-C, the test that was running has had no teardown."""
        for item, attempt in self._attempts.items():
            with attempt.claims:
                attempt.patches.close()
                self._finish(item, attempt, keep=False)
            self._summary.run.tests += self._take_results(attempt)


@cache
def _shown(module: Path, folder: str) -> str:
    return relative_path(module, Path(folder))


def _judge(mode: Mode, error: BaseException | None, generated: bool) -> None:
    """Raises if respkit has more to say than the test's own error."""
    if isinstance(mode, Drift) and (error or mode.failure) and not mode.change(whole=False):
        if any(step.under_way for step in mode.session.trace) and isinstance(error, AssertionError):
            pytest.xfail("in a drift run, the live answer need not satisfy the test's assertions")
    if mode.failure:
        raise mode.failure
    if isinstance(error, ReplayError | CassetteError):
        raise error
    if isinstance(mode, Drift) or (error is None and not generated):
        mode.verify(whole=False)
    elif error is not None:
        for note in mode.explain(error):
            error.add_note(note)


def _why_not_live(config: pytest.Config) -> str | None:
    if not config.option.respkit_live:
        return "a live test: pass --respkit-live to run it"
    if not (base_url(config) or any(map(os.environ.get, (*KEY_VARIABLE.values(), "OPENAI_BASE_URL")))):
        return "a live test: set OPENAI_API_KEY, or pass --respkit-base-url"
    return None
