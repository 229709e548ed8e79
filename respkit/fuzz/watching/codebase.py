"""Whose code a frame runs: the test's, the client's, or neither's."""

import dis
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FrameType

from respkit.fuzz.trial import Frame
from respkit.protocol.values import as_dict

_RUNNERS = {"_pytest", "pytest", "pluggy", "pytest_asyncio", "anyio", "trio", "xdist", "execnet", "wrapt"}
_RUNNERS |= {"vcr", "cassetter"}
# The reference client is a client like any other.
_OUR_CLIENT = ("respkit.client", "respkit.protocol")
_SUPPORT = re.compile(r"[/\\](?:(?:tests?|testing)[/\\]|(?:conftest|test_\w*|\w*_test)\.py$)")
# These raise on behalf of the line that used them.
ACCESSORS = ("__getattr__", "__getattribute__", "__getitem__", "__missing__")
_STDLIB = sysconfig.get_path("stdlib")

Stack = list[tuple[FrameType, int]]
"""From the outermost frame in, each with its line."""


def module_of(frame: FrameType) -> str:
    name = str(frame.f_globals.get("__name__", ""))
    return str(frame.f_globals.get("__package__") or name) if name == "__main__" else name


@cache
def is_machinery(module: str, file: str) -> bool:
    package = module.partition(".")[0]
    if package == "respkit":
        return not module.startswith(_OUR_CLIENT)
    in_stdlib = package in sys.stdlib_module_names and file.startswith(_STDLIB)
    return in_stdlib or package in _RUNNERS or file.startswith("<")


def without_machinery(stack: Iterable[tuple[FrameType, int]]) -> Stack:
    return [(frame, line) for frame, line in stack if not is_machinery(module_of(frame), frame.f_code.co_filename)]


def instruction_at(code: CodeType, offset: int) -> str:
    return dis.opname[code.co_code[min(offset, len(code.co_code) - 2)]]


def stack_of(frame: FrameType | None, up_to: Callable[[CodeType], bool] = lambda code: False) -> Stack:
    stack = []
    while frame is not None:
        stack.append((frame, frame.f_lineno))
        frame = None if up_to(frame.f_code) else frame.f_back
    return stack[::-1]


@cache
def install_folders() -> tuple[str, ...]:
    folders = {*site.getsitepackages(), site.getusersitepackages(), *map(sysconfig.get_path, ("purelib", "platlib"))}
    return tuple(sorted((folder + os.sep for folder in folders), key=len, reverse=True))


def _frame(frame: FrameType, line: int) -> Frame:
    return Frame(frame.f_code.co_filename, line, frame.f_code.co_name)


def _owner(frame: FrameType) -> str:
    """A client's sync and async methods share their bugs, so a method goes by its class."""
    is_method = frame.f_code.co_varnames[:1] == ("self",) and "self" in frame.f_locals
    return type(frame.f_locals["self"]).__name__ if is_method else frame.f_code.co_name


