"""Tells who reads the objects that the openai SDK makes of an answer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any
from unittest import mock

from respkit.fuzz.watching.codebase import is_machinery, module_of

_COPYING = ("model_dump", "model_dump_json", "to_dict", "to_json", "dict", "json")
ITERATING = ("__iter__", "__aiter__", "__next__", "__anext__")


@dataclass(frozen=True)
class Read:
    reader: FrameType
    is_of_whole: bool
    """Of a response or an event, and not of an item in one."""
    is_copy: bool = False
    """The whole is made into plain data, whose readers cannot be seen."""


def is_sdk(frame: FrameType) -> bool:
    return module_of(frame).startswith("openai.")


def is_of_a_stream(frame: FrameType) -> bool:
    return module_of(frame).startswith(("openai._streaming", "openai.lib"))


def caller_of_sdk(frame: FrameType) -> FrameType:
    """The nearest frame, from this one outwards, that is neither the SDK's nor that of what the SDK is built on."""
    while frame.f_back and _works_for_sdk(module_of(frame), frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _works_for_sdk(module: str, file: str) -> bool:
    return module.startswith(("openai.", "pydantic.")) or is_machinery(module, file)


@contextmanager
def watching_reads(on_read: Callable[[Read], None]) -> Iterator[None]:
    def read(model: object, name: str) -> Any:
        kind = type(model)
        if not name.startswith("__") and ".responses" in kind.__module__:
            is_whole = kind.__name__.partition("[")[0].endswith(("Response", "Event"))
            on_read(Read(caller_of_sdk(sys._getframe(1)), is_whole))
            if is_whole and name in _COPYING:
                return partial(copy, object.__getattribute__(model, name))
        return object.__getattribute__(model, name)

    def copy(method: Callable[..., object], *args: Any, **kwargs: Any) -> object:
        # A copy of some fields hides no more than a copy of an item does.
        if kwargs.get("include") is None:
            on_read(Read(caller_of_sdk(sys._getframe(1)), is_of_whole=True, is_copy=True))
        return method(*args, **kwargs)

    with mock.patch.object(sys.modules["openai"].BaseModel, "__getattribute__", read):
        yield
