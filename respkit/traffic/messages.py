"""A WebSocket's messages as requests and answers, so that all else need not know what carried them."""

from dataclasses import dataclass

from respkit.protocol import sse
from respkit.protocol.values import Json, as_dict, as_str, dumps, try_loads
from respkit.traffic.request import Request
from respkit.traffic.response import Response

CREATE = "response.create"
BINARY = b": binary\n"
"""A comment, which marks the frame of a binary message."""
TRANSPORT_FIELDS = ("stream", "stream_id", "generate", "previous_response_id")
"""These differ between two ways to ask the same thing."""
_RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")


@dataclass(frozen=True)
class Message:
    data: bytes
    is_binary: bool = False

    @property
    def event(self) -> Json:
        return as_dict(try_loads(self.data))


def request_of(handshake: Request, message: Message) -> Request:
    url, headers, connection, event = handshake.url, handshake.headers, handshake.connection, message.event
    if event.get("type") == CREATE:
        del event["type"]
        return Request("POST", url, headers, event, connection=connection)
    return Request("SEND", url, headers, event or None, b"" if event else message.data, connection)


def frame_of(message: Message, kind: str) -> bytes:
    """As a server-sent event. `kind` is the event's type."""
    name = b"event: %b\n" % kind.encode(errors="replace") if kind.isprintable() and kind else b""
    data = b"\ndata: ".join(message.data.splitlines())
    return (BINARY if message.is_binary else b"") + name + b"data: " + data + b"\n\n"


def messages_of(response: Response) -> list[Message]:
    """An HTTP error becomes an `error` event. Comments, `[DONE]` and half an event have no place on a socket."""
    if response.status > 299:
        return [Message(dumps(_error_event(response)))]
    blocks = sse.blocks(response.body)
    found = (Message(sse.fields(block)[1], block.startswith(BINARY)) for block in blocks)
    return [message for message in found if message.data not in (b"", b"[DONE]")]


def _error_event(response: Response) -> Json:
    body = as_dict(try_loads(response.body)) or {"error": {"message": f"HTTP {response.status}"}}
    headers = {name: response.headers[name] for name in _RETRY_HEADERS if name in response.headers}
    if headers and isinstance(body.get("error"), dict):
        body["error"] |= {"headers": headers}
    return {"type": "error", "status": response.status} | body


def as_http_error(response: Response) -> Response | None:
    """What HTTP would have said in place of an `error` event that has a status and is all of the answer."""
    events = sse.events(response.body) if len(response.frames) == 1 else []
    status = events[0].get("status") if events and events[0]["type"] == "error" else None
    if not isinstance(status, int) or not 400 <= status <= 599:
        return None
    return Response.of({key: value for key, value in events[0].items() if key not in ("type", "status")}, status)


def in_lane(message: Message, lane: str) -> Message:
    """A server echoes the request's `stream_id`."""
    event = message.event
    if not event or as_str(event.get("stream_id")) == lane:
        return message
    event.pop("stream_id", None)
    return Message(dumps(event | ({"stream_id": lane} if lane else {})), message.is_binary)


def message_type(request: Request) -> str:
    return CREATE if request.creates else as_str(request.fields.get("type")) or "message"


def method_of(request: Request) -> str:
    """As a person would name it."""
    return message_type(request) if request.on_socket and request.route else request.method
