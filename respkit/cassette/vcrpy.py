"""vcrpy's cassettes, and cassetter's YAML, which is close to them."""

import io
from dataclasses import replace
from http.client import responses as reasons
from typing import Any

import msgspec
import yaml
from msgspec import UNSET, Struct

from respkit.protocol.values import MAX_DEPTH, TOO_DEEP, Json, dumps
from respkit.traffic import FRAMING, Exchange, Request, Response
from respkit.traffic.bodies import MAX_BYTES, TOO_LARGE, decompress
from respkit.traffic.request import with_transport


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads the Python tags that vcrpy's versions have written, as the plain values that they hold."""


def _held_value(loader: _Loader, node: yaml.Node) -> Any:
    """An object is written as its arguments, or as a mapping with its `args` or its `state`."""
    if isinstance(node, yaml.ScalarNode):
        return loader.construct_scalar(node)
    if isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)[0]
    fields = loader.construct_mapping(node, deep=True)
    return (fields.get("args") or fields.get("state") or [b""])[0]


_TAG = "tag:yaml.org,2002:python/"
for _name in ("str", "unicode", "object/new:_io.BytesIO"):
    _Loader.add_constructor(_TAG + _name, _held_value)
for _module in ("multidict", "multidict._multidict", "multidict._multidict_py"):
    for _how in ("new", "apply"):
        _Loader.add_constructor(f"{_TAG}object/{_how}:{_module}.istr", _held_value)
_Loader.add_constructor(_TAG + "tuple", lambda loader, node: loader.construct_sequence(node, deep=True))
_Loader.add_constructor(_TAG + "object/apply:builtins.iter", lambda loader, node: iter(_held_value(loader, node)))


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
        loaded = yaml.load(data, _Loader)
    except yaml.YAMLError as error:
        # The error's own text can quote a line with a secret in it.
        position = getattr(error, "problem_mark", None)
        where = f" at line {position.line + 1}" if position else ""
        raise ValueError(f"{getattr(error, 'problem', None) or 'it is not YAML in UTF-8'}{where}") from None
    except AttributeError, LookupError, TypeError, OverflowError:
        # PyYAML's constructors leak these for a value that does not fit its tag.
        raise ValueError("a YAML value does not fit its tag") from None
    exchanges = []
    room = MAX_BYTES
    for interaction in msgspec.convert(loaded, _File).interactions:
        sent = interaction.request
        request = Request.from_wire(sent.method.upper(), sent.uri, _decoded_headers(sent), _body(sent, room))
        response = _response(interaction.response, room)
        room -= sum(map(len, response.frames))
        exchanges.append(Exchange(request, response))
    return exchanges


def read_exchange(request: tuple[str, str, dict[str, str], bytes], response: Json) -> Exchange:
    """From a request's method, URL, headers and body, and a response as a recorder holds it. Raises ValueError."""
    fields = {name: response[name] for name in _Response.__struct_fields__ if name in response}
    fields["headers"] = read_headers(response.get("headers"))
    return Exchange(Request.from_wire(*request), _response(msgspec.convert(fields, _Response), MAX_BYTES))


def _check_limits(data: bytes) -> None:
    """The loader recurses in C, and aliases can multiply a value without end."""
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int]] = []
    size = deepest = 0
    for event in yaml.parse(data, Loader=_Loader):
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
    return Response.from_body(status, _decoded_headers(stored), _body(stored, room))


def _decoded_headers(message: _Message) -> dict[str, str]:
    return {name: value for name, value in read_headers(message.headers).items() if name not in FRAMING}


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
        return decompress(body, read_headers(message.headers).get("content-encoding", ""), room)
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


def write_response(response: Response, body: bytes | str) -> Json:
    return {
        "status": {"code": response.status, "message": reasons.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": body},
    }


def _over_http(request: Request) -> Request:
    return replace(request, json=request.fields | {"stream": True}) if request.on_socket else request


def encode(exchanges: list[Exchange]) -> bytes:
    def readable(body: bytes) -> bytes | str:
        text = body.decode(errors="replace")
        return text if text.encode() == body else body

    interactions = [
        {
            "request": {
                "method": exchange.request.method,
                "uri": with_transport(exchange.request.url, socket=False),
                "headers": {name: [value] for name, value in exchange.request.headers.items()},
                "body": readable(_over_http(exchange.request).body) or None,
            },
            "response": write_response(exchange.response, readable(exchange.response.body)),
        }
        # vcrpy has no way to hold a request that got no answer, or what only a WebSocket can carry.
        for exchange in exchanges
        if exchange.response.status and (exchange.request.creates or not exchange.request.on_socket)
    ]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump({"version": 1, "interactions": interactions}, Dumper=dumper).encode()
