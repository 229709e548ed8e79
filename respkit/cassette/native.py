"""Our own cassette format. docs/cassettes.md describes it."""

import datetime
import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from respkit.cassette.repeats import Packer, Unpacker
from respkit.protocol.values import Json, as_dict, as_str, dumps, is_json, loads
from respkit.traffic import Close, Concurrency, Ending, Exchange, Request, Response
from respkit.traffic.sameness import order_properties, property_orders

VERSION = 2
_NEWLINE = ord("\n")
_EXCHANGES = b'\n "exchanges": '
_VERSION_FIRST = re.compile(rb'\s*\{\s*"respkit"')
_TYPE_FIRST = re.compile(rb'\{"type":"([\w.]+)"')

_Headers = dict[Annotated[str, Meta(pattern=r"^[a-z0-9_-]+\Z")], Annotated[str, Meta(pattern=r"^[ -~]*\Z")]]


class NewerFormat(Exception):
    pass


class Contents(Struct):
    exchanges: list[Exchange]
    scripted: bool
    recorded_at: str
    knows_senders: bool
    days: Sequence[str]
    has_seal: bool = False


class Version(Struct):
    respkit: int | None = None


class _Request(Struct, forbid_unknown_fields=True):
    method: str
    url: str
    connection: int = 0
    headers: _Headers = {}
    repeats: list[str] = []
    properties: list[list[str]] = []
    json: Raw = Raw()
    text: str = ""
    base64: bytes = b""


class _Response(Struct, forbid_unknown_fields=True):
    status: Annotated[int, Meta(ge=0, le=599)]
    headers: _Headers = {}
    ending: Ending = "closed"
    times: list[Annotated[int, Meta(ge=0, le=10**8)]] = []
    cuts: list[int] | None = None
    gaps: list[Annotated[int, Meta(ge=0)]] = []
    close: Close | None = None
    events: list[Raw] = []
    json: Raw = Raw()
    text: str = ""
    base64: bytes = b""


class _Exchange(Struct):
    request: _Request
    response: _Response
    teardown: bool = False
    concurrency: Concurrency | None = None


class _File(Struct):
    respkit: int
    exchanges: list[_Exchange]
    scripted: bool = False
    recorded_at: str = ""
    knows_senders: bool = False
    days: list[datetime.date] = []
    seal: Any = None


class _Named(Struct, gc=False):
    type: str


_decode_file = msgspec.json.Decoder(_File).decode
_decode_name = msgspec.json.Decoder(_Named).decode


def decode(data: bytes) -> Contents | None:
    """None for JSON that does not claim to be ours."""
    try:
        file = _decode_file(data)
    except msgspec.ValidationError:
        version = msgspec.json.decode(data, type=Version).respkit
        if version is None:
            return None
        _check_version(version)
        raise
    _check_version(file.respkit)
    # A formatter that sorts keys moves this one from the front.
    reordered = not _VERSION_FIRST.match(data)
    unpacker = Unpacker()
    exchanges = []
    for stored in file.exchanges:
        sent, got = stored.request, stored.response
        packed = loads(bytes(sent.json)) if sent.json else None
        if reordered:
            order_properties(packed, sent.properties)
        body = unpacker.unpack(packed, sent.repeats)
        request = Request(sent.method, sent.url, sent.headers, body, sent.base64 or sent.text.encode(), sent.connection)
        if got.events:
            response = Response(got.status, got.headers, _frames(got.events))
        else:
            response = Response.from_body(got.status, got.headers, bytes(got.json) + (got.base64 or got.text.encode()))
        response.ending, response.times, response.cuts = got.ending, got.times, got.cuts
        response.gaps, response.close = got.gaps, got.close
        exchanges.append(Exchange(request, response, stored.teardown, concurrency=stored.concurrency))
    days = list(map(str, file.days))
    return Contents(exchanges, file.scripted, file.recorded_at, file.knows_senders, days, bool(file.seal))


def _check_version(version: int) -> None:
    if version > VERSION:
        raise NewerFormat(f"it is in format {version}, and this respkit reads up to format {VERSION}")
    if version < 1:
        raise ValueError(f"there is no format {version}")


def _frames(events: list[Raw]) -> list[bytes]:
    frames = []
    low = high = b""
    around = b"", b""
    for raw in events:
        event = b"" + raw
        # Reading the type is slow, and it is mostly the last event's. The range is a fast `startswith`.
        if not low < event < high or _NEWLINE in event:
            if event.startswith(b'"'):
                frames.append(loads(event).encode())
                continue
            if _NEWLINE in event:
                # A formatter has spread the event over several lines.
                event = msgspec.json.format(event, indent=-1)
            name = found[1] if (found := _TYPE_FIRST.match(event)) else _decode_name(event).type.encode()
            around, low = (b"event: %b\ndata: " % name, b"\n\n"), b'{"type":"%b"' % name
            high = low + b"\xff"
        frames.append(event.join(around))
    return frames


