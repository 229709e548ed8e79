"""The probe's requests over a WebSocket. They go through our own link, which records them as it relays."""

import socket
from concurrent import futures
from contextlib import suppress
from threading import Event

from wsproto import ConnectionType

from respkit.adapters.link import Host, Link
from respkit.adapters.relay import Route
from respkit.protocol.values import Json, dumps
from respkit.traffic import Exchange, Request
from respkit.traffic.framing import Framing
from respkit.traffic.messages import CREATE, Message
from respkit.wire import Recorder


class ProbeSocket(Host):
    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self._timeout, self._answered = timeout, Event()
        self._recorders: list[Recorder] = []
        self._framing = Framing(ConnectionType.CLIENT)
        ours, self._unread = socket.socketpair()
        self._link = Link(ours, self, Route())
        self._link.thread.start()
        self._link.open(url, headers)

    @property
    def status(self) -> int:
        """Of the answer to the handshake. 0 if none came."""
        with suppress(futures.TimeoutError):
            return self._link.answer.result(self._timeout).status
        return 0

    def ask(self, body: Json) -> Exchange | None:
        """None if the connection has closed."""
        self._answered.clear()
        asked = len(self._recorders)
        self._framing.send(Message(dumps({"type": CREATE} | body)))
        self._link.take(self._framing.take_outgoing())
        if len(self._recorders) == asked:
            return None
        recorder = self._recorders[-1]
        heard = recorder.last_heard
        while not self._answered.wait(self._timeout) and heard != recorder.last_heard:
            heard = recorder.last_heard
        return recorder.exchange

    def close(self) -> list[Exchange]:
        self._link.take(b"")
        self._unread.close()
        return [recorder.exchange for recorder in self._recorders]

    def send(self, request: Request) -> Recorder:
        self._recorders.append(Recorder(request))
        return self._recorders[-1]

    def note_recorded(self, recorder: Recorder) -> None:
        self._answered.set()
