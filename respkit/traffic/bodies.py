"""Bodies that are compressed, or that hold a form."""

import re
import zlib
from urllib.parse import parse_qsl

import brotli

from respkit.protocol.values import Json

MAX_BYTES = 256 * 2**20
TOO_LARGE = f"is over the limit of {MAX_BYTES >> 20} MiB"
ENCODINGS = ("gzip", "deflate", "br", "zstd")

_BOUNDARY = re.compile(r'multipart/.*\bboundary="?([^";]+)')
_PART_NAME = re.compile(r'\bname="([^"]*)"')


def decompress(body: bytes, encoding: str, limit: int = MAX_BYTES) -> bytes:
    """Undo a `Content-Encoding`. Raises ValueError."""
    if not body or encoding in ("", "identity"):
        return body
    if encoding not in ENCODINGS:
        raise ValueError(f"a body has the unsupported encoding {encoding!r}")
    enough = max(limit, 0) + 1
    try:
        if encoding == "br":
            body = brotli.Decompressor().process(body, output_buffer_limit=enough)
        elif encoding == "zstd":
            body = _unzstd(body, enough)
        else:
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, enough)
    except brotli.error, zlib.error:
        raise ValueError(f"a {encoding} body is damaged") from None
    if len(body) > limit:
        raise ValueError(f"its decompressed content {TOO_LARGE}")
    return body


def _unzstd(body: bytes, most: int) -> bytes:
    # Python can be built without it.
    from compression import zstd

    try:
        return zstd.ZstdDecompressor().decompress(body, most)
    except zstd.ZstdError:
        raise ValueError("a zstd body is damaged") from None


def read_query(query: str) -> Json:
    return _by_name(parse_qsl(query, keep_blank_values=True))


def read_form(body: bytes, content_type: str) -> Json | None:
    """The fields of a URL-encoded or multipart form. A multipart boundary is random, so it is left out."""
    if content_type.startswith("application/x-www-form-urlencoded"):
        return read_query(as_text(body))
    boundary = _BOUNDARY.match(content_type)
    if not boundary:
        return None
    fields = []
    for part in as_text(body).split(f"--{boundary[1]}")[1:-1]:
        head, _, content = part.removesuffix("\r\n").partition("\r\n\r\n")
        name = _PART_NAME.search(head)
        if "filename" in head:
            content = f"{head.strip()}\n{content}"
        fields.append((name[1] if name else "", content))
    return _by_name(fields) or None


def as_text(body: bytes) -> str:
    """Two bodies that differ only in bytes that are not UTF-8 still differ as text."""
    return body.decode(errors="backslashreplace")


def _by_name(pairs: list[tuple[str, str]]) -> Json:
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
