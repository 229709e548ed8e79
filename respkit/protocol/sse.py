"""Server-sent events, by the WHATWG rules, on bytes."""

import re
from codecs import BOM_UTF8

from respkit.protocol.values import Json, as_str, dumps, try_loads

_BLANK_LINE = re.compile(rb"((?:\r\n|\r(?!\n)|\n){2})")
_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:event:|data:|id:|retry:|:)")


class Decoder:
    """Turns chunks, cut anywhere, into blocks: the lines of one event, joined by LF."""

    def __init__(self) -> None:
        self._pending: list[bytes] = []
        self._after_cr = False

    def may_be_one_block(self, chunk: bytes) -> bool:
        """It is, and need not be fed, unless it has a blank line before its end."""
        return chunk[-2:] == b"\n\n" and not (self._pending or self._after_cr or 13 in chunk)

    def feed(self, chunk: bytes) -> list[bytes]:
        if not (self._pending or self._after_cr or 13 in chunk):
            # The usual case: nothing is held back, and lines end in LF.
            blocks = chunk.split(b"\n\n")
            if rest := blocks.pop():
                self._pending.append(rest)
            return blocks
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        pending = self._pending
        if pending and pending[-1].endswith(b"\n"):
            # A blank line may straddle the two chunks.
            pending[-1] = pending[-1][:-1]
            chunk = b"\n" + chunk
        *blocks, rest = chunk.split(b"\n\n")
        if blocks and pending:
            blocks[0] = b"".join([*pending, blocks[0]])
            pending.clear()
        if rest:
            pending.append(rest)
        return blocks


def fields(block: bytes) -> tuple[bytes, bytes]:
    """The event name and the data of one block."""
    name, data = b"", []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return name, b"\n".join(data)


def read_block(block: bytes) -> Json | None:
    """The event in a block, or None for comments, `[DONE]` and whatever else is no JSON object."""
    name, data = fields(block)
    event = try_loads(data)
    if event is None:
        event = try_loads(data.decode(errors="replace"))
    if not isinstance(event, dict):
        return None
    if type(event.get("type")) is not str:
        event["type"] = "error" if event.get("error") else name.decode(errors="replace")
    return event


def blocks(body: bytes) -> list[bytes]:
    return Decoder().feed(body.removeprefix(BOM_UTF8))


def events(body: bytes) -> list[Json]:
    return [event for block in blocks(body) if (event := read_block(block)) is not None]


def frames(body: bytes) -> list[bytes]:
    """Cut after each blank line. The pieces join to exactly `body`."""
    if b"\r" in body:
        *whole, rest = _BLANK_LINE.split(body)
        found = [block + ending for block, ending in zip(whole[::2], whole[1::2], strict=True)]
    else:
        *whole, rest = body.split(b"\n\n")
        found = [block + b"\n\n" for block in whole]
    return [*found, rest] if rest else found


def frame(event: Json) -> bytes:
    name = as_str(event.get("type")).encode()
    line = b"event: %b\n" % name if name and b"\n" not in name and b"\r" not in name else b""
    return b"%bdata: %b\n\n" % (line, dumps(event))


def is_stream(body: bytes) -> bool:
    """Content-Type can be missing, so the body has to say."""
    return _FIELD.match(body) is not None
