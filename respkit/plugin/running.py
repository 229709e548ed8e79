"""Runs each marked test inside a session."""

import functools
import inspect
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from respkit.cassette import Cassette, CassetteError
from respkit.plugin.adopt import NotAdopted, adopt
from respkit.plugin.marks import Marks
from respkit.plugin.options import base_url, is_adopted, is_fuzzing, is_live
from respkit.plugin.summary import Summary
from respkit.review.shape import drift
from respkit.session import ReplayError, Session
from respkit.session.hooks import KEY_VARIABLES, dummy_keys, intercepting
from respkit.session.settings import Settings

Wrapper = Generator[None, Any, Any]


@dataclass
class Attempt:
    """One run of one test."""

    stack: ExitStack = field(default_factory=ExitStack)
    session: Session | None = None
    problem: str = ""
    """Fails the test once its body has run."""
    passed: bool | None = None
    """None until its body has run."""
    passed_before: bool = False
    """It passed once, then failed when the fuzzer ran it again untouched. The first run is the one that counts."""
    judged: Exception | None = None
    news: dict[str, Any] = field(default_factory=dict)
    """For the summary."""
    trial: bool = False
    """A run of the fuzzer's, which pytest does not report."""
    error: BaseException | None = None


class Runner:
    def __init__(self, session: pytest.Session, ours: list[pytest.Item], items: list[pytest.Item] | None) -> None:
        self.config = config = session.config
        self._summary: Summary = config.pluginmanager.get_plugin("respkit-summary")  # type: ignore[assignment]
        self._ours = set(ours)
        self._attempts: dict[pytest.Item, Attempt] = {}
        self.session: Session | None = None
        self._summary.collected(ours, items)
        self._base_url = base_url(config)
        closed = self._gate()
        for item in ours:
            if closed and self._goes_live(item):
                item.add_marker(pytest.mark.skip(reason=closed))

    def _gate(self) -> str:
        if not self.config.option.respkit_live:
            return "a live test: pass --respkit-live to run it"
        if not (self._base_url or any(map(os.environ.get, (*KEY_VARIABLES, "OPENAI_BASE_URL")))):
            return "a live test: set OPENAI_API_KEY, or pass --respkit-base-url"
        return ""

    def _goes_live(self, item: pytest.Item) -> bool:
        return is_live(item) or (self.config.option.respkit_drift and not is_adopted(item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        """The fuzzer's runs come first. pytest's own run then reports what they found."""
        if item in self._ours and is_fuzzing(self.config) and not self._goes_live(item):
            from respkit.plugin.fuzzing import fuzz

            self._attempts[item] = fuzz(item, self._attempts)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        if item not in self._ours:
            return (yield)
        attempt = self._attempts.setdefault(item, Attempt())
        if is_adopted(item):
            attempt.stack.enter_context(dummy_keys(KEY_VARIABLES[:1]))
            result = yield
            # Their fixture has opened its cassette by now, and our patches go over theirs.
            self._enter(attempt, lambda: adopt(item, attempt.session))
            return result
        self._enter(attempt, lambda: attempt.session or self._open(item))
        return (yield)

    def _open(self, item: pytest.Item) -> Session:
        marks = Marks(item)
        settings = marks.settings(live=self._goes_live(item), budget=self._summary.budget)
        return Session(marks.cassette, settings, snapshot=marks.snapshot)

    def _enter(self, attempt: Attempt, make: Callable[[], Session]) -> None:
        try:
            attempt.session = self.session = make()
        except NotAdopted as reason:
            attempt.news["notes"] = [f"not adopted: {reason}"]
        except ValueError as error:
            # It still needs a session, to keep its fixtures off the network.
            attempt.session = self.session = Session(Path("none"), Settings(), cassette=Cassette())
            attempt.session.failure = ReplayError(f"respkit: {error}")
        if attempt.session:
            attempt.stack.enter_context(intercepting(attempt.session))
            if attempt.session.online and self._base_url:
                attempt.stack.enter_context(pytest.MonkeyPatch.context()).setenv("OPENAI_BASE_URL", self._base_url)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        attempt = self._attempts.get(item)
        if attempt is None or (session := attempt.session) is None:
            return (yield)
        result, failure = None, None
        try:
            with _each_example(item, session) as generated:
                result = yield
            if not generated:
                session.verify()
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            if attempt.trial:
                raise
            failure = session.failure or (error if isinstance(error, ReplayError | CassetteError) else None)
            if failure is None:
                self._explain(item, session, error)
                raise
        finally:
            attempt.judged = session.failure
            if session.adopted:
                attempt.stack.close()
        # Out here, so that the report is the one message and no chain of exceptions.
        if failure or attempt.problem:
            pytest.fail(str(failure or attempt.problem), pytrace=False)
        return result

    def _explain(self, item: pytest.Item, session: Session, error: BaseException) -> None:
        for note in session.explain(error):
            error.add_note(note)
        if session.settings.live and not is_live(item) and session.steps and isinstance(error, AssertionError):
            pytest.xfail("in a drift run, the live answer need not satisfy the test's assertions")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        attempt = self._attempts.get(item)
        session = attempt and attempt.session
        if not attempt or not session:
            with attempt.stack if attempt else ExitStack():
                return (yield)
        session.tearing_down = True
        clean = False
        problem: Exception | None = None
        try:
            with attempt.stack:
                result = yield
            clean = True
        finally:
            self.session = None
            try:
                attempt.news["notes"] = attempt.news.get("notes", []) + (
                    [] if attempt.trial else session.finish(bool(attempt.passed) and clean)
                )
            except CassetteError as error:
                problem = error
            attempt.news |= self._news(item, session)
        problem = problem or (session.failure if attempt.passed and session.failure is not attempt.judged else None)
        if problem and not attempt.trial:
            pytest.fail(str(problem), pytrace=False)
        return result

    def pytest_sessionfinish(self) -> None:
        """After Ctrl-C, the test that was running has had no teardown."""
        for item, attempt in self._attempts.items():
            attempt.stack.close()
            if attempt.session and not attempt.trial:
                self._summary.note(item, attempt.session.finish(passed=False))

    def _news(self, item: pytest.Item, session: Session) -> dict[str, Any]:
        warnings = {f.rule: str(f) for f in reversed(session.findings) if f.severity == "warning"}
        news: dict[str, Any] = {"warnings": warnings, "wrote": session.approval.wrote}
        if session.settings.live and not is_live(item) and session.recorded.exchanges and session.steps:
            news["drift"] = drift(session.recorded.exchanges, session.cassette().exchanges)
        return news

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        attempt = self._attempts.get(item)
        if attempt is None:
            return (yield)
        if attempt.trial and call.when == "call" and call.excinfo:
            # Formatting a traceback takes longer than the whole example.
            attempt.error, call.excinfo = call.excinfo.value, None
        report = yield
        if call.excinfo:
            attempt.error = attempt.error or call.excinfo.value
        if attempt.passed_before and call.when == "call" and report.failed:
            report.outcome, report.longrepr, attempt.trial = "passed", None, True
        if call.when == "call":
            # Each subtest reports too, before the test itself does.
            attempt.passed = report.passed and attempt.passed is not False
        if report.failed and attempt.session:
            _scrub(report, attempt.session)
        if call.when == "teardown":
            report.respkit = self._attempts.pop(item).news
        return report


def _scrub(report: pytest.TestReport, session: Session) -> None:
    """A traceback shows arguments, and an API's error can quote the key."""
    text = report.longreprtext
    if (clean := session.hide(text)) != text:
        report.longrepr = clean
    report.sections = [(title, session.hide(content)) for title, content in report.sections]


@contextmanager
def _each_example(item: pytest.Item, session: Session) -> Iterator[bool]:
    """In a Hypothesis test, rewind the session before each example and judge it after."""
    handle = getattr(getattr(item, "obj", None), "hypothesis", None)
    if handle is None:
        yield False
        return
    test = handle.inner_test

    @contextmanager
    def example() -> Iterator[None]:
        session.rewind()
        yield
        session.verify()

    async def run_async(*args: Any, **kwargs: Any) -> None:
        with example():
            await test(*args, **kwargs)

    handle.inner_test = functools.wraps(test)(run_async) if inspect.iscoroutinefunction(test) else example()(test)
    try:
        yield True
    finally:
        handle.inner_test = test
