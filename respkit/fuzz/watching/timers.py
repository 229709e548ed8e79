"""The timers of a trial's event loops, so that a silence can be sat out in no time."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass
from typing import Any

_LATER_TIMERS = 50
_LOOP_TURNS = 20


@dataclass(eq=False)
class _Timer:
    loop: asyncio.AbstractEventLoop
    when: float
    callback: Callable[..., object]
    arguments: tuple[Any, ...]
    context: Context | None
    handle: asyncio.TimerHandle

    @property
    def seconds_left(self) -> float:
        return 0 if self.handle.cancelled() or self.loop.is_closed() else self.when - self.loop.time()

    async def ring(self) -> None:
        if self.seconds_left > 0:
            self.handle.cancel()
            self.loop.call_soon(self.callback, *self.arguments, context=self.context)
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)


class Timers:
    def __init__(self) -> None:
        self._timers: list[_Timer] = []

    @contextmanager
    def tracking(self) -> Iterator[None]:
        # Each loop builds one of its two methods on the other.
        targets: list[tuple[Any, str]] = [(asyncio.BaseEventLoop, "call_at")]
        if uvloop := sys.modules.get("uvloop"):
            targets.append((uvloop.Loop, "call_later"))
        originals = [(owner, name, getattr(owner, name)) for owner, name in targets]
        for owner, name, schedule in originals:
            setattr(owner, name, self._tracked(schedule))
        try:
            yield
        finally:
            for owner, name, schedule in originals:
                setattr(owner, name, schedule)

    def _tracked(self, schedule: Callable[..., Any]) -> Callable[..., Any]:
        def tracked(loop: Any, time: float, callback: Any, *arguments: Any, context: Context | None = None) -> Any:
            handle = schedule(loop, time, callback, *arguments, context=context)
            if hasattr(handle, "when"):
                self._timers.append(_Timer(loop, handle.when(), callback, arguments, context, handle))
            return handle

        return tracked

    def any_pending(self, at_least: float) -> bool:
        return any(timer.seconds_left > at_least for timer in list(self._timers))

    async def ring_all(self) -> bool:
        """A timer that covers the caller cancels it. Returns whether one would not be fooled, and set itself again."""
        first = self._pending()
        for timer in first:
            await timer.ring()
            if any(later.callback == timer.callback and later.when == timer.when for later in self._pending()):
                return True
        for _ in range(_LATER_TIMERS):
            for timer in self._pending()[:1]:
                await timer.ring()
        return False

    def _pending(self) -> list[_Timer]:
        loop = asyncio.get_running_loop()
        self._timers = [timer for timer in self._timers if timer.seconds_left > 0]
        return sorted((timer for timer in self._timers if timer.loop is loop), key=lambda timer: timer.when)
