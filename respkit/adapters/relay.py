"""The connection to the real server, for a WebSocket that is being recorded."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Protocol

from wsproto import ConnectionType

from respkit.adapters import active
from respkit.traffic import Close, Request, Response
from respkit.traffic.framing import Framing, Malformed, upgrade_headers
from respkit.traffic.messages import Message
from respkit.traffic.request import with_transport
from respkit.traffic.response import DROPPED
from respkit.wire import Recorder
from respkit.wire.socket_recorder import SocketRecorder

# We offer no compression, and the key is ours.
_NOT_PASSED_ON = ("host", "content-length", "accept-encoding", "sec-websocket-extensions")
_CONNECT_TIMEOUT = 30


@dataclass(frozen=True)
class Route:
    """How the client would have reached the server. Without these, the environment decides."""

    tls: ssl.SSLContext | None = None
    proxy: str | None = None


class Downstream(Protocol):
    lock: threading.RLock

    def upgraded(self, response: Response) -> None: ...

    def pass_on(self, what: Message | Close) -> None: ...


class Relay:
    def __init__(
        self,
        handshake: Request,
        recorder: Recorder | None,
        route: Route,
        client: Downstream,
        on_recorded: Callable[[Recorder], None],
    ) -> None:
        """`recorder` is None if the handshake is not to be recorded."""
        self._handshake, self._route, self._client, self._on_recorded = handshake, route, client, on_recorded
        self._opening = recorder or Recorder(handshake)
        self._unfinished: list[Recorder] = []
        self._recorder = SocketRecorder()
        self._recorder.sent(handshake, self._opening)
        self._framing = Framing(ConnectionType.CLIENT)
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._has_ended = False
        threading.Thread(target=self._run, name="respkit-relay", daemon=True).start()

    def forward(self, request: Request, message: Message, recorder: Recorder) -> None:
        self._recorder.sent(request, recorder)
        self._unfinished.append(recorder)
        self._send(message)

    def leave(self) -> None:
        self._send(Close(1000))
        self._end(None)

    def _send(self, what: Message | Close) -> None:
        self._framing.send(what)
        self._outgoing.put(self._framing.take_outgoing())

    def _end(self, close: Close | None) -> None:
        if not self._has_ended:
            self._has_ended = True
            self._recorder.end(close)
            self._report()
            self._outgoing.put(None)

    def _report(self) -> None:
        for recorder in [each for each in self._unfinished if each.complete]:
            self._unfinished.remove(recorder)
            self._on_recorded(recorder)

    def _run(self) -> None:
        import httpx

        url = with_transport(self._handshake.url, socket=False)
        headers = {name: value for name, value in self._handshake.headers.items() if name not in _NOT_PASSED_ON}
        timeout = httpx.Timeout(None, connect=_CONNECT_TIMEOUT)
        try:
            with (
                active.forwarding(),
                self._opening.watching(),
                httpx.Client(verify=self._route.tls or True, proxy=self._route.proxy, timeout=timeout) as http,
                http.stream("GET", url, headers=headers | upgrade_headers()) as real,
            ):
                self._opening.head(real.status_code, dict(real.headers.items()))
                if real.status_code == 101:
                    self._client.upgraded(self._opening.exchange.response)
                    self._talk(real.extensions["network_stream"])
                    return
                list(self._opening.tee(real.iter_bytes()))
        except httpx.HTTPError:
            pass
        with self._client.lock:
            self._end(DROPPED)
        self._client.upgraded(self._opening.exchange.response)

    def _talk(self, stream: Any) -> None:
        import httpcore

        def write() -> None:
            with suppress(httpcore.NetworkError):
                for data in iter(self._outgoing.get, None):
                    stream.write(data)
            with suppress(OSError):
                # That ends a read which is waiting.
                socket.socket.shutdown(stream.get_extra_info("socket"), socket.SHUT_RDWR)

        writer = threading.Thread(target=write, name="respkit-relay", daemon=True)
        writer.start()
        while not self._has_ended:
            try:
                data = stream.read(2**16)
            except httpcore.NetworkError:
                data = b""
            with self._client.lock:
                self._take(data)
        writer.join()

    def _take(self, data: bytes) -> None:
        events = [] if self._has_ended else self._framing.feed(data)
        self._outgoing.put(self._framing.take_outgoing())
        for each in events:
            if isinstance(each, Message):
                self._recorder.received(each)
                self._report()
                self._client.pass_on(each)
            else:
                close = DROPPED if isinstance(each, Malformed) else each
                self._end(close)
                self._client.pass_on(close)
