"""Any value as its leaves. `repr` would hide a status field, so this goes by structure."""

import enum
import inspect
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from types import CodeType, MappingProxyType, ModuleType
from typing import Any, cast

from respkit.fuzz.fresh_ids import as_recorded
from respkit.fuzz.trial import RAW, Path
from respkit.fuzz.watching.codebase import install_folders
from respkit.protocol.values import try_loads

_MAX_LEAVES = 200_000
_MAX_DEPTH = 40
# Plumbing, and the test's own tools. None of it is the client's word to its caller.
_OPAQUE = re.compile(
    r"(?:_?pytest\w*|pluggy|syrupy|inline_snapshot|vcr|cassetter|unittest|logging|_?thread\w*|_?asyncio|anyio|trio"
    r"|concurrent|httpx2?|httpcore2?|urllib3|aiohttp|ssl|socket|_?io|re|typing|weakref|contextlib|_?contextvars"
    r"|pydantic_core|respkit\.(?!client|protocol)\w+|openai\.(?:_client|_base_client|resources))(?:\.|$)"
)
_VOLATILE = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16,}\b|0x[0-9a-f]{6,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?"
)


class Describer:
    def __init__(self) -> None:
        self.leaves: dict[Path, object] = {}
        self.is_partial = False
        self._seen: dict[int, object] = {}

    def add(self, path: Path, value: object) -> None:
        self._seen = {}
        try:
            self._add(path, value, in_app_object=False)
        except Exception:
            # This runs inside the test, and a value's own methods can do anything.
            self.is_partial = True

    def _add(self, path: Path, value: Any, in_app_object: bool) -> None:
        if len(self.leaves) > _MAX_LEAVES or len(path) > _MAX_DEPTH:
            self.is_partial = True
        elif isinstance(value, enum.Enum):
            self.leaves[path] = value.name
        elif isinstance(value, str | bytes | bytearray):
            self._add_text(path, value if isinstance(value, str) else value.decode(errors="replace"), in_app_object)
        elif value is None or isinstance(value, int | float):
            self.leaves[path] = value
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            self._add_parts(path, value, in_app_object)

    def _add_text(self, path: Path, text: str, in_app_object: bool) -> None:
        """JSON is read, alone or a line at a time, so that one random id does not make all of it noise."""
        if text.startswith(("{", "[", "data:", "event:")):
            whole = try_loads(text.encode(errors="replace"))
            lines = [
                try_loads(line.removeprefix("data:").encode(errors="replace")) or line for line in text.split("\n")
            ]
            if whole is not None or not all(isinstance(line, str) for line in lines):
                self._add(path, lines if whole is None else whole, in_app_object)
                return
        self.leaves[path] = _without_noise(str(text))

    def _add_parts(self, path: Path, value: Any, in_app_object: bool) -> None:
        parts = dict(_parts(value))
        if in_app_object and isinstance(parts.get("object"), str) and parts["object"] == "response":
            self.leaves[path] = RAW
            return
        is_container = isinstance(value, dict | frozendict | list | tuple | set | frozenset)
        if not is_container:
            self.leaves[(*path, "type")] = type(value).__name__
            in_app_object = in_app_object or not type(value).__module__.startswith("openai.")
        for key, each in parts.items():
            self._add((*path, key), each, in_app_object)


@lru_cache(4096)
def _without_noise(text: str) -> str:
    """Each event of a stream may hold the same texts, and so does each run."""
    return _VOLATILE.sub("<random>", as_recorded(text))


def _parts(value: Any) -> Iterator[tuple[str | int, object]]:
    kind = type(value)
    if issubclass(kind, dict | frozendict | MappingProxyType):
        yield from ((as_recorded(str(key)), each) for key, each in list(value.items()))
    elif issubclass(kind, list | tuple) or kind.__name__ == "deque":
        yield from enumerate(list(value))
    elif issubclass(kind, set | frozenset):
        yield from enumerate(sorted(value, key=str))
    elif issubclass(kind, type | ModuleType) or inspect.isroutine(value) or _is_a_librarys_app(cast(Hashable, kind)):
        return
    else:
        yield from _attributes(value)


@lru_cache(1024)
def _is_a_librarys_app(kind: Hashable) -> bool:
    """Such as an ASGI or WSGI app, which a test client holds. Its routes come in another order each time."""
    code = getattr(inspect.getattr_static(kind, "__call__", None), "__code__", None)
    return isinstance(code, CodeType) and code.co_filename.startswith(install_folders())


def _attributes(value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    try:
        own = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        own = {}
    if "status_code" in own and not issubclass(kind, BaseException):
        yield "status", own["status_code"]
        yield "body", own.get("_content", own.get("body"))
    elif kind.__name__ == "ExceptionInfo":
        yield "value", own.get("_excinfo")
    elif not _OPAQUE.match(kind.__module__):
        if issubclass(kind, BaseException):
            yield "args", value.args
        yield from own.items()
        for name, slot in _slots(cast(Hashable, kind)):
            try:
                yield name, slot.__get__(value)
            except AttributeError:
                continue


@lru_cache(1024)
def _slots(kind: Any) -> list[tuple[str, Any]]:
    members = [each for base in kind.__mro__ if base.__module__ != "builtins" for each in list(vars(base).items())]
    return [(name, each) for name, each in members if inspect.ismemberdescriptor(each) and "fields_set" not in name]
