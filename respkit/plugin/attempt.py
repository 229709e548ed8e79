"""One run of one test."""

import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace

import pytest
from msgspec import Struct, field

from respkit.approval.saving import Saved
from respkit.cassette import CassetteError
from respkit.modes import Adopted, Drift, Mode, Settings
from respkit.report import TestResult
from respkit.session import ReplayError
from respkit.session.errors import OUR_FAULT


class Purpose:
    """Why a test is run. This is the ordinary run, and the fuzzer has others."""

    is_reported = True
    is_judged = True
    has_passed = False
    """In an earlier run of this process or another, which is the one that counts."""
    first_run: Mode | None = None
    """An earlier run, whose answers are to be played again."""
    if_adopted = ""
    """A note for the summary."""

    def adapt(self, settings: Settings) -> Settings:
        return settings

    def during(self, phase: str) -> AbstractContextManager[None]:
        return nullcontext()

    def conclude(self, error: BaseException | None) -> BaseException | str | None:
        """What the test's body comes to: its own error, a message, or a pass."""
        return error


class Attempt(Struct):
    result: TestResult
    purpose: Purpose = field(default_factory=Purpose)
    mode: Mode | None = None
    patches: ExitStack = field(default_factory=ExitStack)
    claims: ExitStack = field(default_factory=ExitStack)
    """A recorder's hold on its cassette."""
    report: pytest.TestReport | None = None
    """Of the body, once it has run."""
    error: BaseException | None = None
    """The first of any phase, in a run that is not reported."""
    failures_shown: int = 0


def note_mode(result: TestResult, mode: Mode) -> None:
    trace = mode.session.trace
    checked = [step for step in trace if not step.missed and not step.exchange.opened_socket]
    result.requests += len(mode.checked if isinstance(mode, Adopted) else checked)
    warnings = {f.rule: f for step in reversed(trace) for f in step.checked.findings if f.severity == "warning"}
    for finding in warnings.values():
        if all(finding.rule != earlier.rule for earlier in result.warnings):
            result.warnings.append(replace(finding, message=mode.session.scrubber().text(finding.message)))
    if isinstance(mode, Drift):
        result.drift = mode.differences()


def note_saved(result: TestResult, saved: Saved) -> None:
    result.cassettes_written += saved.cassette
    result.snapshots_written += saved.snapshot
    result.was_moved = result.was_moved or saved.moved
    result.notes += saved.notes


def our_fault() -> str:
    return f"{OUR_FAULT}\n{traceback.format_exc()}"


@contextmanager
def failing_plainly(result: TestResult | None = None) -> Iterator[None]:
    """For respkit's own work. The test fails with one message, and no chain of exceptions."""
    __tracebackhide__ = True
    try:
        yield
    except (ReplayError, CassetteError) as error:
        message = str(error)
        if result and isinstance(error, ReplayError):
            result.hunks, result.volatile = list(error.hunks), error.volatile
    except Exception:
        message = our_fault()
    else:
        return
    raise pytest.fail.Exception(message, pytrace=False) from None
