"""A web framework turns a handler's exception into a 500, and the test never sees it. This does."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from respkit.fuzz.watching.codebase import Codebase, Stack, instruction_at

_ENDS_A_LOOP = (StopIteration, StopAsyncIteration)


class _Raised(NamedTuple):
    error: BaseException
    traceback: TracebackType
    """A framework may clear the error's own when it is done with it."""


class Escapes:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._escaped: list[_Raised] = []
        self._latest: dict[FrameType, _Raised] = {}
        self._is_on = True
        self._displaced = threading.local()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """In this thread, and in those that start meanwhile until `finish`."""
        here, elsewhere = sys.gettrace(), threading.gettrace()
        sys.settrace(self._on_call)
        threading.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(here)
            threading.settrace(elsewhere)

    def follow(self, stack: Stack) -> None:
        """The thread that is sending a request may be older than the trial, as that of a shared test client is."""
        if self._is_on and sys.gettrace() != self._on_call:
            self._displaced.tracer = sys.gettrace()
            sys.settrace(self._on_call)
            for frame, _ in stack:
                frame.f_trace = self._on_call(frame, "call", None)

    def finish(self) -> BaseException | None:
        """The latest exception that left the project's code for good."""
        self._is_on = False
        return self._escaped[-1].error.with_traceback(self._escaped[-1].traceback) if self._escaped else None

    def _on_call(self, frame: FrameType, event: str, value: Any) -> Any:
        if not self._is_on:
            sys.settrace(getattr(self._displaced, "tracer", None))
            return None
        if not self._codebase.is_own(frame.f_code) or self._codebase.is_test_itself(frame.f_code):
            return None
        frame.f_trace_lines = False
        return self._in_frame

    def _in_frame(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "exception" and isinstance(value[1], Exception) and not isinstance(value[1], _ENDS_A_LOOP):
            self._escaped = [each for each in self._escaped if each.error is not value[1]]
            self._latest[frame] = _Raised(value[1], value[2])
        elif event == "return" and (raised := self._latest.pop(frame, None)) and _is_unwinding(frame):
            self._escaped.append(raised)
        return self._in_frame


def _is_unwinding(frame: FrameType) -> bool:
    return not instruction_at(frame.f_code, frame.f_lasti).startswith(("RETURN", "YIELD", "RESUME"))
