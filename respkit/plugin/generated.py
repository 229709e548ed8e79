"""In a Hypothesis test, each example has a session of its own and is judged by itself."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from respkit.modes import Live, Mode, Record, Replay
from respkit.plugin.attempt import note_mode
from respkit.plugin.opening import Opener
from respkit.report import TestResult


@contextmanager
def each_example(item: pytest.Item, mode: Mode, opener: Opener, result: TestResult) -> Iterator[None]:
    handle = item.obj.hypothesis  # type: ignore[attr-defined]
    test = handle.inner_test
    set_up = [step.exchange.request for step in mode.session.trace]
    script = mode.script.answers

    def fresh() -> Mode | None:
        """None where the test's own session serves: it is live, or the first example is still to be recorded."""
        if isinstance(mode, Record) and len(mode.session.trace) == len(set_up) and mode.script.answers is None:
            return None
        if not isinstance(mode, Record | Replay):
            return Live(mode.settings) if isinstance(mode, Live) else None
        recorded = mode.cassette() if isinstance(mode, Record) and mode.forwarded else mode.recorded
        again = Replay(mode.files, mode.settings, recorded if recorded.exchanges else None)
        again.script.answers = script
        for request in set_up:
            again.session.send(request)
        return again

    @contextmanager
    def example() -> Iterator[None]:
        own = fresh()
        if own is None:
            yield
            mode.verify(whole=False)
            return
        with opener.intercepting(own):
            yield
        note_mode(result, own)
        own.verify(whole=False)

    async def run_async(*args: Any, **kwargs: Any) -> None:
        with example():
            await test(*args, **kwargs)

    handle.inner_test = functools.wraps(test)(run_async) if inspect.iscoroutinefunction(test) else example()(test)
    try:
        yield
    finally:
        handle.inner_test = test
