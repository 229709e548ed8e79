"""What people save by hand: a stream, a response body, the output of `curl -i`, or a browser's HAR."""

import re
from base64 import b64decode

import msgspec
from msgspec import Struct

from respkit.protocol import sse
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import as_dict, try_loads
from respkit.traffic import FRAMING, Exchange, Request, Response

_STATUS_LINE = re.compile(rb"HTTP/[\d.]+ (\d{3})")


def read_answer(data: bytes) -> list[Exchange] | None:
    """None if it is no answer of a server's."""
    status, headers = 200, dict[str, str]()
    has_head = False
    # A proxy, a redirect or `100 Continue` each add a head of their own.
    while found := _STATUS_LINE.match(data):
        head, _, data = data.partition(b"\n\n")
        lines = (line.partition(":") for line in head.decode("latin-1").splitlines()[1:])
        status, headers = int(found[1]), _joined([(name, value.strip()) for name, _, value in lines])
        has_head = True
    if sse.is_stream(data):
        # Editors strip the blank line that ends the last event.
        data = data.rstrip() + b"\n\n"
        is_answer = bool(sse.events(data))
    else:
        body = as_dict(try_loads(data))
        is_answer = body.get("object") in ("response", "response.compaction") or {"id", "output"} <= body.keys()
    if not is_answer and (not has_head or status < 300):
        return None
    return [Exchange(Request("POST", f"{OPENAI_URL}/responses"), Response.from_body(status, headers, data))]


class _Header(Struct):
    name: str
    value: str


class _Content(Struct):
    text: str = ""
    encoding: str = ""


class _Request(Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Header] = []
    post_data: _Content | None = None


class _Response(Struct):
    status: int
    content: _Content
    headers: list[_Header] = []


class _Entry(Struct):
    request: _Request
    response: _Response


class _Log(Struct):
    entries: list[_Entry]


class _Har(Struct):
    log: _Log


def read_har(data: bytes) -> list[Exchange] | None:
    if "entries" not in as_dict(as_dict(try_loads(data)).get("log")):
        return None
    exchanges = []
    for entry in msgspec.json.decode(data, type=_Har).log.entries:
        sent, got = entry.request, entry.response
        request = Request.from_wire(sent.method, sent.url, _headers(sent.headers), _body(sent.post_data))
        response = Response.from_body(max(got.status, 0), _headers(got.headers), _body(got.content))
        exchanges.append(Exchange(request, response))
    return exchanges


def _headers(headers: list[_Header]) -> dict[str, str]:
    return _joined([(header.name, header.value) for header in headers])


def _joined(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Both formats hold decoded bodies, so the headers that describe the wire no longer hold."""
    headers: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        if name not in FRAMING:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _body(content: _Content | None) -> bytes:
    if content is None:
        return b""
    return b64decode(content.text) if content.encoding == "base64" else content.text.encode()
