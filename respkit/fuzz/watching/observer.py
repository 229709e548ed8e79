"""Notes what a test observes: what is returned or yielded to it, its variables, and what is printed."""

import gc
import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import CodeType, FrameType, ModuleType
from typing import Any, TextIO

from respkit.fuzz.trial import Observation
from respkit.fuzz.watching.codebase import Codebase, instruction_at, module_of
from respkit.fuzz.watching.describing import Describer
from respkit.fuzz.watching.profiling import profiling

_TOOLS = (
    "_pytest.assertion",
    "_pytest.monkeypatch",
    "_pytest.logging",
    "logging",
    "inline_snapshot",
    "syrupy",
    "importlib",
)
_TRAFFIC = ("respkit.modes", "vcr.", "cassetter.")
_NOT_FOR_THE_CALLER = ("logging", "warnings", "traceback", "loguru", "structlog")
_AWAITS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Tee:
    def __init__(self, stream: TextIO, printed: list[str]) -> None:
        self._stream, self._printed = stream, printed

    def write(self, text: str) -> int:
        # A log line does not tell the caller.
        if not module_of(sys._getframe(1)).startswith(_NOT_FOR_THE_CALLER):
            self._printed.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Observer:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._describer = Describer()
        self._printed: list[str] = []
        self._returns: Counter[int] = Counter()
        self._test_frame: FrameType | None = None
        self._reads_traffic = False

    @contextmanager
    def observing(self) -> Iterator[None]:
        out: Any = _Tee(sys.stdout, self._printed)
        err: Any = _Tee(sys.stderr, self._printed)
        with redirect_stdout(out), redirect_stderr(err), profiling(self._profile):
            yield

    def observation(self, *, saw_the_requests: bool) -> Observation:
        self._describer.add(("printed", ""), "".join(self._printed).splitlines())
        is_partial = self._describer.is_partial or self._test_frame is None or not saw_the_requests
        return Observation(self._describer.leaves, max(self._returns, default=0), is_partial, self._reads_traffic)

    def _profile(self, frame: FrameType, event: str, value: Any) -> None:
        # This runs for each call in the process, so it first asks only whose file that is.
        if event == "return":
            file, caller = self._codebase.test_file, frame.f_back
            if frame.f_code.co_filename == file or (caller and caller.f_code.co_filename == file):
                self._note_end(frame, value)

    def _note_end(self, frame: FrameType, value: Any) -> None:
        is_test = self._codebase.is_test
        caller = frame.f_back
        if is_test(frame.f_code):
            if not _is_suspended(frame) and self._codebase.is_test_itself(frame.f_code):
                self._note_variables(frame)
        elif caller is not None and is_test(caller.f_code):
            self._note_return(frame, caller.f_lineno, value)

    def _note_return(self, frame: FrameType, line: int, value: Any) -> None:
        module = module_of(frame)
        if module.startswith(_TRAFFIC):
            self._reads_traffic = self._reads_traffic or frame.f_code.co_name not in ("script", "__enter__", "__exit__")
            return
        if module.startswith((*_TOOLS, "respkit.script")):
            return
        if _is_suspended(frame):
            if type(value).__name__ != "async_generator_wrapped_value":
                return
            (value,) = gc.get_referents(value)
        self._describer.add(("returned", line, self._returns[line]), value)
        self._returns[line] += 1

    def _note_variables(self, frame: FrameType) -> None:
        self._test_frame = frame
        self._returns[frame.f_lineno] += 0
        code = frame.f_code
        for name, value in dict(frame.f_locals).items():
            # pytest's rewritten assertions have variables of their own. A constant is what the test expects.
            if not name.startswith("@") and not (isinstance(value, str) and any(value is c for c in code.co_consts)):
                self._describer.add(("local", name), value)
        for name, value in _shared_state(code, frame.f_globals):
            self._describer.add(("global", name), value)


def _is_suspended(frame: FrameType) -> bool:
    code = frame.f_code
    if not code.co_flags & _AWAITS:
        return False
    # Python 3.10 stops just before the instruction, and 3.13 just after it.
    this, following = instruction_at(code, frame.f_lasti), instruction_at(code, frame.f_lasti + 2)
    return "YIELD_FROM" in (this, following) or this in ("YIELD_VALUE", "RESUME")


def _shared_state(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """What the test names in its own module, or in a module that it names, such as a store."""
    spaces = [namespace, *(vars(each) for name in code.co_names if isinstance(each := namespace.get(name), ModuleType))]
    for space in spaces:
        for name in code.co_names:
            if name in space and not callable(space[name]) and not isinstance(space[name], str | ModuleType):
                yield name, space[name]
