"""Writes a JSON value as lines that diff well, with what the server issued named by where it came from."""

import hashlib
import re
from typing import Any

from respkit.protocol.values import dumps, printable
from respkit.traffic.sameness import is_schema

_WIDTH = 100
_MAX_TEXT = 20_000
_MAX_WORD = 300
# A shorter text of the model's could turn up in a request by chance.
_MIN_QUOTE = 12
_TOKEN = re.compile(r"(?<![A-Za-z])[A-Za-z]+_[\w-]{4,}")
_DATA_URL = re.compile(r"data:([\w.+/-]+)[;,]")
_KEY = re.compile(r"[\w$-]+")


class _InOrder(dict[str, Any]):
    """A schema's properties, whose order the model follows."""


class Layout:
    def __init__(self, *, sort_properties: bool = False) -> None:
        self._sort_properties = sort_properties
        self._ids: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def name_id(self, issued: Any, label: str) -> None:
        if isinstance(issued, str) and len(issued) >= 6:
            self._ids[issued] = f"<{label}>"

    def name_text(self, text: str, label: str) -> None:
        if len(text := text.strip()) >= _MIN_QUOTE:
            self._texts[text] = f"<{label}>"

    def string(self, text: str) -> str:
        if text in self._ids:
            return self._ids[text]
        opaque = len(text) > _MAX_WORD and text.isascii() and " " not in text and "\n" not in text
        if not opaque:
            if "_" in text:
                text = _TOKEN.sub(lambda token: self._ids.get(token[0], token[0]), text)
            for issued in sorted(filter(text.__contains__, self._texts), key=len, reverse=True):
                text = text.replace(issued, self._texts[issued])
        media = _DATA_URL.match(text)
        if opaque or media or len(text) > _MAX_TEXT:
            data = text.encode()
            digest = hashlib.sha256(data).hexdigest()[:16]
            return f"<{media[1] if media else 'text'}, {len(data):,} bytes, sha256 {digest}>"
        return text

    def inline(self, value: Any) -> str:
        return _json(self._named(value))

    def lines(self, path: str, value: Any) -> list[str]:
        return _flatten(path, self._named(value))

    def _named(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, dict):
            named = {key: self._named(value[key]) for key in sorted(value)}
            if is_schema(value) and not self._sort_properties:
                named["properties"] = _InOrder({key: named["properties"][key] for key in value["properties"]})
            return named
        if isinstance(value, list):
            return [self._named(each) for each in value]
        # Formatters and other languages write 1.0 as 1.
        return int(value) if isinstance(value, float) and value.is_integer() else value


def label(name: Any) -> str:
    """A key or a type as it is, or in quotes if it could pass for anything else."""
    return name if isinstance(name, str) and _KEY.fullmatch(name) else _json(name)


def _json(value: Any) -> str:
    return printable(dumps(value).decode())


def _flatten(path: str, value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value.rstrip("\n"):
        return [f"{path}:", *(f"  {_json(line)}" for line in value.splitlines(keepends=True))]
    text = _json(value)
    nested = isinstance(value, list) and any(isinstance(each, dict) for each in value)
    if not isinstance(value, dict | list) or (len(text) + len(path) < _WIDTH and not nested) or not value:
        return [f"{path}: {text}"]
    if isinstance(value, list):
        return [line for index, each in enumerate(value) for line in _flatten(f"{path}[{index}]", each)]
    keys = list(value)
    if not isinstance(value, _InOrder):
        keys.sort(key=lambda key: (key != "type", key != "name"))
    return [f"{path}:", *(f"  {line}" for key in keys for line in _flatten(label(key), value[key]))]
