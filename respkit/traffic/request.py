"""A request, and which call of the API it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult, urlsplit

from respkit.protocol.models import origin_of
from respkit.protocol.values import Json, as_str, dumps, try_loads
from respkit.traffic import bodies

_ROUTE = re.compile(r"/responses(?:/[^/]+(?:/(?:cancel|input_items))?)?(?=/?$)")
_API_BASE = re.compile(r"(?:^|/v\d+[a-z\d]*|/openai|/codex|/api|/deployments/[^/]+)/?$")
_OWN_FIELDS = frozenset({"model", "input", "prompt", "instructions", "previous_response_id", "conversation", "stream"})


class Kind(Enum):
    create = "create a response"
    retrieve = "retrieve one"
    cancel = "cancel one"
    compact = "compact a conversation"
    other = "anything else, on any host"


@dataclass
class Request:
    """A body is in `json` if it is a JSON object or array, else in `content`. Header names are lower case.

    On a WebSocket, the handshake is a GET, `response.create` is a POST, and any other message is a SEND.
    """

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    json: Any = None
    content: bytes = b""
    connection: int = 0
    """Tells one WebSocket from another."""
    inherited: list[Json] | None = field(default=None, repr=False, compare=False)
    """The items that `previous_response_id` brings, where a session has seen that response."""
    parts: SplitResult = field(init=False, repr=False, compare=False)
    host: str = field(init=False, repr=False, compare=False)
    on_socket: bool = field(init=False, repr=False, compare=False)
    route: str = field(init=False, repr=False, compare=False)
    """The path from `/responses` on. Empty unless this is a request to the Responses API."""
    opens_socket: bool = field(init=False, repr=False, compare=False)
    """It is the handshake of a WebSocket to the Responses API. That has no route, since it asks for no response."""

    def __post_init__(self) -> None:
        self.parts, self.host, route = _read_url(self.url)
        self.on_socket = self.parts.scheme in ("ws", "wss")
        self.route = route if route and self._speaks_responses(route) else ""
        self.opens_socket = bool(self.route) and self.on_socket and self.method == "GET"
        if self.opens_socket:
            self.route = ""

    @classmethod
    def from_wire(cls, method: str, url: str, headers: dict[str, str], body: bytes) -> Request:
        """Raises ValueError for a compressed body that cannot be read, and so could not be scrubbed."""
        body = bodies.decompress(body, headers.get("content-encoding", ""))
        value = try_loads(body)
        if isinstance(value, dict | list):
            return cls(method, url, headers, value)
        return cls(method, url, headers, content=body)

    def _speaks_responses(self, route: str) -> bool:
        """An app may have a route such as `/surveys/7/responses` of its own."""
        fields = self.fields
        if ("model" in fields and "input" in fields) or "/resp_" in route or origin_of(self.url) in ("openai", "azure"):
            return True
        if not _API_BASE.search(self.parts.path[: self.parts.path.rindex(route)]):
            return False
        if self.on_socket:
            return route == "/responses"
        if fields:
            return not _OWN_FIELDS.isdisjoint(fields)
        if route == "/responses":
            return self.method == "POST"
        return not route.split("/")[2].isdigit()

    @property
    def kind(self) -> Kind:
        if self.creates:
            return Kind.create
        if self.method == "GET" and self.route.count("/") == 2:
            return Kind.retrieve
        if self.method == "POST" and self.route.endswith("/cancel"):
            return Kind.cancel
        if self.method == "POST" and self.route == "/responses/compact":
            return Kind.compact
        return Kind.other

    @property
    def creates(self) -> bool:
        return self.method == "POST" and self.route == "/responses"

    @property
    def streams(self) -> bool:
        return self.on_socket or bool(self.fields.get("stream"))

    @property
    def warms_up(self) -> bool:
        return self.on_socket and self.fields.get("generate") is False

    @property
    def lane(self) -> str:
        return as_str(self.fields.get("stream_id"))

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def body(self) -> bytes:
        return self.content if self.json is None else dumps(self.json)

    @property
    def fields(self) -> Json:
        return self.json if isinstance(self.json, dict) else {}

    @property
    def payload(self) -> Any:
        """The body in the form in which two are compared: JSON, the fields of a form, or text."""
        if self.json is not None:
            return self.json
        form = bodies.read_form(self.content, self.headers.get("content-type", ""))
        return bodies.as_text(self.content) if form is None else form

    @property
    def query(self) -> Json:
        return bodies.read_query(self.parts.query) if self.parts.query else {}

    def __repr__(self) -> str:
        # Tracebacks print this, so it holds no header, query or body.
        return f"<{self.method} {self.host}{self.parts.path}>"


@lru_cache(256)
def _read_url(url: str) -> tuple[SplitResult, str, str]:
    """Its parts, its host and what may be its route."""
    parts = urlsplit(url)
    return parts, parts.hostname or "", responses_suffix(parts.path)


def responses_suffix(path: str) -> str:
    found = _ROUTE.search(path)
    return found[0] if found else ""


def with_transport(url: str, *, socket: bool) -> str:
    """The same place, as a WebSocket's URL or as one of HTTP."""
    return re.sub(r"\A(?:http|ws)", "ws" if socket else "http", url)


def is_handshake(headers: Iterable[str]) -> bool:
    """Whether a request with these headers asks for a WebSocket, to any API."""
    return "sec-websocket-key" in map(str.lower, headers)
