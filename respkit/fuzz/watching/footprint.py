"""Which of the client's code a test takes each response through. Where two tests agree, one need be fuzzed."""

import enum
import inspect
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, cast

from respkit.fuzz.watching.codebase import Codebase, module_of, without_machinery
from respkit.fuzz.watching.profiling import profiling
from respkit.fuzz.watching.reading import ITERATING, Read, caller_of_sdk, is_of_a_stream, is_sdk, watching_reads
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
    afterwards: set[CodeType] = field(default_factory=set)
    """The project's functions that ran from then until the next request."""
    lines: set[tuple[CodeType, int]] = field(default_factory=set)
    """Those of their lines that called something, returned, or read the SDK's objects."""
    readers: set[CodeType] = field(default_factory=set)
    """The functions, a library's too, that meanwhile read the SDK's stream or objects."""
    readers_of_whole: set[CodeType] = field(default_factory=set)
    is_copied: bool = False

    @property
    def shows_its_readers(self) -> bool:
        return bool(self.readers_of_whole) and not self.is_copied

    def take_in(self, other: Passage) -> None:
        self.afterwards |= other.afterwards
        self.lines |= other.lines
        self.readers |= other.readers
        self.readers_of_whole |= other.readers_of_whole
        self.is_copied |= other.is_copied


class Footprint:
    def __init__(self, codebase: Codebase) -> None:
        self.passages: dict[Position, Passage] = {}
        self.switches: set[tuple[str, str]] = set()
        """What the test passes to the project's code that may choose a branch, and is no data."""
        self.entries: set[CodeType] = set()
        """The project's functions that the test calls itself."""
        self.waits_by: set[str] = set()
        """What the test itself calls of the libraries that run a client and limit its time."""
        self._codebase = codebase
        self._latest = Passage("", is_read_by_sdk=False)
        self._patches: ExitStack | None = None
        self._watches_reads = False

    def watch(self, source: Source) -> Source:
        return _Watched(source, self)

    @contextmanager
    def taking(self) -> Iterator[None]:
        try:
            with ExitStack() as self._patches, profiling(self._profile):
                yield
        finally:
            self._patches = None

    def close(self, *, side_by_side: bool) -> None:
        """Where requests run side by side, no one can say which response a function was working on."""
        if side_by_side:
            together = Passage("", is_read_by_sdk=False)
            for passage in self.passages.values():
                together.take_in(passage)
            for passage in self.passages.values():
                passage.take_in(together)

    def note_answer(self, answer: Answer) -> None:
        frames = [frame for frame, _ in without_machinery(self._codebase.stack_from_test(sys._getframe()))]
        own = [frame for frame in frames if self._is_projects(frame.f_code)]
        codes = [frame.f_code for frame in frames if not self._codebase.is_test(frame.f_code)]
        # With none of the project's code there, the test itself is the client.
        callers = " ".join(map(name_of, codes if own else [frame.f_code for frame in frames]))
        for frame in own:
            self._note_switches(frame)
        self._latest = self.passages.setdefault(answer.position, Passage(callers, any(map(is_sdk, frames))))
        if self._latest.is_read_by_sdk and self._patches and not self._watches_reads:
            self._watches_reads = True
            self._patches.enter_context(watching_reads(self._note_read))

    def _note_read(self, read: Read) -> None:
        passage, code = self._latest, read.reader.f_code
        passage.is_copied |= read.is_copy
        if not self._codebase.is_test(code):
            passage.readers.add(code)
            passage.lines.add((code, read.reader.f_lineno))
            if read.is_of_whole:
                passage.readers_of_whole.add(code)

    def _is_projects(self, code: CodeType) -> bool:
        return self._codebase.is_own(code) and not self._codebase.is_test(code) and code.co_name[0] != "<"

    def _profile(self, frame: FrameType, event: str, value: Any) -> None:
        # This runs for each call in the process, so it first asks only whose file that is.
        if event == "c_return" or not self._patches:
            return
        owns_file = self._codebase.owns_file
        if event != "call":
            if owns_file(frame.f_code.co_filename):
                self._note_line(frame)
            return
        code, caller = frame.f_code, frame.f_back or frame
        if owns_file(code.co_filename) and self._is_projects(code):
            self._latest.afterwards.add(code)
        elif code.co_name in ITERATING and is_of_a_stream(frame):
            self._note_read(Read(caller_of_sdk(caller), is_of_whole=True))
        if owns_file(caller.f_code.co_filename):
            self._note_line(caller)
            if self._codebase.is_test(caller.f_code):
                self._note_call_by_test(frame)

    def _note_line(self, frame: FrameType) -> None:
        if self._is_projects(frame.f_code):
            self._latest.lines.add((frame.f_code, frame.f_lineno))

    def _note_call_by_test(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._is_projects(code):
            if code.co_name in _ENTRIES or not code.co_name.startswith("__"):
                self.entries.add(code)
                self._note_switches(frame)
        elif module_of(frame).startswith(_WAITING):
            self.waits_by.add(name_of(code))
        elif code.co_name == "__init__" and module_of(frame).startswith(_CONNECTING):
            self._note_switches(frame)

    def _note_switches(self, frame: FrameType) -> None:
        code, values = frame.f_code, frame.f_locals
        names, _, keywords = inspect.getargs(code)
        given = {name: values[name] for name in (*names, *code.co_freevars) if name in values and name != "self"}
        more = values.get(keywords or "")
        for name, value in (given | (more if type(more) is dict else {})).items():
            is_the_tests = type(value) is FunctionType and self._codebase.is_test(value.__code__)
            self.switches.add((f"{name_of(code)}({name})", "the test's" if is_the_tests else as_switch(name, value)))
        if keywords and not more:
            self.switches.add((f"{name_of(code)}({keywords})", NOTHING))


def as_switch(name: str, value: object) -> str:
    """What of a value may choose a branch. Of data, that is only whether there is any."""
    kind = type(value)
    if issubclass(kind, partial | MethodType):
        return as_switch(name, value.func if isinstance(value, partial) else cast(MethodType, value).__func__)
    if isinstance(value, FunctionType):
        return name_of(value.__code__)
    if kind is bool or issubclass(kind, enum.Enum) or (kind in (int, float) and name.endswith(_NUMERIC_SWITCHES)):
        return f"({value})"
    if isinstance(value, str) and value.isidentifier():
        return value
    return NOTHING if value is None else DATA


def name_of(code: CodeType) -> str:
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
