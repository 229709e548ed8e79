"""Which requests are a session's business."""

import os
from collections.abc import Callable, Sequence
from enum import Enum, auto
from fnmatch import fnmatch
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from respkit.protocol.models import is_loopback, origin_of
from respkit.traffic import Request

Address = tuple[str, int | None]


class Reach(Enum):
    responses = auto()
    api = auto()
    """Another route of the same API, such as embeddings."""
    listed = auto()
    """Another host that the user records."""
    telemetry = auto()
    """The Agents SDK sends its traces from a timer, into whichever test is running."""
    ignored = auto()
    local = auto()
    foreign = auto()


API = frozenset({Reach.responses, Reach.api, Reach.telemetry})
SEALED = API | {Reach.listed, Reach.foreign}


class Scope(Struct):
    handles: frozenset[Reach] = SEALED
    """All else is let through. A foreign request is handled by refusing it."""
    record_hosts: Sequence[str] = ()
    ignore_hosts: Sequence[str] = ()
    is_recorded: Callable[[Request], bool] = lambda request: False
    """Whether the cassette holds a request with this method and path."""
    recorded: Sequence[Request] = ()
    _api: set[Address] = set()
    _own_servers: set[Address] = set()

    def let_through(self, url: str) -> None:
        """For a server of ours that hands its requests to the same session."""
        self._own_servers.add(_address(url))

    @property
    def has_own_server(self) -> bool:
        return bool(self._own_servers)

    def reach(self, request: Request) -> Reach:
        address = _address(request.url)
        if self.ignores(address):
            return Reach.ignored
        if request.route or request.opens_socket:
            self._api.add(address)
            return Reach.responses
        # The SDK may call for embeddings before it calls for a response.
        if self._is_api(address) or "OpenAI/" in request.headers.get("user-agent", ""):
            return Reach.telemetry if request.parts.path.endswith("/traces/ingest") else Reach.api
        if _is_listed(address, self.record_hosts) or self.is_recorded(request):
            return Reach.listed
        return Reach.local if is_loopback(request.host) else Reach.foreign

    def reach_of_socket(self, address: Address) -> Reach:
        """For a connection whose requests we cannot see."""
        if self.ignores(address):
            return Reach.ignored
        if self._is_api(address) or any(each.route and _address(each.url) == address for each in self.recorded):
            return Reach.api
        if _is_listed(address, self.record_hosts):
            return Reach.listed
        return Reach.local if is_loopback(address[0]) else Reach.foreign

    def ignores(self, address: Address) -> bool:
        return address in self._own_servers or _is_listed(address, self.ignore_hosts)

    def _is_api(self, address: Address) -> bool:
        if address in self._api or origin_of(f"//{address[0]}") in ("openai", "azure"):
            return True
        return address == _address(os.environ.get("OPENAI_BASE_URL", ""))


@lru_cache(maxsize=256)
def _address(url: str) -> Address:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


def _is_listed(address: Address, patterns: Sequence[str]) -> bool:
    host, port = address
    return bool(patterns) and any(fnmatch(host, pattern) or fnmatch(f"{host}:{port}", pattern) for pattern in patterns)
