"""Turns an answer into chunks, pauses and a way to break off."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, repeat
from operator import length_hint

from respkit.traffic import Response

DELIVERIES = ("events", "paced", "whole")


@dataclass(frozen=True)
class Abilities:
    """What an adapter can do."""

    streams: bool = True
    """It hands the body over chunk by chunk."""
    sees_timeouts: bool = True
    """It knows whether the client would ever give up on a silence."""


@dataclass(frozen=True)
class Pause:
    seconds: float


@dataclass(frozen=True)
class AwaitCancel:
    """The client was cancelled here when recording. This is long enough for that to happen again."""

    seconds: float


class Break(Enum):
    refuse = auto()
    drop = auto()
    stall = auto()
    overrun = auto()
    """The client reads on past the point where it stopped when recording."""


Action = bytes | Pause | AwaitCancel | Break


class Player:
    def __init__(self, response: Response, delivery: str = "events") -> None:
        self.response = response
        self.is_read: Callable[[], bool] | None = None
        """A WebSocket says so itself, since it takes the answer whole."""
        self.is_paced = delivery == "paced"
        self._chunks = [response.body] if delivery == "whole" and response.cuts is None else response.chunks()
        self._unread = iter(self._chunks)

    def before_head(self) -> Iterator[Action]:
        """Nothing, unless no answer came at all."""
        if self.response.status:
            return
        if self.response.ending == "abandoned":
            yield self.await_cancel()
        yield Break.stall if self.response.ending in ("stalled", "abandoned") else Break.refuse

    def body(self) -> Iterator[Action]:
        if self.is_paced:
            for milliseconds, chunk in zip(chain(self.response.times, repeat(0)), self._unread, strict=False):
                yield Pause(milliseconds / 1000)
                yield chunk
        yield from self._unread
        if self.response.ending == "dropped":
            yield Break.drop
        elif self.response.ending == "stalled":
            yield Break.stall
        elif self.response.ending == "abandoned":
            yield self.await_cancel()
            yield Break.overrun

    @property
    def read_to_end(self) -> bool:
        """Whether the client has had each event. What may follow the last, such as `[DONE]`, does not count."""
        if self.is_read:
            return self.is_read()
        unread = self._chunks[len(self._chunks) - length_hint(self._unread) :]
        return not unread or not any(b"}" in chunk for chunk in unread)

    def await_cancel(self) -> AwaitCancel:
        return AwaitCancel(sum(self.response.times) / 1000 + 1)
