"""Listens to the interpreter for a while, in every thread."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

# The first two are reserved for no kind of tool. Debuggers and coverage have the lowest.
_TOOL_IDS = (3, 4, 5, 2, 1, 0)


@contextmanager
def monitoring(
    callbacks: Mapping[int, Callable[..., None]], only: Collection[CodeType] | None = None
) -> Iterator[None]:
    """`callbacks` goes by the events of `sys.monitoring`. Each is called from the frame that its event is about."""
    tool = next((each for each in _TOOL_IDS if sys.monitoring.get_tool(each) is None), None)
    if tool is None:
        raise RuntimeError("The fuzzer cannot watch the test, since other tools hold each id of `sys.monitoring`.")
    sys.monitoring.use_tool_id(tool, "respkit")
    try:
        for event, callback in callbacks.items():
            sys.monitoring.register_callback(tool, event, callback)
        if only is None:
            sys.monitoring.set_events(tool, sum(callbacks))
        for code in only or ():
            sys.monitoring.set_local_events(tool, code, sum(callbacks))
        yield
    finally:
        sys.monitoring.free_tool_id(tool)


@contextmanager
def profiling(profile: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    here, elsewhere = sys.getprofile(), threading.getprofile()
    threading.setprofile_all_threads(profile)
    try:
        yield
    finally:
        threading.setprofile_all_threads(elsewhere)
        sys.setprofile(here)
