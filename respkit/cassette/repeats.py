"""Stores once what a request repeats from an earlier one. docs/cassettes.md has the format."""

import re
from typing import Any

from respkit.protocol.values import Json, as_dict, dumps
from respkit.traffic.bodies import MAX_BYTES

MAX_EXPANDED_ITEMS = 20_000_000
_WHOLE = ("instructions", "tools", "text")
_REFERENCE = re.compile(r"request ([1-9]\d{0,8})(?:, items (\d{1,9})-(\d{1,9}))?")


class Packer:
    def __init__(self) -> None:
        self._values: dict[tuple[str, bytes], int] = {}
        self._items: dict[bytes, tuple[int, int]] = {}
        self._inputs: dict[int, list[bytes]] = {}
        self._keys: dict[bytes, bytes] = {}

    def pack(self, number: int, body: Any) -> tuple[Any, list[str]]:
        """The body with references in it, and the fields that hold them."""
        changes: Json = {}
        for key in _WHOLE:
            if value := as_dict(body).get(key):
                first = self._values.setdefault((key, dumps(value)), number)
                if first != number:
                    changes[key] = f"request {first}"
        items = as_dict(body).get("input")
        if isinstance(items, list) and all(isinstance(item, dict) for item in items):
            packed = self._pack_items(number, items)
            if any(isinstance(entry, str) for entry in packed):
                changes["input"] = packed
        return (body | changes if changes else body), list(changes)

    def _pack_items(self, number: int, items: list[Json]) -> list[Any]:
        keys = [self._keys.setdefault(key, key) for key in map(dumps, items)]
        packed: list[Any] = []
        position = 0
        while position < len(keys):
            length = 1
            if found := self._items.get(keys[position]):
                source, start = found
                earlier = self._inputs[source]
                most = min(len(keys) - position, len(earlier) - start)
                while length < most and keys[position + length] == earlier[start + length]:
                    length += 1
                packed.append(f"request {source}, items {start}-{start + length - 1}")
            else:
                packed.append(items[position])
            position += length
        # The latest request has the longest run, and within it the first place does.
        self._items |= {key: (number, index) for index, key in reversed(list(enumerate(keys)))}
        self._inputs[number] = keys
        return packed


class Unpacker:
    def __init__(self) -> None:
        self._bodies: list[Any] = []
        self._sizes: dict[int, list[int]] = {}
        self._total = 0

    def unpack(self, body: Any, repeats: list[str]) -> Any:
        for key in repeats:
            value = as_dict(body).get(key)
            if key == "input" and isinstance(value, list):
                body[key] = self._unpack_items(value)
            else:
                body[key] = self._bodies[self._find(value, key)[0]][key]
        self._bodies.append(body)
        return body

    def _unpack_items(self, entries: list[Any]) -> list[Any]:
        items: list[Any] = []
        sizes: list[int] = []
        total = 0
        for entry in entries:
            if isinstance(entry, str):
                source, span = self._find(entry, "input")
                earlier = self._bodies[source]["input"]
                if not isinstance(earlier, list) or not span.start < span.stop <= len(earlier):
                    raise ValueError(f"{entry!r} names items that are not there")
                if source not in self._sizes:
                    self._sizes[source] = [len(dumps(item)) for item in earlier]
                more, more_sizes = earlier[span], self._sizes[source][span]
            else:
                more, more_sizes = [entry], [len(dumps(entry))]
            items += more
            sizes += more_sizes
            total += sum(more_sizes)
            self._total += len(more)
            if total > MAX_BYTES or self._total > MAX_EXPANDED_ITEMS:
                limit = f"{MAX_BYTES >> 20} MiB a request or {MAX_EXPANDED_ITEMS:,} items in all"
                raise ValueError(f"its repeats expand past the limit of {limit}")
        self._sizes[len(self._bodies)] = sizes
        return items

    def _find(self, reference: Any, key: str) -> tuple[int, slice]:
        found = _REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
        source = int(found[1]) - 1 if found else -1
        if not found or source >= len(self._bodies) or key not in as_dict(self._bodies[source]):
            raise ValueError(f"request {len(self._bodies) + 1} repeats a `{key}` that no earlier request has")
        return source, slice(int(found[2] or 0), int(found[3] or -1) + 1)
