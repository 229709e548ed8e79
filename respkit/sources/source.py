"""What a source is, what it can reply, and the ways to combine sources."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Protocol

from msgspec import Struct

from respkit.checks.rulebook import Checked, Precedent
from respkit.traffic import Exchange, Request

Position = tuple[int | None, int | None]


class Remedy(Enum):
    record = "once"
    record_again = "all"
    record_new = "new"
    approve = "approve"


class Answer(Struct, frozen=True):
    exchange: Exchange
    index: int | None = None
    """Where it stands in the cassette, if it is from there."""
    exact: bool = True
    """Whether the request is the one that it was recorded for."""
    precedent: Precedent | None = None
    scripted: int | None = None
    """Where it stands in the script, if it is from there."""
    quirks: tuple[str, ...] = ()
    checked: Checked | None = None
    """What the rules say of the request, if it has been checked already."""

    @property
    def position(self) -> Position:
        return self.scripted, self.index


class Forward(Struct, frozen=True):
    """The real server is to answer."""

    on_end: Callable[[Exchange], None]


class Miss(Struct, frozen=True):
    reason: str
    remedy: Remedy | None = None
    nearest: Exchange | None = None
    """The recorded exchange to show the request's difference from."""
    days: frozenset[str] = frozenset()
    """What that one meant by today."""
    answered_at: str = ""
    """The URL whose rules hold, if it is not the request's own."""


Reply = Answer | Forward | Miss


class Source(Protocol):
    def answer(self, request: Request) -> Reply: ...


class FirstOf(Struct, frozen=True):
    sources: Sequence[Source]
    blames_last: bool = False
    """Whether the last source's miss says more than the first's."""

    def answer(self, request: Request) -> Reply:
        misses = []
        for source in self.sources:
            reply = source.answer(request)
            if not isinstance(reply, Miss):
                return reply
            misses.append(reply)
        return misses[-1 if self.blames_last else 0]


class Either(Struct, frozen=True):
    condition: Callable[[Request], bool]
    then: Source
    otherwise: Source

    def answer(self, request: Request) -> Reply:
        source = self.then if self.condition(request) else self.otherwise
        return source.answer(request)
