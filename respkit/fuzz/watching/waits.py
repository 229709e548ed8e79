"""Whether a client would ever stop: in a silence, or at the trial's deadline."""

import asyncio
import math
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import anyio

from respkit.fuzz.trial import Wait
from respkit.fuzz.watching.codebase import Codebase, Stack, module_of, stack_of, without_machinery
from respkit.fuzz.watching.timers import Timers
from respkit.session import Stalls

_NO_TIMEOUT = "was still reading, and has no read timeout"
_CLOCKS = {"monotonic", "perf_counter", "now", "utcnow"}
_SIGNAL = getattr(signal, "SIGUSR2", signal.SIGINT)
_TICK = 0.05


class OutOfTime(BaseException):
    """No `except Exception` of the client's catches it."""


def _has_time_limit(stack: Stack) -> bool:
    """Whether the code waits with a timeout, or watches the clock."""
    for frame, _ in stack:
        module = module_of(frame)
        if module in ("threading", "queue", "subprocess") or module.startswith("concurrent."):
            if frame.f_locals.get("timeout") is not None:
                return True
    names = [set(frame.f_code.co_names) for frame, _ in without_machinery(stack)[-2:]]
    return any(each & _CLOCKS or ("time" in each and "sleep" not in each) for each in names)


class Waits(Stalls):
    is_watched = True

    def __init__(self, codebase: Codebase) -> None:
        self.found: Wait | None = None
        self.ran_out_of_time = False
        self.timers = Timers()
        self._codebase = codebase
        self._test_thread = threading.get_ident()

    def note(self, wait: Wait) -> None:
        self.found = self.found or wait

    def met(self) -> None:
        if threading.get_ident() != self._test_thread:
            self.note(Wait(_NO_TIMEOUT, certain=not self._test_may_give_up()))
        elif not (hasattr(signal, "getitimer") and signal.getitimer(signal.ITIMER_REAL)[0]):
            self.note(Wait(_NO_TIMEOUT))

    async def met_async(self) -> None:
        if anyio.current_effective_deadline() < math.inf:
            return
        may_give_up = threading.get_ident() != self._test_thread and self._test_may_give_up()
        if _runs_asyncio():
            may_give_up = await self.timers.ring_all() or may_give_up or _a_task_watches_the_clock()
        self.note(Wait(_NO_TIMEOUT, certain=not may_give_up))

    def time_is_up(self, frame: FrameType | None) -> None:
        self.ran_out_of_time = True
        stack = stack_of(frame)
        is_limited = _has_time_limit(stack) or self.timers.any_pending(at_least=1)
        self.note(Wait("was still running at the deadline", not is_limited, self._codebase.blamed_frames(stack)[:1]))

    def _test_may_give_up(self) -> bool:
        """The test's thread waits for this one. It needs a moment to start waiting."""
        stack: Stack = []
        for _ in range(40):
            stack = stack_of(sys._current_frames().get(self._test_thread))
            if stack and module_of(stack[-1][0]) in ("threading", "selectors") and not _is_starting_a_thread(stack):
                break
            threading.Event().wait(_TICK)
        return _has_time_limit(stack) or self.timers.any_pending(at_least=0)


def _is_starting_a_thread(stack: Stack) -> bool:
    return any(module_of(frame) == "threading" and frame.f_code.co_name == "start" for frame, _ in stack)


def _runs_asyncio() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _a_task_watches_the_clock() -> bool:
    frames = [frame for task in asyncio.all_tasks() - {asyncio.current_task()} for frame in task.get_stack()]
    return any(_has_time_limit([(frame, 0)]) for frame in frames)


class Watchdog:
    """Interrupts the main thread when a trial is past its deadline, and again until it has unwound."""

    def __init__(self) -> None:
        self._ticks_left = math.inf
        self._on_time_up: Callable[[FrameType | None], None] | None = None
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier = signal.signal(_SIGNAL, self._interrupt)
        thread = threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True)
        self._stopping.clear()
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()
            signal.signal(_SIGNAL, earlier)

    @contextmanager
    def armed(self, seconds: float, on_time_up: Callable[[FrameType | None], None]) -> Iterator[None]:
        self._ticks_left, self._on_time_up = seconds / _TICK, on_time_up
        try:
            yield
        finally:
            self._ticks_left, self._on_time_up = math.inf, None

    def _watch(self, main_thread: int) -> None:
        # Counting ticks, a machine that is busy gives the trial longer.
        while not self._stopping.wait(_TICK):
            self._ticks_left -= 1
            if self._ticks_left <= 0:
                self._ticks_left = 1 / _TICK
                if hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(main_thread, _SIGNAL)
                else:
                    signal.raise_signal(_SIGNAL)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._on_time_up and self._ticks_left <= 1 / _TICK:
            self._on_time_up(frame)
            raise OutOfTime("The test was still running at the fuzzer's deadline.")
        if number == signal.SIGINT:
            raise KeyboardInterrupt
