"""requests, urllib3, urllib and plain aiohttp, by vcrpy's own patches. vcrpy hands a body over in one piece.

vcrpy is slow to import and to apply. So each library gets only a tripwire, and the first request that
may be a session's business brings vcrpy in.
"""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from respkit.adapters import active
from respkit.session import Reach
from respkit.traffic import Request
from respkit.traffic.request import is_handshake

_lock = threading.Lock()
_patches: dict[str, ExitStack] = {}


def _trip(method: str, url: str, library: str = "http.client") -> bool:
    """True if this call has just put vcrpy's patches in place."""
    interception, head = active.current(), Request(method.upper(), url)
    if interception is None or Reach.api not in interception.session.scope.handles:
        return False
    session = interception.session
    if not session.handles(head) and "/responses" not in url:
        return False
    with _lock:
        # If the user's own cassette is open, its patches bring the request to the session.
        is_theirs = "http.client" not in _patches and hasattr(sys.modules["http.client"].HTTPConnection, "cassette")
        if not is_theirs and session.scope.reach(head) is Reach.foreign and "/responses" not in url:
            # It is refused here, because vcrpy may connect before it has seen a request.
            session.send(head)
        if library in _patches or is_theirs:
            return False
        from respkit.adapters.vcr_cassette import patch

        _patches[library] = patch(library)
        return True


def close() -> None:
    while _patches:
        _patches.popitem()[1].close()


@contextmanager
def _vetted(times_out: bool) -> Iterator[None]:
    with active.setting(active.has_timeout, times_out), active.setting(active.vetted):
        try:
            yield
        finally:
            if not active.opened:
                # A thread that outlived its test has tripped the wire.
                close()


def wrap_urllib(open_url: Callable[..., Any]) -> Callable[..., Any]:
    def open(opener: Any, fullurl: Any, *args: Any, **kwargs: Any) -> Any:
        url = getattr(fullurl, "full_url", fullurl)
        if url.startswith("http"):
            _trip(fullurl.get_method() if hasattr(fullurl, "get_method") else "GET", url)
        timeout = kwargs.get("timeout", args[1] if len(args) > 1 else None)
        with _vetted(isinstance(timeout, int | float) or socket.getdefaulttimeout() is not None):
            return open_url(opener, fullurl, *args, **kwargs)

    return open


def wrap_urllib3(send: Callable[..., Any]) -> Callable[..., Any]:
    def urlopen(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = f":{pool.port}" if pool.port not in (None, 80, 443) else ""
        _trip(method, f"{pool.scheme}://{host}{port}{url}" if url.startswith("/") else url)
        timeout = kwargs.get("timeout", pool.timeout)
        with _vetted(getattr(timeout, "read_timeout", timeout) is not None):
            return send(pool, method, url, *args, **kwargs)

    return urlopen


def wrap_aiohttp(send: Callable[..., Any]) -> Callable[..., Any]:
    async def _request(client: Any, method: str, url: Any, **kwargs: Any) -> Any:
        # aiohttp has a total timeout unless it is turned off.
        with _vetted(True):
            is_upgrade = is_handshake(dict(kwargs.get("headers") or {}))
            if not is_upgrade and _trip(method, str(client._build_url(url)), "aiohttp"):
                return await client._request(method, url, **kwargs)
            return await send(client, method, url, **kwargs)

    return _request
