"""Turns the answers of one WebSocket into messages, in the order in which they were recorded."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat

from respkit.protocol.grammar import TERMINAL
from respkit.protocol.values import as_str
from respkit.traffic import Close, Request
from respkit.traffic.messages import Message, in_lane, messages_of
from respkit.traffic.response import DROPPED
from respkit.wire.player import AwaitCancel, Break, Pause, Player


@dataclass(frozen=True)
class AwaitClient:
    """When recording, the client said something before the server went on, such as a steer."""


SocketAction = Message | Close | Pause | AwaitCancel | AwaitClient | Break


class _Answer:
    def __init__(self, request: Request, player: Player) -> None:
        self.request, self.player = request, player
        response, messages = player.response, messages_of(player.response)
        if messages and (request.lane or b'"stream_id"' in messages[0].data) and request.creates:
            # A server that echoes the lane on some events only is played as it was recorded.
            if as_str(messages[0].event.get("stream_id")) != request.lane or not response.times:
                messages = [in_lane(message, request.lane) for message in messages]
        ends = (at for at in reversed(range(len(messages))) if as_str(messages[at].event.get("type")) in TERMINAL)
        self.terminal = next((messages[at] for at in ends), None)
        gaps, times = chain(response.gaps, repeat(0)), chain(response.times if player.is_paced else (), repeat(0))
        self.waiting = deque(zip(gaps, times, messages, strict=False))
        self.last = 0
        """Where on the connection its latest message stands."""

    @property
    def due(self) -> int:
        return self.last + self.waiting[0][0] if self.waiting else 0

    def ending(self) -> SocketAction | None:
        response = self.player.response
        if response.close:
            return response.close
        if response.ending == "dropped" or (not response.status and response.ending == "closed"):
            return DROPPED
        if self.terminal or not self.request.creates:
            return None
        if response.ending == "closed":
            return Close(1000)
        return Break.stall if response.ending == "stalled" else self.player.await_cancel()


class SocketPlayer:
    def __init__(self) -> None:
        self.delivered = 0
        self.received = 0
        """The messages that the client has taken from its library, where that can be seen."""
        self.counts_received = False
        self._passed = 0
        self._arrived: deque[_Answer] = deque()
        self._playing: list[_Answer] = []

    def add(self, request: Request, player: Player) -> None:
        player.is_read = lambda: not self.counts_received
        self._arrived.append(_Answer(request, player))

    def stop_waiting(self) -> None:
        """The client has not said what it said when recording."""
        self._passed = min((answer.due for answer in self._playing), default=self._passed)

    def actions(self) -> Iterator[SocketAction]:
        """All that can happen now. A request is taken in only when nothing is due, as happened when recording."""
        while True:
            answer = next((each for each in self._playing if each.due <= self._passed), None)
            if answer:
                yield from self._next_of(answer)
            elif self._arrived:
                self._playing.append(self._arrived.popleft())
                self._passed = self._playing[-1].last = self._passed + 1
            else:
                break
        if self._playing:
            is_stalled = any(each.player.response.ending == "stalled" for each in self._playing)
            yield Break.stall if is_stalled else AwaitClient()

    def _next_of(self, answer: _Answer) -> Iterator[SocketAction]:
        if not answer.waiting:
            self._playing.remove(answer)
            if ending := answer.ending():
                yield ending
            return
        gap, milliseconds, message = answer.waiting.popleft()
        if milliseconds:
            answer.waiting.appendleft((gap, 0, message))
            yield Pause(milliseconds / 1000)
            return
        self._passed = answer.last = self._passed + 1
        self.delivered += 1
        if message is answer.terminal or not (answer.terminal or answer.waiting):
            needed = self.delivered
            answer.player.is_read = lambda: not self.counts_received or self.received >= needed
        yield message
