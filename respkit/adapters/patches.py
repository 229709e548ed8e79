"""Puts the patches in place, also in modules that are imported later.

They stay, because a thread can outlive its test. With no session open they let everything through.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import wrapt

from respkit.adapters import buffered, children, httpx_transports, recorders, sockets, tls, websocket_clients


@dataclass(frozen=True)
class Target:
    owner: str
    """A class's name, or nothing for the module itself."""
    name: str
    wrap: Callable[[Any], Any]
    stays_on_top: bool = False
    """Another recorder may patch over it, and then it is wrapped again."""
    is_optional: bool = False
    """Only some versions of the library have it."""


_HTTPX = [
    Target("HTTPTransport", "handle_request", httpx_transports.wrap, stays_on_top=True),
    Target("AsyncHTTPTransport", "handle_async_request", httpx_transports.wrap_async, stays_on_top=True),
    Target("", "create_ssl_context", tls.wrap),
]
_HTTPX_CLIENTS = [
    Target("Client", "send", lambda send: httpx_transports.wrap_send(send, install)),
    Target("AsyncClient", "send", lambda send: httpx_transports.wrap_send_async(send, install)),
]
_AIOHTTP_TRANSPORT = Target("AiohttpTransport", "handle_async_request", httpx_transports.wrap_async)
_TARGETS: dict[str, list[Target]] = {
    "httpx._transports.default": _HTTPX,
    "httpx2._transports.default": _HTTPX,
    "httpx._client": _HTTPX_CLIENTS,
    "httpx2._client": _HTTPX_CLIENTS,
    "httpx_aiohttp.transport": [_AIOHTTP_TRANSPORT],
    "openai._vendor.httpx_aiohttp.transport": [_AIOHTTP_TRANSPORT],
    "litellm.llms.custom_httpx.aiohttp_transport": [
        Target("LiteLLMAiohttpTransport", "handle_async_request", httpx_transports.wrap_async)
    ],
    "httpx2.websockets._api": [
        Target("WebSocketSession", "receive", websocket_clients.wrap_httpx_receive),
        Target("AsyncWebSocketSession", "receive", websocket_clients.wrap_httpx_receive_async),
    ],
    "websockets.asyncio.client": [
        Target("connect", "__init__", websocket_clients.wrap_websockets_init),
        Target("connect", "__await__", websocket_clients.wrap_websockets_open),
        Target("ClientConnection", "recv", websocket_clients.wrap_websockets_recv_async),
    ],
    "websockets.sync.client": [
        Target("", "connect", websocket_clients.wrap_websockets_function),
        Target("reconnect", "__init__", websocket_clients.wrap_websockets_init, is_optional=True),
        Target("reconnect", "connect", websocket_clients.wrap_websockets_open, is_optional=True),
        Target("ClientConnection", "recv", websocket_clients.wrap_websockets_recv),
    ],
    "websocket._core": [
        Target("WebSocket", "connect", websocket_clients.wrap_websocket_client),
        Target("WebSocket", "recv_data_frame", websocket_clients.wrap_websocket_client_recv),
    ],
    "aiohttp.connector": [Target("BaseConnector", "connect", websocket_clients.wrap_aiohttp_connect)],
    "aiohttp.client_ws": [Target("ClientWebSocketResponse", "receive", websocket_clients.wrap_aiohttp_receive)],
    "urllib.request": [Target("OpenerDirector", "open", buffered.wrap_urllib)],
    "urllib3.connectionpool": [Target("HTTPConnectionPool", "urlopen", buffered.wrap_urllib3)],
    "aiohttp.client": [Target("ClientSession", "_request", buffered.wrap_aiohttp)],
    "vcr.cassette": [
        Target("Cassette", "_load", recorders.wrap_load),
        Target("Cassette", "can_play_response_for", recorders.wrap_vcr_can_play),
        Target("Cassette", "play_response", recorders.wrap_vcr_play),
    ],
    "cassetter.cassette": [
        Target("Cassette", "load", recorders.wrap_load),
        Target("Cassette", "match", recorders.wrap_cassetter_play, is_optional=True),
    ],
    "socket": [
        Target("socket", "connect", sockets.wrap_connect),
        Target("socket", "connect_ex", sockets.wrap_connect),
        Target("", "getaddrinfo", sockets.wrap_getaddrinfo),
    ],
    "uvloop": [Target("Loop", "create_connection", sockets.wrap_create_connection)],
    "threading": [Target("Thread", "start", children.wrap_thread_start)],
    "concurrent.futures.thread": [Target("ThreadPoolExecutor", "submit", children.wrap_submit)],
    "multiprocessing.spawn": [Target("", "get_preparation_data", children.wrap_preparation_data)],
    "subprocess": [Target("Popen", "__init__", children.wrap_popen)],
}


@dataclass
class _Patch:
    owner: Any
    target: Target
    originals: list[object]
    wrappers: list[object]

    def apply(self) -> None:
        name = self.target.name
        current = vars(self.owner).get(name)
        is_bare = not self.wrappers or current in self.originals
        if is_bare or self.target.stays_on_top:
            wrapper = self.target.wrap(getattr(self.owner, name))
            # A recorder's patches come and go with each test. Only the first and the latest of ours can be in place.
            self.wrappers[1:] = [wrapper]
            self.originals = self.originals or [current, getattr(self.owner, name)]
            setattr(self.owner, name, wrapper)


_lock = threading.RLock()
_patches: list[_Patch] = []
_missing: list[str] = []


def install() -> None:
    _watch_imports()
    with _lock:
        for patch in _patches:
            # Also when another library has since put back what it had found before us.
            if getattr(patch.owner, patch.target.name, None) not in patch.wrappers:
                patch.apply()
    if _missing:
        raise RuntimeError(
            f"respkit cannot intercept this version of a library, because it has no {_missing[0]}. "
            "Its traffic would go unchecked. Upgrade respkit, or pin that library."
        )


@cache
def _watch_imports() -> None:
    for name in _TARGETS:
        wrapt.register_post_import_hook(_patch, name)


def _patch(module: ModuleType) -> None:
    with _lock:
        for target in _TARGETS[module.__name__]:
            owner = getattr(module, target.owner, None) if target.owner else module
            if owner is not None and hasattr(owner, target.name):
                _patches.append(_Patch(owner, target, [], []))
                _patches[-1].apply()
            elif not target.is_optional:
                _missing.append(".".join(filter(None, [module.__name__, target.owner, target.name])))
