"""Requests and responses, apart from any HTTP library or file format."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from respkit.protocol import ProviderError, Turn, sse
from respkit.protocol.emitter import emit
from respkit.protocol.grammar import UNFINISHED
from respkit.protocol.models import origin_of
from respkit.protocol.parser import read
from respkit.protocol.values import Json, as_dict, dumps, try_loads

# dropped: the connection broke. stalled: it went silent. abandoned: the client stopped reading.
Ending = Literal["closed", "dropped", "stalled", "abandoned"]

JSON_TYPE = {"content-type": "application/json"}
SSE_TYPE = {"content-type": "text/event-stream; charset=utf-8"}
# These describe the bytes on the wire. We keep decoded ones.
FRAMING = ("content-encoding", "content-length", "transfer-encoding")
_ROUTE = re.compile(r"/responses(?:/[^/]+(?:/(?:cancel|input_items))?)?(?=/?$)")


@dataclass
class Request:
    """A body is in `json` if it is a JSON object or array, else in `content`. Header names are lower case."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    json: Any = None
    content: bytes = b""
    parts: SplitResult = field(init=False, repr=False, compare=False)
    route: str = field(init=False, repr=False, compare=False)
    """The path from `/responses` on. Empty off Responses routes."""

    def __post_init__(self) -> None:
        self.parts = urlsplit(self.url)
        found = _ROUTE.search(self.parts.path)
        self.route = found[0] if found else ""

    def holding(self, body: bytes) -> "Request":
        """Take the body as it is on the wire."""
        value = try_loads(body)
        self.json, self.content = (value, b"") if isinstance(value, dict | list) else (None, body)
        return self

    @property
    def body(self) -> bytes:
        return self.content if self.json is None else dumps(self.json)

    @property
    def fields(self) -> Json:
        return as_dict(self.json)

    @property
    def host(self) -> str:
        return self.parts.hostname or ""

    @property
    def creates(self) -> bool:
        return self.method == "POST" and self.route == "/responses"

    def __repr__(self) -> str:
        # Tracebacks print this, so it holds no header, query or body.
        return f"<{self.method} {self.host}{self.parts.path}>"


@dataclass(repr=False)
class Response:
    """`frames` are the decoded body, cut after each event. Status 0 means that no answer came at all."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    frames: list[bytes] = field(default_factory=list)
    ending: Ending = "closed"
    times: list[int] = field(default_factory=list)
    """The milliseconds that passed before each frame."""
    cuts: list[int] | None = None
    """Byte offsets at which to cut the body into chunks, in place of the frames' own ends."""

    @classmethod
    def from_body(cls, status: int, headers: dict[str, str], body: bytes, ending: Ending = "closed") -> "Response":
        return cls(status, headers, sse.frames(body) if sse.is_stream(body) else [body] if body else [], ending)

    @classmethod
    def of(cls, body: Json, status: int = 200, *, stream: bool = False) -> "Response":
        if stream:
            return cls(status, dict(SSE_TYPE), [sse.frame(event) for event in emit(body)])
        return cls(status, dict(JSON_TYPE), [dumps(body)])

    @property
    def body(self) -> bytes:
        return b"".join(self.frames)

    @property
    def streamed(self) -> bool:
        return sse.is_stream(next((frame for frame in self.frames if not frame.isspace()), b""))

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def chunks(self) -> list[bytes]:
        if self.cuts is None:
            return self.frames
        body = self.body
        edges = sorted({0, len(body), *(cut for cut in self.cuts if 0 < cut < len(body))})
        return [body[start:end] for start, end in pairwise(edges)]


@dataclass
class Exchange:
    request: Request
    response: Response
    teardown: bool = False
    """Made after the test's body had ended, so not judged."""
    source: str = ""
    """The URL that gave the response, if it is replayed to a request for another."""
    _twin: "Exchange | None" = field(default=None, init=False, repr=False, compare=False)
    """One with the same response, so that it is parsed once however often it is played."""

    @property
    def strict(self) -> bool:
        return bool(self.request.route) and not self.teardown

    @cached_property
    def _read(self) -> tuple[Turn, Json, ProviderError | None]:
        if self._twin:
            return self._twin._read
        return read(self.response.body, origin_of(self.source or self.request.url))

    @property
    def turn(self) -> Turn:
        """The parsed response, partial if it failed."""
        return self._read[0]

    @property
    def result(self) -> Json:
        """The response object, with the turn's items as its output."""
        return self._read[1]

    @property
    def error(self) -> ProviderError | None:
        return self._read[2]

    @property
    def has_turn(self) -> bool:
        """Whether the route answers with a response object."""
        return self.response.ok and bool(self.request.route) and bool(self.turn.id or self.turn.items)

    def answering(self, request: Request) -> "Exchange":
        """This answer to another request, streamed or not as that one asks."""
        stream = bool(request.fields.get("stream"))
        response = self.response
        differs = request.creates and stream != bool(self.request.fields.get("stream"))
        if differs and self.has_turn and self.turn.status not in UNFINISHED:
            response = Response.of(self.result, stream=stream)
        answer = Exchange(request, response, self.teardown, self.source or self.request.url)
        if response is self.response:
            answer._twin = self
        return answer
