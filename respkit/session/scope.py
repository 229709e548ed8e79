"""Which requests are the session's business."""

import os
from collections.abc import Sequence
from enum import Enum
from fnmatch import fnmatch
from urllib.parse import urlsplit

from respkit.protocol.models import is_loopback, origin_of
from respkit.session.settings import Settings
from respkit.traffic import Request


class Reach(Enum):
    ours = "recorded and replayed"
    ignored = "let through, as the user asked"
    local = "left alone, unless the cassette has it"
    refused = "refused"


class Scope:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.ignored = list(settings.ignore_hosts)
        self._api: set[tuple[str, int | None]] = set()

    def reach(self, request: Request) -> Reach:
        host, address = request.host, (request.host, request.parts.port)
        if _listed(request, self.ignored):
            return Reach.ignored
        # A user's own app may well have a page of responses.
        plainly_api = request.method == "POST" or "upgrade" in request.headers or "/resp_" in request.route
        if request.route and (plainly_api or not is_loopback(host)):
            self._api.add(address)
            return Reach.ours
        base = urlsplit(os.environ.get("OPENAI_BASE_URL", ""))
        if (
            address in self._api
            or address == (base.hostname, base.port)
            or origin_of(request.url) in ("openai", "azure")
            # The SDK may call for embeddings before it calls for a response.
            or "OpenAI/" in request.headers.get("user-agent", "")
            or _listed(request, self._settings.record_hosts)
        ):
            return Reach.ours
        return Reach.local if is_loopback(host) else Reach.refused


def _listed(request: Request, patterns: Sequence[str]) -> bool:
    return bool(patterns) and any(
        fnmatch(request.host, each) or fnmatch(f"{request.host}:{request.parts.port}", each) for each in patterns
    )
