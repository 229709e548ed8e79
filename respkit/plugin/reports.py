"""What respkit adds to pytest's reports, and what it takes out of them."""

import msgspec
import pytest

from respkit.modes import Adopted, Mode
from respkit.plugin.attempt import our_fault
from respkit.report import TestResult

_MOST_TEXT = 4000
_decode = msgspec.json.Decoder(list[TestResult]).decode


def attach(report: pytest.TestReport, results: list[TestResult]) -> None:
    """Under xdist, this is how they reach the controller."""
    if results:
        report.respkit = msgspec.json.encode(results).decode()  # type: ignore[attr-defined]


def attached(report: pytest.TestReport) -> list[TestResult]:
    text = getattr(report, "respkit", None)
    return _decode(text) if text else []


def first_words(report: pytest.TestReport) -> str:
    """The error without its traceback."""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext).removeprefix("Failed: ")[:_MOST_TEXT]


def amend(report: pytest.TestReport, mode: Mode) -> None:
    if isinstance(mode, Adopted) and not mode.checked:
        return
    try:
        _see_through_xfail(report, mode)
        _scrub(report, mode)
    except Exception:
        # pytest would take an error in this hook for its own, and end the run.
        report.outcome, report.longrepr, report.sections = "failed", our_fault(), []


def _see_through_xfail(report: pytest.TestReport, mode: Mode) -> None:
    """The test is expected to fail for a reason of its own. That is no licence to send other requests."""
    has_answers = mode.recorded.exchanges or mode.script.answers is not None
    if report.skipped and hasattr(report, "wasxfail") and has_answers and not mode.online:
        if problems := mode.explain(AssertionError()):
            del report.wasxfail
            report.outcome, report.longrepr = "failed", problems[0]


def _scrub(report: pytest.TestReport, mode: Mode) -> None:
    """A traceback shows arguments, an API's error can quote the key, and JUnit keeps what a passing test prints."""
    if report.longrepr is None and not report.sections:
        return
    scrubber = mode.session.scrubber()
    report.sections = [(title, scrubber.report(content)) for title, content in report.sections]
    if isinstance(report.longrepr, tuple):
        file, line, reason = report.longrepr
        report.longrepr = file, line, scrubber.report(reason)
    elif report.longrepr is not None and (clean := scrubber.report(text := report.longreprtext)) != text:
        report.longrepr = clean
