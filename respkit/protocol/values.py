"""Reading JSON whose shape nobody promised, and showing its text safely."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, TextIO

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 200
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"

dumps = msgspec.json.encode
canonical = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_LAX = re.compile(rb"\\u[dD][89a-fA-F]|NaN|Infinity")
# Controls, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def loads(data: bytes | str) -> Any:
    """Decode JSON. Raises ValueError, also for nesting that later recursion could not walk."""
    try:
        value = _decode(data)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if len(data) > 2 * MAX_DEPTH and _may_be_deep(data):
        check_depth(value)
    return value


def _may_be_deep(data: bytes | str) -> bool:
    # This counts the brackets, several times as fast as `count` does.
    return isinstance(data, str) or len(data) - len(data.replace(b"{", b"").replace(b"[", b"")) > MAX_DEPTH


def check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def try_loads(data: bytes | str) -> Any:
    """None if it is not JSON. Other encoders write half a cut emoji and NaN, which become `?` and null."""
    try:
        return loads(data)
    except ValueError:
        if isinstance(data, str) or not _LAX.search(data):
            return None
    try:
        lax = json.loads(data, parse_constant=lambda _: None)
        return loads(json.dumps(lax, ensure_ascii=False).encode(errors="replace"))
    except ValueError, RecursionError:
        return None


def is_json(data: bytes) -> bool:
    try:
        loads(data)
    except ValueError:
        return False
    return True


def clone[T](value: T) -> T:
    copied: T = _decode(dumps(value))
    return copied


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def listed(value: Any) -> list[Any]:
    """A setting that may be one value or several. A string is one."""
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


def dicts(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with each string changed. Keys and blobs stay as they are."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {k: v if k == "encrypted_content" else map_strings(v, change) for k, v in value.items()}
    return [map_strings(each, change) for each in value] if isinstance(value, list) else value


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def printable(text: str) -> str:
    """Spell out the characters that a terminal or an editor would act on."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def encodable(text: str, stream: TextIO) -> str:
    """Spell out the characters that a stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def brief(value: Any, limit: int = 80) -> str:
    """One short line of JSON, for a message."""
    text = printable(dumps(value).decode())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def unknown_name(kind: str, name: str, known: Iterable[str]) -> ValueError:
    nearest = get_close_matches(name, list(known), n=4, cutoff=0)
    return ValueError(f"Unknown {kind} {name!r}. The nearest are: {', '.join(nearest)}.")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
