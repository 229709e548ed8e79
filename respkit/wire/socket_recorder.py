"""Gives each message that arrives on a WebSocket to the request that it answers."""

from dataclasses import dataclass

from respkit.protocol.values import Json, as_dict, as_str
from respkit.traffic import SSE_TYPE, Close, Request
from respkit.traffic.messages import Message, frame_of, message_type
from respkit.traffic.response import DROPPED
from respkit.wire.recorder import Recorder

_ACKNOWLEDGED = ("response.steer", "response.inject", "content_part_buffer")


@dataclass(eq=False)
class _Asked:
    request: Request
    recorder: Recorder
    last: int
    """Where on the connection its latest message stands."""
    has_response: bool
    """A steer gets one too, if it starts a successor."""
    has_heard: bool = False

    @property
    def is_running(self) -> bool:
        return self.has_response and not self.recorder.complete


class SocketRecorder:
    def __init__(self) -> None:
        self._asked: list[_Asked] = []
        self._running: list[_Asked] = []
        self._by_response: dict[str, _Asked] = {}
        self._passed = 0

    def sent(self, request: Request, recorder: Recorder) -> None:
        """The handshake comes first, and gets what the server says unasked."""
        if not request.opens_socket:
            recorder.head(200, SSE_TYPE)
        self._passed += 1
        self._asked.append(_Asked(request, recorder, self._passed, request.creates))
        self._running = [each for each in [*self._running, self._asked[-1]] if each.is_running]

    def received(self, message: Message) -> None:
        event = message.event
        kind, response_id = as_str(event.get("type")), as_str(as_dict(event.get("response")).get("id"))
        owner = self._by_response.get(response_id) or self._acknowledged(kind) or self._owner(event, kind)
        if response_id:
            self._by_response[response_id] = owner
        owner.recorder.take_message(frame_of(message, kind), self._passed - owner.last)
        owner.has_heard = True
        self._passed = owner.last = self._passed + 1

    def end(self, close: Close | None) -> None:
        """`close` is None if the client left first."""
        last = max(self._asked, key=lambda each: each.last, default=None)
        for each in self._asked:
            if close is None or (each is not last and each.is_running):
                each.recorder.end("abandoned" if close is None else "dropped")
            elif close == DROPPED and each.is_running:
                each.recorder.end("dropped")
            else:
                each.recorder.end("closed", close if each is last else None)

    def _acknowledged(self, kind: str) -> _Asked | None:
        family = next((name for name in _ACKNOWLEDGED if kind.startswith(name)), None)
        if family is None and kind != "error":
            return None
        others = [each for each in self._asked if each.request.method == "SEND"]
        others = [each for each in others if message_type(each.request).startswith(family or _ACKNOWLEDGED)]
        unheard = next((each for each in others if not each.has_heard), None)
        return unheard or (others[-1] if family and others else None)

    def _owner(self, event: Json, kind: str) -> _Asked:
        lane, running = as_str(event.get("stream_id")), [each for each in self._running if each.is_running]
        # A lane runs its requests in order. Some servers leave the lane out.
        if candidates := [each for each in running if each.request.lane == lane] or running:
            return candidates[0]
        steers = [each for each in self._asked if message_type(each.request) == "response.steer"]
        if kind == "response.created" and steers and not steers[-1].has_response:
            steers[-1].has_response = True
            self._running.append(steers[-1])
            return steers[-1]
        return max(self._asked, key=lambda each: each.last)
