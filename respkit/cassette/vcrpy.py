"""vcrpy's cassettes, and cassetter's YAML, which is close to them."""

import io
import zlib
from http.client import responses as reasons
from typing import Any

import brotli
import msgspec
import yaml
from msgspec import UNSET, Struct
from vcr.serializers import yamlserializer

from respkit.cassette.files import MAX_BYTES, TOO_LARGE
from respkit.protocol.values import MAX_DEPTH, TOO_DEEP, Json, dumps
from respkit.traffic import FRAMING, Exchange, Request, Response


class _Message(Struct, kw_only=True):
    headers: dict[str, Any] | None = None
    body: Any = None
    parsed_body: Any = UNSET
    content: Any = None


class _Request(_Message):
    method: str
    uri: str


class _Status(Struct):
    code: int


class _Response(_Message):
    status: _Status | int | None = None
    status_code: int | None = None


class _Interaction(Struct):
    request: _Request
    response: _Response


class _File(Struct):
    interactions: list[_Interaction]


def decode(data: bytes) -> list[Exchange]:
    try:
        _check_limits(data)
        loaded = yamlserializer.deserialize(data)
    except yaml.YAMLError as error:
        # The error's own text can quote a line with a secret in it.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"{getattr(error, 'problem', None) or 'it is not YAML in UTF-8'}{place}") from None
    except (AttributeError, LookupError, TypeError, OverflowError):
        # PyYAML's constructors leak these for a value that does not fit its tag.
        raise ValueError("a YAML value does not fit its tag") from None
    exchanges = []
    room = MAX_BYTES
    for interaction in msgspec.convert(loaded, _File).interactions:
        sent = interaction.request
        request = Request.from_wire(sent.method.upper(), sent.uri, read_headers(sent.headers), _body(sent, room))
        response = _response(interaction.response, room)
        room -= sum(map(len, response.frames))
        exchanges.append(Exchange(request, response))
    return exchanges


def _check_limits(data: bytes) -> None:
    """The loader recurses in C, and aliases can multiply a value without end."""
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int]] = []
    size = deepest = 0
    for event in yaml.parse(data, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 32
            anchors[event.anchor] = len(event.value) + 32, 0
        elif isinstance(event, yaml.AliasEvent):
            more, depth = anchors.get(event.anchor, (0, 0))
            size += more
            deepest = max(deepest, len(opened) + depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            anchors[event.anchor] = 0, MAX_DEPTH
            size += 32
            deepest = max(deepest, len(opened))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = size - start, 1
        if deepest > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if size > MAX_BYTES:
            raise ValueError(f"its expanded content {TOO_LARGE}")


def read_headers(headers: Any) -> dict[str, str]:
    return {
        str(name).lower(): ", ".join(map(_text, value if isinstance(value, list | tuple) else [value]))
        for name, value in (headers or {}).items()
    }


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _response(stored: _Response, room: int) -> Response:
    status = stored.status.code if isinstance(stored.status, _Status) else stored.status or stored.status_code
    if status is None or not 100 <= status <= 599:
        raise ValueError("a response has no HTTP status")
    headers = {name: value for name, value in read_headers(stored.headers).items() if name not in FRAMING}
    return Response.from_body(status, headers, _body(stored, room))


def _body(message: _Message, room: int) -> bytes:
    body = message.content if message.body is None else message.body
    if message.parsed_body is not UNSET:
        return _json(message.parsed_body)
    if isinstance(body, dict) and body.get("type") in ("json", "text", "binary", "none"):
        kind, body = body["type"], body.get("content")
        if kind == "json":
            return _json(body)
        if kind == "binary" and isinstance(body, str):
            body = bytes.fromhex(body)
    elif isinstance(body, dict) and set(body) <= {"string", "encoding"}:
        body = body.get("string")
    if isinstance(body, bytes):
        return _decompress(body, read_headers(message.headers).get("content-encoding", ""), room)
    return read_body(body)


def read_body(body: Any) -> bytes:
    """A body in any of the forms in which vcrpy holds one."""
    if isinstance(body, io.BytesIO):
        return body.getvalue()
    if isinstance(body, dict | list):
        return _json(body)
    if hasattr(body, "__next__"):
        return b"".join(map(read_body, body))
    return body if isinstance(body, bytes) else b"" if body is None else str(body).encode()


def _json(value: Any) -> bytes:
    try:
        return dumps(value)
    except TypeError as error:
        raise ValueError(f"a body is not JSON: {error}") from None


def _decompress(body: bytes, encoding: str, room: int) -> bytes:
    if not body or encoding in ("", "identity"):
        return body
    try:
        if encoding == "br":
            body = brotli.Decompressor().process(body, output_buffer_limit=max(room, 0) + 1)
        elif encoding in ("gzip", "deflate"):
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, max(room, 0) + 1)
        else:
            raise ValueError(f"a body has the unsupported encoding {encoding!r}")
    except (brotli.error, zlib.error):
        raise ValueError(f"a {encoding} body is damaged") from None
    if len(body) > room:
        raise ValueError(f"its decompressed content {TOO_LARGE}")
    return body


def write_response(response: Response, body: bytes | str) -> Json:
    return {
        "status": {"code": response.status, "message": reasons.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": body},
    }


def encode(exchanges: list[Exchange]) -> bytes:
    def readable(body: bytes) -> bytes | str:
        text = body.decode(errors="replace")
        return text if text.encode() == body else body

    interactions = [
        {
            "request": {
                "method": exchange.request.method,
                "uri": exchange.request.url,
                "headers": {name: [value] for name, value in exchange.request.headers.items()},
                "body": readable(exchange.request.body) or None,
            },
            "response": write_response(exchange.response, readable(exchange.response.body)),
        }
        # vcrpy has no way to hold a request that got no answer.
        for exchange in exchanges
        if exchange.response.status
    ]
    text: str = yamlserializer.serialize({"version": 1, "interactions": interactions})
    return text.encode()
