"""Takes a WebSocket over from uvicorn, and gives it to a link."""

import asyncio
import socket
from dataclasses import dataclass
from typing import Any, cast

from respkit.adapters.handshake import expect_handshake
from respkit.adapters.link import Host, Link
from respkit.adapters.relay import Route
from respkit.protocol.errors import error_body
from respkit.server.desk import Desk
from respkit.session import ReplayError
from respkit.traffic import Request, Response
from respkit.traffic.request import with_transport
from respkit.wire import Break, Player, Recorder


def protocol_for(desk: Desk, limit: int) -> type[asyncio.Protocol]:
    class Upgrade(asyncio.Protocol):
        def __init__(self, **uvicorns: Any) -> None: ...

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self._transport = cast(asyncio.Transport, transport)

        def data_received(self, data: bytes) -> None:
            """uvicorn passes the handshake on, as it has read it."""
            held = self._transport.get_extra_info("socket")
            link = Link(socket.fromfd(held.fileno(), held.family, held.type), _Served(desk), Route(), limit)
            self._transport.abort()
            expect_handshake(link, lambda target, headers: _open(desk, link, target, headers))
            desk.links.add(link)
            link.thread.start()
            link.take(data)

    return Upgrade


def _open(desk: Desk, link: Link, target: str, headers: dict[str, str]) -> None:
    path, _, query = target.partition("?")
    url = with_transport(desk.url_for(path, query), socket=True)
    if refusal := desk.screen(headers):
        link.refuse(refusal)
    elif not Request("GET", url).opens_socket:
        link.refuse(Response.of(error_body("respkit takes a WebSocket only at /responses."), 404))
    elif headers.get("sec-websocket-version") != "13" or "sec-websocket-key" not in headers:
        link.refuse(Response.of(error_body("The handshake needs Sec-WebSocket-Key, and version 13."), 400))
    else:
        link.open(url, headers)


@dataclass(frozen=True)
class _Served(Host):
    desk: Desk

    def send(self, request: Request) -> Player | Recorder:
        return self.desk.send(request)

    def refusal(self, error: ReplayError) -> Response:
        return self.desk.refusal(error, 400)

    def note_malformed(self, reason: str) -> None:
        self.desk.observe(Request("GET", "/responses"), ValueError(reason))

    def note_recorded(self, recorder: Recorder) -> None:
        self.desk.note_recorded(recorder)

    def silence_limit(self, link: Link) -> float | None:
        return self.desk.stall_limit if link.silence is Break.stall else None

    def end_silence(self, link: Link) -> bool:
        self.desk.on_silence()
        return True
