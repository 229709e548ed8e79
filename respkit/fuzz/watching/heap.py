"""Finds each function of the process, and spares the collector the objects that outlive all trials."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType

_YOUNG_OBJECTS = 20_000
_set_aside: list[FunctionType] = []


def functions() -> list[FunctionType]:
    return _set_aside + [each for each in gc.get_objects() if type(each) is FunctionType]


def set_aside_more() -> None:
    _set_aside[:] = functions()
    gc.freeze()


@contextmanager
def set_aside() -> Iterator[None]:
    """Trials make much garbage. Each full collection would walk all that the project has imported."""
    set_aside_more()
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        _set_aside.clear()
