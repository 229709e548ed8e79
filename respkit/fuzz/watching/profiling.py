"""Sets a profile function for a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType
from typing import Any
from unittest import mock

Profile = Callable[[FrameType, str, Any], None]


@contextmanager
def profiling(profile: Profile) -> Iterator[None]:
    earlier = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(earlier)


@contextmanager
def profiling_all_threads(profile: Profile) -> Iterator[None]:
    """This one, those that start, and a pool's while they work for us."""
    submit = ThreadPoolExecutor.submit

    def submit_profiled(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, profiling(profile)(partial(work, *args, **kwargs)))

    with profiling(profile), mock.patch.object(ThreadPoolExecutor, "submit", submit_profiled), ExitStack() as stack:
        stack.callback(threading.setprofile, threading.getprofile())
        threading.setprofile(profile)
        yield