def encode(contents: Contents) -> bytes:
    exchanges, scripted, recorded_at, days = contents.exchanges, contents.scripted, contents.recorded_at, contents.days
    head: Json = {"respkit": VERSION, "scripted": scripted, "recorded_at": recorded_at}
    head["knows_senders"] = contents.knows_senders
    head["days"] = sorted(days) if any(not recorded_at.startswith(day) for day in days) else []
    head["hosts"] = [] if scripted else sorted({e.request.host for e in exchanges})
    head["models"] = sorted({as_str(e.request.fields.get("model")) for e in exchanges} - {""})
    packer = Packer()
    connections = {0: 0}
    entries = []
    for number, exchange in enumerate(exchanges, 1):
        connection = connections.setdefault(exchange.request.connection, len(connections))
        entry = {
            "request": _request(exchange.request, number, connection, packer),
            "response": _response(exchange.response),
        }
        entries.append(_object(_present(teardown=exchange.teardown, concurrency=exchange.concurrency) | entry, 2))
    fields = {key: dumps(value) for key, value in head.items() if value}
    return _object(fields | {"exchanges": _lines(b"[]", entries, 1)}, 0) + b"\n"


def seal(data: bytes, snapshot: bytes) -> bytes:
    """Note in a cassette that this snapshot was made from just these exchanges."""
    end = data.find(_EXCHANGES)
    return data if end < 0 else data[:end] + _seal_line(data, end, snapshot) + data[end:]


def is_sealed(data: bytes, snapshot: bytes) -> bool:
    end = data.find(_EXCHANGES)
    return end >= 0 and data.endswith(_seal_line(data, end, snapshot), 0, end)


def _seal_line(data: bytes, end_of_head: int, snapshot: bytes) -> bytes:
    digest = hashlib.sha256(memoryview(data)[end_of_head + len(_EXCHANGES) :])
    digest.update(snapshot)
    return b'\n "seal": "%b",' % digest.hexdigest()[:16].encode()


def _request(request: Request, number: int, connection: int, packer: Packer) -> bytes:
    body, repeats = packer.pack(number, request.json)
    fields = {"method": dumps(request.method), "url": dumps(request.url)}
    fields |= _present(
        connection=connection, headers=request.headers, repeats=repeats, properties=property_orders(body)
    )
    if body is not None:
        fields["json"] = msgspec.json.format(dumps(body), indent=1).replace(b"\n", b"\n    ")
    return _object(fields | _opaque(request.content), 3)


def _response(response: Response) -> bytes:
    fields = {"status": dumps(response.status)}
    fields |= _present(headers=response.headers, ending=response.ending, times=response.times)
    fields |= _present(gaps=response.gaps, close=response.close)
    if response.cuts is not None:
        fields["cuts"] = dumps(response.cuts)
    body = response.body
    value = body.rstrip()
    if response.streamed and _is_text(body):
        fields["events"] = _lines(b"[]", [_event(frame) for frame in response.frames], 4)
    elif value.startswith(b"{") and b"\r" not in value and is_json(value):
        fields |= {"json": value} | _opaque(body[len(value) :])
    else:
        fields |= _opaque(body)
    return _object(fields, 3)


def _event(frame: bytes) -> bytes:
    """The server's own JSON if the frame can be rebuilt from it, else the frame as a string."""
    data = frame.partition(b"\ndata: ")[2].strip()
    named = is_json(data) and isinstance(as_dict(loads(data)).get("type"), str)
    return data if named and b"\r" not in data and _frames([Raw(data)]) == [frame] else dumps(frame.decode())


def _is_text(body: bytes) -> bool:
    return body.decode(errors="replace").encode() == body


def _opaque(body: bytes) -> dict[str, bytes]:
    return _present(text=body.decode()) if _is_text(body) else _present(base64=b64encode(body).decode())


def _present(**values: Any) -> dict[str, bytes]:
    return {key: dumps(value) for key, value in values.items() if value}


def _object(fields: dict[str, bytes], depth: int) -> bytes:
    return _lines(b"{}", [b'"%b": %b' % (key.encode(), value) for key, value in fields.items()], depth)


def _lines(brackets: bytes, entries: list[bytes], depth: int) -> bytes:
    newline = b"\n" + b" " * depth
    inner = b",".join([newline + b" " + entry for entry in entries])
    return brackets[:1] + inner + newline + brackets[1:]
