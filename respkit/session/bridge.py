"""Traffic through requests, urllib3, urllib and plain aiohttp, by vcrpy's own patches.

vcrpy is slow to import and to apply. So each library gets only a tripwire, and the first request that
is the session's business brings vcrpy in.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from respkit.session import active
from respkit.traffic import Request

_lock = threading.Lock()
_patches: list[ExitStack] = []


def _trip(method: str, url: str) -> bool:
    """True if this call has just put vcrpy's patches in place."""
    session = active.current()
    with _lock:
        if _patches or session is None or session.adopted or not session.wants(Request(method.upper(), url)):
            return False
        from respkit.session.vcr_cassette import patch

        _patches.append(patch())
        return True


def close() -> None:
    while _patches:
        _patches.pop().close()


def wrap_urllib(open_url: Callable[..., Any]) -> Callable[..., Any]:
    def open(opener: Any, fullurl: Any, *args: Any, **kwargs: Any) -> Any:
        url = getattr(fullurl, "full_url", fullurl)
        if url.startswith("http"):
            _trip(fullurl.get_method() if hasattr(fullurl, "get_method") else "GET", url)
        return open_url(opener, fullurl, *args, **kwargs)

    return open


def wrap_urllib3(send: Callable[..., Any]) -> Callable[..., Any]:
    def urlopen(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = f":{pool.port}" if pool.port not in (None, 80, 443) else ""
        _trip(method, f"{pool.scheme}://{host}{port}{url}" if url.startswith("/") else url)
        timeout = kwargs.get("timeout", pool.timeout)
        token = active.has_timeout.set(getattr(timeout, "read_timeout", timeout) is not None)
        try:
            return send(pool, method, url, *args, **kwargs)
        finally:
            active.has_timeout.reset(token)

    return urlopen


def wrap_aiohttp(send: Callable[..., Any]) -> Callable[..., Any]:
    async def _request(client: Any, method: str, url: Any, **kwargs: Any) -> Any:
        if _trip(method, str(client._build_url(url))):
            return await client._request(method, url, **kwargs)
        return await send(client, method, url, **kwargs)

    return _request
