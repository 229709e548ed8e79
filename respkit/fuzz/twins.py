"""The twin of a failed answer has the same content, and ends well."""

from enum import Enum, auto

from respkit.protocol import sse
from respkit.protocol.emitter import emit, renumber
from respkit.protocol.grammar import TERMINAL
from respkit.traffic import SSE_TYPE, Exchange, Response


class Twin(Enum):
    partial = auto()
    """Its output is what had got through."""
    empty = auto()


def twin_of(failed: Exchange, untouched: Exchange, twin: Twin) -> Response:
    got_through = failed.turn.items if twin is Twin.partial and failed.has_turn else []
    usage = failed.result.get("usage") if got_through else None
    result = untouched.result | {"status": "completed", "output": got_through, "usage": usage}
    if not untouched.response.streamed:
        return Response.of(result)
    events = [event for event in sse.events(failed.response.body) if event["type"] not in TERMINAL]
    events = [*events, emit(result)[-1]] if got_through else emit(result)
    return Response(200, dict(SSE_TYPE), [sse.frame(event) for event in renumber(events)])
