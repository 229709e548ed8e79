"""What only a WebSocket asks for, so that a script, or a recording of HTTP, can be played over one."""

from itertools import count

from respkit.protocol import Usage
from respkit.protocol.values import Json
from respkit.sources.source import Answer, Miss, Reply
from respkit.traffic import Exchange, Request, Response


class SocketDefaults:
    def __init__(self) -> None:
        self._warm_ups = count(1)

    def answer(self, request: Request) -> Reply:
        if request.opens_socket:
            return Answer(Exchange(request, Response(101)))
        if not request.warms_up:
            return Miss("It is no handshake and no warm-up.")
        warmed: Json = {
            "id": f"resp_warm_up_{next(self._warm_ups)}",
            "object": "response",
            "created_at": 1_800_000_000,
            "status": "completed",
            "model": request.fields.get("model"),
            "output": [],
            "usage": Usage().to_wire(),
        }
        return Answer(Exchange(request, Response.of(warmed, stream=True)))
