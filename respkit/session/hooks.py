"""Puts the patches in place while any session is open, also in modules that are imported later."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import wrapt

from respkit.protocol.models import KEY_VARIABLE, origin_of
from respkit.session import active, bridge, tls, transports
from respkit.session.engine import DUMMY_KEY, Session

KEY_VARIABLES = tuple(KEY_VARIABLE.values())

Wrap = Callable[[Any], Any]
_HTTPX: list[tuple[str, str, Wrap]] = [
    ("HTTPTransport", "handle_request", transports.wrap),
    ("AsyncHTTPTransport", "handle_async_request", transports.wrap_async),
    ("", "create_ssl_context", tls.wrap),
]
_AIOHTTP: tuple[str, Wrap] = ("handle_async_request", transports.wrap_async)
_WEBSOCKET: list[tuple[str, str, Wrap]] = [("", "parse_uri", transports.wrap_websocket)]
# By module: the class (none for the module itself), its attribute, and what wraps it.
_TARGETS: dict[str, list[tuple[str, str, Wrap]]] = {
    "httpx._transports.default": _HTTPX,
    "httpx2._transports.default": _HTTPX,
    "httpx_aiohttp.transport": [("AiohttpTransport", *_AIOHTTP)],
    "openai._vendor.httpx_aiohttp.transport": [("AiohttpTransport", *_AIOHTTP)],
    "litellm.llms.custom_httpx.aiohttp_transport": [("LiteLLMAiohttpTransport", *_AIOHTTP)],
    "websockets.asyncio.client": _WEBSOCKET,
    "websockets.sync.client": _WEBSOCKET,
    "urllib.request": [("OpenerDirector", "open", bridge.wrap_urllib)],
    "urllib3.connectionpool": [("HTTPConnectionPool", "urlopen", bridge.wrap_urllib3)],
    "aiohttp.client": [("ClientSession", "_request", bridge.wrap_aiohttp)],
}

_lock = threading.RLock()
_undo: dict[tuple[Any, str], tuple[Any, Any]] = {}


@contextmanager
def intercepting(session: Session) -> Iterator[None]:
    _watch_imports()
    with _lock:
        active.sessions.append(session)
        for name in _TARGETS:
            if module := sys.modules.get(name):
                _patch(module)
    outer = active.own.get()
    active.own.set(session)
    try:
        with dummy_keys(_key_variables(session)):
            yield
    finally:
        active.own.set(outer)
        with _lock:
            active.sessions.remove(session)
            if not active.sessions:
                bridge.close()
                _unpatch()


def _key_variables(session: Session) -> tuple[str, ...]:
    # An app may pick Azure just because its key is set.
    origins = {origin_of(exchange.request.url) for exchange in session.recorded.exchanges}
    azure = "azure" in origins or (not origins and "AZURE_OPENAI_ENDPOINT" in os.environ)
    return KEY_VARIABLES if azure else KEY_VARIABLES[:1]


@contextmanager
def dummy_keys(names: tuple[str, ...]) -> Iterator[None]:
    unset = {name: before for name in names if not (before := os.environ.get(name))}
    for name in unset:
        os.environ[name] = DUMMY_KEY
    try:
        yield
    finally:
        for name, before in unset.items():
            if os.environ.get(name) == DUMMY_KEY:
                del os.environ[name]
                if before is not None:
                    os.environ[name] = before


@cache
def _watch_imports() -> None:
    for name in _TARGETS:
        wrapt.register_post_import_hook(_patch, name)


def _patch(module: ModuleType) -> None:
    with _lock:
        for owner_name, name, wrap in _TARGETS[module.__name__] if active.sessions else ():
            owner = getattr(module, owner_name, None) if owner_name else module
            if owner and name in vars(owner) and (owner, name) not in _undo:
                wrapper = wrap(getattr(owner, name))
                _undo[owner, name] = vars(owner)[name], wrapper
                setattr(owner, name, wrapper)


def _unpatch() -> None:
    for (owner, name), (original, wrapper) in _undo.items():
        # If another library has patched over ours, ours stays under it and lets everything through.
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, original)
    _undo.clear()
