"""Which session a request belongs to."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property

from respkit.session import Session
from respkit.sources import Miss, Reply
from respkit.traffic import Request


@dataclass(eq=False)
class Interception:
    session: Session
    online: bool = False
    by_context: bool = False
    """It takes its own thread's or task's requests even while a later one is open."""
    on_late: Callable[[Request], None] | None = None
    """If it is given, the threads that were started under this one stay offline when it is over."""
    thread: threading.Thread = field(default_factory=threading.current_thread)

    @cached_property
    def afterwards(self) -> Interception:
        session = Session(self.session.scope, self, self.session.setup)
        return replace(self, session=session, online=False)

    def answer(self, request: Request) -> Reply:
        if self.on_late:
            self.on_late(request)
        return Miss("a thread sent this request after its test had ended. Join the thread within the test.")


opened: list[Interception] = []
started_under: ContextVar[Interception | None] = ContextVar("respkit_started_under", default=None)
_forwarding: ContextVar[bool] = ContextVar("respkit_forwarding", default=False)
vetted: ContextVar[bool] = ContextVar("respkit_vetted", default=False)
"""An adapter has seen the request that this connection is for."""
has_timeout: ContextVar[bool] = ContextVar("respkit_has_timeout", default=True)
"""Of the request that is going through vcrpy, which does not say."""


def current() -> Interception | None:
    if _forwarding.get():
        return None
    own = started_under.get()
    if own and own.by_context and own in opened:
        return own
    if latest := opened[-1:]:
        return latest[0]
    if own and own.on_late and own.thread is not threading.current_thread():
        return own.afterwards
    return None


def forwarded_by() -> Session | None:
    return opened[-1].session if _forwarding.get() and opened else None


def handling(request: Request) -> Session | None:
    interception = current()
    return interception.session if interception and interception.session.handles(request) else None


@contextmanager
def setting(variable: ContextVar[bool], value: bool = True) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def forwarding() -> Iterator[None]:
    """A request on its way out is not caught again by a lower layer, such as aiohttp under httpx."""
    with setting(_forwarding):
        yield
