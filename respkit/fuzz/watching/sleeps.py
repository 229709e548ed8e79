"""Cuts short the back-off of a client that has met a fault, so that nothing really waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from respkit.fuzz.watching.codebase import Stack, without_machinery
from respkit.session.trace import current_task

_SHORT = 0.02
# A loop that waits for a time of day must not spin for ever.
_MOST = 200


class Sleeps:
    def __init__(self) -> None:
        self._senders: set[tuple[int, object]] = set()
        self._skipped = 0
        self._undo: list[tuple[dict[str, Any], str, object]] = []
        self._is_open = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._is_open = True
        try:
            yield
        finally:
            self._is_open = False
            while self._undo:
                namespace, name, sleep = self._undo.pop()
                namespace[name] = sleep

    def hurry(self, stack: Stack) -> None:
        """From now on, for the thread or task that is sending. Heartbeats and the like keep their pace."""
        self._senders.add((threading.get_ident(), current_task()))
        if self._undo or not self._is_open:
            return
        shortened = {id(sleep): self._shortened(sleep) for sleep in (time.sleep, asyncio.sleep, anyio.sleep)}
        # A module may have imported `sleep` by name.
        namespaces = [*map(vars, (time, asyncio, anyio)), *(frame.f_globals for frame, _ in without_machinery(stack))]
        for namespace in namespaces:
            if id(sleep := namespace.get("sleep")) in shortened:
                self._undo.append((namespace, "sleep", sleep))
                namespace["sleep"] = shortened[id(sleep)]

    def _shortened(self, sleep: Callable[..., Any]) -> Callable[..., Any]:
        def shortened(delay: float, *more: Any, **keywords: Any) -> Any:
            is_sender = (threading.get_ident(), current_task()) in self._senders
            if self._is_open and is_sender and _SHORT < delay < 3600 and self._skipped < _MOST:
                self._skipped += 1
                delay = 0
            return sleep(delay, *more, **keywords)

        return shortened
