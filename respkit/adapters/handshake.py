"""A WebSocket's handshake as bytes, for a client that writes it to the socket itself."""

from collections.abc import Callable
from http.client import responses as reasons

import h11
from wsproto.utilities import generate_accept_token

from respkit.adapters.link import Link
from respkit.protocol.errors import error_body
from respkit.traffic import FRAMING, Response

_OURS = (*FRAMING, "connection", "upgrade", "sec-websocket-accept", "sec-websocket-extensions")


def expect_handshake(link: Link, open_link: Callable[[str, dict[str, str]], None]) -> None:
    """`open_link` is given the request's target and headers."""
    http = h11.Connection(h11.SERVER)

    def take(data: bytes) -> None:
        http.receive_data(data)
        try:
            request = http.next_event()
        except h11.RemoteProtocolError as error:
            link.answer.add_done_callback(lambda done: link.write(_head(done.result(), {})))
            link.refuse(Response.of(error_body(f"The handshake is malformed: {error}"), 400))
            return
        if isinstance(request, h11.Request):
            headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
            link.answer.add_done_callback(lambda done: link.write(_head(done.result(), headers)))
            link.on_bytes = link.take_frames
            open_link(request.target.decode(), headers)

    link.on_bytes = take


def answer_headers(response: Response, asked: dict[str, str]) -> dict[str, str]:
    headers = {name: value for name, value in response.headers.items() if name not in _OURS}
    if response.status != 101:
        return headers | {"content-length": str(len(response.body)), "connection": "close"}
    token = generate_accept_token(asked.get("sec-websocket-key", "").encode()).decode()
    headers.pop("content-type", None)
    return headers | {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-accept": token}


def _head(response: Response, asked: dict[str, str]) -> bytes:
    if not response.status:
        return b""
    lines = [f"HTTP/1.1 {response.status} {reasons.get(response.status, 'Unknown')}"]
    lines += [f"{name}: {value}" for name, value in answer_headers(response, asked).items()]
    head = "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    return head if response.status == 101 else head + response.body
