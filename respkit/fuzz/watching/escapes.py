"""A web framework turns a handler's exception into a 500, and the test never sees it. This does."""

import sys
from contextlib import AbstractContextManager
from types import CodeType, TracebackType
from typing import NamedTuple

from respkit.fuzz.watching.codebase import Codebase
from respkit.fuzz.watching.profiling import monitoring

_ENDS_A_LOOP = (StopIteration, StopAsyncIteration)


class _Raised(NamedTuple):
    error: BaseException
    traceback: TracebackType | None
    """A framework may clear the error's own when it is done with it."""


class Escapes:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._escaped: list[_Raised] = []

    def watching(self) -> AbstractContextManager[None]:
        events = sys.monitoring.events
        return monitoring({events.RAISE: self._note_arrival, events.PY_UNWIND: self._note_leaving})

    def latest(self) -> BaseException | None:
        """Of the exceptions that left the project's code for good."""
        return self._escaped[-1].error.with_traceback(self._escaped[-1].traceback) if self._escaped else None

    def _note_arrival(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._is_projects(code):
            self._escaped = [each for each in self._escaped if each.error is not error]

    def _note_leaving(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._is_projects(code) and isinstance(error, Exception) and not isinstance(error, _ENDS_A_LOOP):
            self._escaped.append(_Raised(error, error.__traceback__))

    def _is_projects(self, code: CodeType) -> bool:
        return self._codebase.is_own(code) and not self._codebase.is_test_itself(code)
