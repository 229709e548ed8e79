"""Cuts short a client's back-off and its pauses between polls, so that nothing really waits."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import anyio

from respkit.fuzz.watching.codebase import Codebase, Stack, stack_of, without_machinery
from respkit.fuzz.watching.reading import is_sdk
from respkit.session.trace import current_task

_SHORT = 0.02
# A loop that waits for a time of day must not spin for ever.
_MOST = 200


class Sleeps:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._failed: set[tuple[int, object]] = set()
        """The threads and tasks that have met a fault."""
        self._is_pending = False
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

    def note_answer(self, stack: Stack, *, is_fault: bool, is_pending: bool) -> None:
        self._is_pending = is_pending
        if is_fault:
            self._failed.add((threading.get_ident(), current_task()))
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
            if self._is_open and _SHORT < delay < 3600 and self._skipped < _MOST and self._is_idle(sys._getframe(1)):
                self._skipped += 1
                delay = 0
            return sleep(delay, *more, **keywords)

        return shortened

    def _is_idle(self, sleeper: FrameType) -> bool:
        """Whether it waits only for the server. Heartbeats and the like keep their pace."""
        if is_sdk(sleeper) or (threading.get_ident(), current_task()) in self._failed:
            return True
        is_sender = any(self._codebase.sends(frame.f_code) for frame, _ in stack_of(sleeper))
        return is_sender and (self._is_pending or bool(self._failed))
