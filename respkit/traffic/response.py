"""An answer: its status, its bytes, how it ended and when each piece came."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from respkit.protocol import sse
from respkit.protocol.emitter import emit
from respkit.protocol.values import Json, dumps

# dropped: the connection broke. stalled: it went silent. abandoned: the client stopped reading.
Ending = Literal["closed", "dropped", "stalled", "abandoned"]

JSON_TYPE = {"content-type": "application/json"}
SSE_TYPE = {"content-type": "text/event-stream; charset=utf-8"}
# These describe the bytes on the wire. We keep decoded ones.
FRAMING = ("content-encoding", "content-length", "transfer-encoding")


@dataclass(frozen=True)
class Close:
    """How a server closed a WebSocket."""

    code: int
    reason: str = ""


# No frame has this code. It stands for a connection that broke without one.
DROPPED = Close(1006)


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
    gaps: list[int] = field(default_factory=list)
    """On a WebSocket, how many other messages passed before each frame, in either direction. Empty if none did."""
    close: Close | None = None
    """The server closed the WebSocket after this answer."""

    @classmethod
    def from_body(cls, status: int, headers: dict[str, str], body: bytes, ending: Ending = "closed") -> Response:
        return cls(status, headers, sse.frames(body) if sse.is_stream(body) else [body] if body else [], ending)

    @classmethod
    def of(cls, body: Json, status: int = 200, *, stream: bool = False) -> Response:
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
