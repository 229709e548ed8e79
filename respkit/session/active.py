"""Which session a request belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from respkit.session.engine import Session

sessions: list[Session] = []
own: ContextVar[Session | None] = ContextVar("respkit_session", default=None)
has_timeout: ContextVar[bool] = ContextVar("respkit_has_timeout", default=True)
"""Of the request that is going through vcrpy, which does not say."""
_passing: ContextVar[bool] = ContextVar("respkit_passing", default=False)


def current() -> Session | None:
    """The one that this thread or task opened, else the last that any did."""
    if _passing.get():
        return None
    session = own.get()
    return session if session in sessions else next(reversed(sessions), None)


@contextmanager
def passing() -> Iterator[None]:
    """A request on its way out is not caught again by a lower layer, such as aiohttp under httpx."""
    token = _passing.set(True)
    try:
        yield
    finally:
        _passing.reset(token)
