"""Gives a WebSocket library one end of a socket pair. Its handshake errors, drops and limits stay its own."""

import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from respkit.adapters import active, children
from respkit.adapters.handshake import expect_handshake
from respkit.adapters.link import Host, Link
from respkit.adapters.relay import Route
from respkit.session import ReplayError, Session, Stalls
from respkit.session.scope import API
from respkit.session.trace import current_task
from respkit.traffic import Request
from respkit.wire import AwaitCancel, Break, Player, Recorder

_ends: WeakValueDictionary[int, ClientEnd] = WeakValueDictionary()


def _caller() -> tuple[int, object]:
    return threading.get_ident(), current_task()


class ClientEnd(socket.socket):
    """What is written to it goes straight to the link, so that the session sees who sent it.

    A loop that writes to the descriptor itself, as uvloop does, is heard by the link's thread.
    """

    def __init__(self, session: Session, route: Route) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(fileno=theirs.detach())
        self.session = session
        """That of the latest message. A connection may outlive the fixture that opened it."""
        self.link = Link(ours, _InProcess(self), route)
        self.last_sender: object = None
        self.readers = 0
        _ends[self.fileno()] = self
        self.link.thread.start()

    @classmethod
    def behind(cls, sock: Any) -> ClientEnd | None:
        """`sock` may be an event loop's wrapper."""
        descriptor = sock.fileno() if sock else -1
        end = _ends.get(descriptor)
        return end if end and end.fileno() == descriptor else None

    def expect_handshake(self, url: str, *, times_out: bool) -> None:
        parts = urlsplit(url)

        def open_link(target: str, headers: dict[str, str]) -> None:
            self.link.open(f"{parts.scheme}://{parts.netloc}{target}", headers)
            if times_out and self.link.answer.done() and not self.link.answer.result().status:
                # The client would give up in the end, so it need not wait.
                self.link.hang_up()

        expect_handshake(self.link, open_link)

    def send(self, data: Any, *flags: int) -> int:
        written = bytes(data)
        if written:
            self.link.take(written)
        return len(written)

    def sendall(self, data: Any, *flags: int) -> None:
        self.send(data)

    def sendmsg(self, buffers: Any, *more: Any) -> int:
        return self.send(b"".join(buffers))

    def setsockopt(self, level: int, *more: Any) -> None:
        if level != socket.IPPROTO_TCP:
            super().setsockopt(level, *more)

    @property
    def stalls(self) -> Stalls:
        return self.session.setup.stalls

    def would_wait_for_ever(self) -> bool:
        """Whether a read by the caller could only time out. Raises what the session has refused."""
        __tracebackhide__ = True
        link = self.link
        with link.lock:
            if link.failure:
                raise link.failure
            if not link.is_quiet:
                return False
            # A task that only reads may well wait for the answer to another's next request.
            is_idle = link.silence is None and self.stalls.is_watched and self.last_sender == _caller()
            return link.silence is Break.stall or is_idle

    @contextmanager
    def reading(self) -> Iterator[None]:
        self.link.player.counts_received = True
        self.readers += 1
        try:
            yield
        finally:
            self.readers -= 1


class _InProcess(Host):
    def __init__(self, end: ClientEnd) -> None:
        # The link's thread ends when the client's end is closed, which a reference from it would put off.
        self._end: ClientEnd = weakref.proxy(end)
        self._session = end.session

    def send(self, request: Request) -> Player | Recorder:
        interception = active.current()
        if interception is None:
            raise ReplayError("respkit opened this WebSocket within a marked test, and it is used outside one.")
        self._session = interception.session
        with suppress(ReferenceError):
            self._end.session, self._end.last_sender = self._session, _caller()
        children.refuse_if_forked(self._session)
        return self._session.send(request)

    def note_malformed(self, reason: str) -> None:
        self._session.note_failure(f"The client broke the WebSocket protocol. {reason}")

    def silence_limit(self, link: Link) -> float | None:
        return link.silence.seconds if isinstance(link.silence, AwaitCancel) else None

    def end_silence(self, link: Link) -> bool:
        """When recording, the client had left by now."""
        with suppress(ReferenceError):
            if not (self._end.readers and link.is_quiet):
                return False
        try:
            self._session.refuse_overrun()
        except ReplayError as error:
            link.failure = error
        return True


def client_end(url: str, route: Route) -> ClientEnd | None:
    """None if a WebSocket to this URL is no session's business. Raises ReplayError for one that is to be stopped."""
    __tracebackhide__ = True
    request = Request("GET", url)
    session = active.handling(request)
    if session is None:
        return None
    if request.opens_socket:
        return ClientEnd(session, route)
    # A live test needs nothing recorded.
    if session.scope.handles != API:
        session.send(request)
    return None
