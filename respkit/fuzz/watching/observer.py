"""Notes what a test observes: what is returned or yielded to it, its variables, and what is printed."""

import gc
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import CodeType, FrameType, LazyImportType, ModuleType
from typing import Any, TextIO

from respkit.fuzz.trial import Observation
from respkit.fuzz.watching.codebase import Codebase, module_of
from respkit.fuzz.watching.describing import Describer
from respkit.fuzz.watching.profiling import monitoring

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
        self._thread = threading.get_ident()

    @contextmanager
    def observing(self) -> Iterator[None]:
        out: Any = _Tee(sys.stdout, self._printed)
        err: Any = _Tee(sys.stderr, self._printed)
        events = sys.monitoring.events
        callbacks = {
            events.PY_RETURN: self._listener(self._note_end),
            events.PY_UNWIND: self._listener(lambda frame, error: self._note_end(frame, None)),
            events.PY_YIELD: self._listener(self._note_yield),
        }
        with redirect_stdout(out), redirect_stderr(err), monitoring(callbacks):
            yield

    def observation(self, *, saw_the_requests: bool) -> Observation:
        self._describer.add(("printed", ""), "".join(self._printed).splitlines())
        is_partial = self._describer.is_partial or self._test_frame is None or not saw_the_requests
        return Observation(self._describer.leaves, max(self._returns, default=0), is_partial, self._reads_traffic)

    def _listener(self, note: Callable[[FrameType, Any], None]) -> Callable[[CodeType, int, Any], None]:
        file = self._codebase.test_file

        def listen(code: CodeType, offset: int, value: Any) -> None:
            # This runs for each call in the process, so it first asks only whose file that is.
            frame = sys._getframe(1)
            if code.co_filename == file or ((caller := frame.f_back) and caller.f_code.co_filename == file):
                if threading.get_ident() == self._thread:
                    note(frame, value)

        return listen

    def _note_yield(self, frame: FrameType, value: Any) -> None:
        """An `await` that has to wait yields too, and that is no value of the client's."""
        if not frame.f_code.co_flags & _AWAITS:
            self._note_end(frame, value)
        elif type(value).__name__ == "async_generator_wrapped_value":
            self._note_end(frame, *gc.get_referents(value))

    def _note_end(self, frame: FrameType, value: Any) -> None:
        is_test = self._codebase.is_test
        caller = frame.f_back
        if is_test(frame.f_code):
            if self._codebase.is_test_itself(frame.f_code):
                self._note_variables(frame)
        elif caller is not None and is_test(caller.f_code):
            self._note_return(frame, caller.f_lineno, value)

    def _note_return(self, frame: FrameType, line: int, value: Any) -> None:
        module = module_of(frame)
        if module.startswith(_TRAFFIC):
            self._reads_traffic = self._reads_traffic or frame.f_code.co_name not in ("script", "__enter__", "__exit__")
        elif not module.startswith((*_TOOLS, "respkit.script")):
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


def _shared_state(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """What the test names in its own module, or in a module that it names, such as a store."""
    spaces = [namespace, *(vars(each) for name in code.co_names if isinstance(each := namespace.get(name), ModuleType))]
    for space in spaces:
        for name in code.co_names:
            if (
                name in space
                and not callable(space[name])
                and not isinstance(space[name], str | ModuleType | LazyImportType)
            ):
                yield name, space[name]
