"""Which of the client's code a test takes each response through. Where two tests agree, one need be fuzzed."""

import enum
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, cast

from respkit.fuzz.watching.codebase import Codebase, module_of, stack_of, without_machinery
from respkit.fuzz.watching.profiling import profiling_all_threads
from respkit.sources import Answer, Position, Reply, Source
from respkit.traffic import Request

_WAITING = ("asyncio.tasks", "asyncio.timeouts", "anyio", "trio", "concurrent")
_CONNECTING = ("openai._client", "httpx")
# Numbers are mostly data, but these say how the client fails.
_NUMERIC_SWITCHES = ("timeout", "retries", "attempts")
# Other special methods compare or show what the client has returned.
_ENTRIES = ("__init__", "__call__")
DATA, NOTHING = "(data)", "(None)"


@dataclass
class Passage:
    """What one response went through."""

    callers: str
    """The functions on the stack that sent the request."""
    is_read_by_sdk: bool
    afterwards: set[str] = field(default_factory=set)
    """The project's functions that ran from then until the next request."""


class Footprint:
    def __init__(self, codebase: Codebase) -> None:
        self.passages: dict[Position, Passage] = {}
        self.switches: set[tuple[str, str]] = set()
        """What the test passes to the project's code that may choose a branch, and is no data."""
        self.waits_by: set[str] = set()
        """What the test itself calls of the libraries that run a client and limit its time."""
        self._codebase = codebase
        self._is_own: dict[CodeType, bool] = {}
        self._running: set[CodeType] = set()
        self._ran: list[tuple[Passage, set[CodeType]]] = []
        self._is_on = False

    def watch(self, source: Source) -> Source:
        return _Watched(source, self)

    @contextmanager
    def taking(self) -> Iterator[None]:
        self._is_on = True
        try:
            with profiling_all_threads(self._profile):
                yield
        finally:
            self._is_on = False

    def close(self, *, side_by_side: bool) -> None:
        """Where requests run side by side, no one can say which response a function was working on."""
        everything = {code for _, codes in self._ran for code in codes}
        for passage, codes in self._ran:
            passage.afterwards |= set(map(_name, everything if side_by_side else codes))

    def note_answer(self, answer: Answer) -> None:
        frames = [frame for frame, _ in without_machinery(self._from_test_down())]
        own = [frame for frame in frames if self._is_projects(frame.f_code)]
        codes = [frame.f_code for frame in frames if not self._codebase.is_test(frame.f_code)]
        # With none of the project's code there, the test itself is the client.
        callers = " ".join(map(_name, codes if own else [frame.f_code for frame in frames]))
        for frame in own:
            self._note_switches(frame)
        is_read_by_sdk = any(module_of(frame).startswith("openai.") for frame in frames)
        passage = self.passages.setdefault(answer.position, Passage(callers, is_read_by_sdk))
        self._running = set()
        self._ran.append((passage, self._running))

    def _from_test_down(self) -> list[tuple[FrameType, int]]:
        stack = stack_of(sys._getframe())
        return stack[next((at for at, (frame, _) in enumerate(stack) if self._codebase.is_test(frame.f_code)), 0) :]

    def _is_projects(self, code: CodeType) -> bool:
        if (known := self._is_own.get(code)) is None:
            codebase = self._codebase
            known = self._is_own[code] = codebase.is_own(code) and not codebase.is_test(code) and code.co_name[0] != "<"
        return known

    def _profile(self, frame: FrameType, event: str, value: Any) -> None:
        if event != "call" or not self._is_on:
            return
        code, is_called_by_test = frame.f_code, frame.f_back and self._codebase.is_test(frame.f_back.f_code)
        if self._is_projects(code):
            self._running.add(code)
            if is_called_by_test and (code.co_name in _ENTRIES or not code.co_name.startswith("__")):
                self._note_switches(frame)
        elif is_called_by_test and module_of(frame).startswith(_WAITING):
            self.waits_by.add(_name(code))
        elif is_called_by_test and code.co_name == "__init__" and module_of(frame).startswith(_CONNECTING):
            self._note_switches(frame)

    def _note_switches(self, frame: FrameType) -> None:
        code, values = frame.f_code, frame.f_locals
        names, _, keywords = inspect.getargs(code)
        given = {name: values[name] for name in (*names, *code.co_freevars) if name in values and name != "self"}
        more = values.get(keywords or "")
        for name, value in (given | (more if type(more) is dict else {})).items():
            is_the_tests = type(value) is FunctionType and self._codebase.is_test(value.__code__)
            self.switches.add((f"{_name(code)}({name})", "the test's" if is_the_tests else as_switch(name, value)))
        if keywords and not more:
            self.switches.add((f"{_name(code)}({keywords})", NOTHING))


def as_switch(name: str, value: object) -> str:
    """What of a value may choose a branch. Of data, that is only whether there is any."""
    kind = type(value)
    if issubclass(kind, partial | MethodType):
        return as_switch(name, value.func if isinstance(value, partial) else cast(MethodType, value).__func__)
    if isinstance(value, FunctionType):
        return _name(value.__code__)
    if kind is bool or issubclass(kind, enum.Enum) or (kind in (int, float) and name.endswith(_NUMERIC_SWITCHES)):
        return f"({value})"
    if isinstance(value, str) and value.isidentifier():
        return value
    return NOTHING if value is None else DATA


def _name(code: CodeType) -> str:
    return f"{code.co_filename}:{code.co_firstlineno}"


@dataclass(frozen=True)
class _Watched:
    source: Source
    footprint: Footprint

    def answer(self, request: Request) -> Reply:
        reply = self.source.answer(request)
        if request.route and isinstance(reply, Answer):
            self.footprint.note_answer(reply)
        return reply
