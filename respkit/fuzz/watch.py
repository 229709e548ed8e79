"""Counts the runs of tool functions, wherever a framework keeps its references to them."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any


def codes_of(tools: Iterable[Callable[..., Any]]) -> set[CodeType]:
    codes = set()
    for tool in tools:
        code = getattr(inspect.unwrap(tool), "__code__", None)
        if code is None:
            raise ValueError(f"`watch` takes plain functions, not {tool!r}. Pass the function that the tool wraps.")
        codes.add(code)
    return codes


@contextmanager
def watching(codes: set[CodeType], runs: list[str]) -> Iterator[None]:
    if not codes:
        yield
        return
    # A coroutine's frame is entered again after each await.
    seen: set[FrameType] = set()

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code in codes and frame not in seen:
            seen.add(frame)
            runs.append(frame.f_code.co_name)

    before = sys.getprofile(), threading.getprofile()
    sys.setprofile(profile)
    threading.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(before[0])
        threading.setprofile(before[1])