@dataclass
class Codebase:
    """It learns from each request which functions and packages are the client."""

    root: Path
    test: CodeType | None = None
    _senders: set[tuple[str, str]] = field(default_factory=set)
    _last_senders: set[tuple[str, str]] = field(default_factory=set)
    _packages: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.test_file = self.test.co_filename if self.test else ""
        self._inside = f"{self.root}{os.sep}"
        self.owns_file = cache(lambda file: file == self.test_file or self._holds(file))

    def stack_from_test(self, frame: FrameType | None) -> Stack:
        """Without what runs the test. In another thread it is the whole stack."""
        return stack_of(frame, up_to=self.is_test_itself)

    def note_request(self, stack: Stack) -> tuple[Frame, ...]:
        """Returns the innermost of the client's functions that sent the request."""
        frames = self._below_test(stack)
        for frame, _ in frames:
            self._senders.add((frame.f_code.co_filename, frame.f_code.co_name))
            if not self.is_test_support(frame.f_code):
                self._packages.add(module_of(frame).partition(".")[0])
        own = [each for each in frames if self.is_in_project(each[0].f_code)]
        self._last_senders.update((frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in own[-1:])
        app = [each for each in own if not self.is_test_support(each[0].f_code)] or own or frames[:1]
        return tuple(_frame(frame, line)._replace(function=_owner(frame)) for frame, line in app[-1:])

    def passed_its_own_input(self, stack: Stack, items: int) -> bool:
        """Whether the test called a library directly, with the whole list of items."""
        frames = [frame for frame, _ in self._below_test(stack)]
        if not frames or self.is_test_support(frames[0].f_code) or not self.test_frames(stack):
            return False
        arguments = frames[0].f_locals
        given = arguments.get("input", as_dict(arguments.get("kwargs")).get("input"))
        return isinstance(given, list) and len(given) == items

    def _below_test(self, stack: Stack) -> Stack:
        """What runs the test, such as another plugin, is no part of the client."""
        start = next((at for at, (frame, _) in enumerate(stack) if self.is_test(frame.f_code)), 0)
        return [each for each in without_machinery(stack[start:]) if not self.is_test(each[0].f_code)]

    @cached_property
    def _test_lines(self) -> range:
        if self.test is None:
            return range(0)
        last = max((line or 0 for _, _, line in self.test.co_lines()), default=0)
        return range(self.test.co_firstlineno, last + 1)

    def is_test(self, code: CodeType) -> bool:
        """The test function, or a function that it defines."""
        return code.co_filename == self.test_file and code.co_firstlineno in self._test_lines

    def is_test_itself(self, code: CodeType) -> bool:
        return self.test is not None and self.is_test(code) and code.co_name == self.test.co_name

    def is_test_support(self, code: CodeType) -> bool:
        """In the test's own module, or in one that is named or placed as tests and their helpers are."""
        file = code.co_filename
        if file == self.test_file:
            return True
        return self.is_in_project(code) and bool(_SUPPORT.search(file.removeprefix(str(self.root))))

    def is_in_project(self, code: CodeType) -> bool:
        return self._holds(code.co_filename)

    def _holds(self, file: str) -> bool:
        return file.startswith(self._inside) and not file.startswith(install_folders())

    def is_own(self, code: CodeType) -> bool:
        """No library's."""
        return self.owns_file(code.co_filename)

    def sends(self, code: CodeType) -> bool:
        return (code.co_filename, code.co_name) in self._senders

    def is_last_sender(self, code: CodeType) -> bool:
        return (code.co_filename, code.co_name) in self._last_senders

    def failed_in_client(self, stack: Stack) -> bool:
        """By the deepest frame that is either side's. A library that sends nothing, such as a parser, is neither's."""
        in_client = called_by_helper = False
        for frame, _ in without_machinery(stack):
            code = frame.f_code
            if code.co_name in ACCESSORS:
                continue
            if self.is_test(code):
                in_client = called_by_helper = False
            elif self.is_test_support(code):
                # A client may be written in the test's own module. What a framework calls there is a callback.
                in_client = called_by_helper = self.sends(code) or called_by_helper
            elif self.is_in_project(code) or module_of(frame).partition(".")[0] in self._packages:
                in_client, called_by_helper = True, False
        return in_client

    def blamed_frames(self, stack: Stack) -> tuple[Frame, ...]:
        """The deepest of the project's, and the deepest of all. The test's own line is not at fault."""
        frames = self._below_test(stack)
        own = [each for each in frames if self.is_in_project(each[0].f_code)]
        return tuple(dict.fromkeys(_frame(*each) for each in own[-1:] + frames[-1:]))

    def deepest_shared(self, earlier: Stack, stack: Stack) -> tuple[Frame, ...]:
        """Of the client's own frames that are in both."""
        if not earlier:
            return ()
        before = {frame for frame, _ in earlier}
        shared = [each for each in self._below_test(stack) if each[0] in before and self.is_own(each[0].f_code)]
        return tuple(_frame(*each) for each in shared[-1:])

    def test_frames(self, stack: Stack) -> tuple[Frame, ...]:
        return tuple(_frame(*each) for each in stack if self.is_test(each[0].f_code))[-1:]
