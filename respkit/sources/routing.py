"""Finds the recorded exchange that answers a request. Whether the request is right is judged elsewhere."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial, reduce

from msgspec import Struct

from respkit.cassette import Cassette
from respkit.protocol.models import is_loopback, origin_of
from respkit.protocol.values import Json
from respkit.review.days import Day, today
from respkit.review.mask import Mask
from respkit.scrubbing.redactions import REDACTED, behind_marks
from respkit.sources.likeness import Comparable
from respkit.traffic import Request
from respkit.traffic.conversation import Moment, walk
from respkit.traffic.messages import message_type

MAX_REPEATS = 100


class Match(Struct, frozen=True):
    index: int
    exact: bool


class Why(Enum):
    no_such_route = auto()
    one_more = auto()
    toss_up = auto()
    taken = auto()
    """Its answer has gone to a request that was only like it."""
    endless = auto()


@dataclass(frozen=True)
class NoMatch:
    why: Why
    nearest: int | None = None
    rival: int | None = None


class _Walk(Struct, dict=True):
    """It parses each answer, so it waits until a request is not as recorded."""

    cassette: Cassette

    @cached_property
    def moments(self) -> list[Moment]:
        return list(walk(self.cassette.exchanges))

    def history(self, index: int) -> list[Json]:
        return self.moments[index].history


class Routes:
    """A cassette's requests, by where they went."""

    def __init__(self, cassette: Cassette, mask: Mask) -> None:
        self.cassette, self._mask = cassette, mask
        self.walk = _Walk(cassette)
        self.recorded: list[Comparable] = []
        self._indexes: dict[str, list[int]] = {}
        for index, exchange in enumerate(cassette.exchanges):
            self.recorded.append(Comparable(exchange.request, mask, partial(self.walk.history, index)))
            self._indexes.setdefault(self._key(exchange.request), []).append(index)

    @cached_property
    def _api_hosts(self) -> set[str]:
        return {exchange.request.host for exchange in self.cassette.exchanges if exchange.request.route}

    def _key(self, request: Request) -> str:
        if request.warms_up:
            return "warm-up"
        if request.route and request.method == "SEND":
            return message_type(request)
        if request.route:
            return f"{request.method} {request.route}"
        # A test that was recorded with a base URL replays without one.
        to_api = request.host in self._api_hosts or is_loopback(request.host) or origin_of(request.url) == "openai"
        return f"{request.method} {'api' if to_api else request.host} {self._mask.apply(request.parts.path)}"

    def of(self, request: Request) -> list[int]:
        key = self._key(request)
        if key in self._indexes:
            return self._indexes[key]
        # A key may have been part of the path.
        return next((each for name, each in self._indexes.items() if REDACTED in name and behind_marks(key, name)), [])

    def has(self, request: Request) -> bool:
        return bool(self.of(request))

    def comparable(self, request: Request) -> Comparable:
        return Comparable(request, self._mask)

    def same(self, sent: Comparable, indexes: list[int]) -> int | None:
        for index in indexes:
            if sent.is_same_as(self.recorded[index]):
                return index
        if indexes and (now := today()) != self._todays:
            days = frozenset(now | self._todays)
            return next((i for i in indexes if sent.on_days(days).is_same_as(self.recorded[i].on_days(days))), None)
        return None

    @cached_property
    def _todays(self) -> set[Day]:
        return self.cassette.todays

    def at_same_point(self, sent: Comparable, indexes: list[int]) -> list[int]:
        """Those at the same point of a conversation, or else all."""
        return [index for index in indexes if self.recorded[index].follows == sent.follows] or indexes

    def most_alike(self, sent: Comparable, indexes: list[int]) -> int:
        """Of several that are as alike, the first."""

        def better(one: int, other: int) -> int:
            return other if sent.likeness(self.recorded[other]) > sent.likeness(self.recorded[one]) else one

        # Unlike `max`, this measures nothing when there is only one.
        return reduce(better, indexes)


class Router:
    """No request gets another's answer."""

    def __init__(self, cassette: Cassette, mask: Mask) -> None:
        self.routes = Routes(cassette, mask)
        # An older cassette may have been approved when the order of arrival settled a toss-up.
        self._settles_by_order = not cassette.knows_senders
        self._plays = [0] * len(cassette.exchanges)
        self._changed: dict[int, Comparable] = {}
        """The request that each exchange was played to, where that is not the recorded one."""

    def match(self, request: Request) -> Match | NoMatch:
        indexes = self.routes.of(request)
        if not indexes:
            return NoMatch(Why.no_such_route)
        sent = self.routes.comparable(request)
        unplayed = [index for index in indexes if not self._plays[index]]
        if (index := self.routes.same(sent, unplayed)) is not None:
            found: Match | NoMatch = Match(index, exact=True)
        else:
            played = [index for index in reversed(indexes) if self._plays[index]]
            found = self._repeat(sent, played, unplayed) or self._changed_request(sent, played, unplayed)
        if isinstance(found, Match):
            self._plays[found.index] += 1
            if not found.exact:
                self._changed[found.index] = sent
        return found

    def _repeat(self, sent: Comparable, played: list[int], unplayed: list[int]) -> Match | NoMatch | None:
        index = self.routes.same(sent, [index for index in played if index not in self._changed])
        if index is None and (taken := self.routes.same(sent, played)) is not None:
            return NoMatch(Why.taken, taken)
        if index is None:
            index = next((i for i in played if i in self._changed and sent.is_same_as(self._changed[i])), None)
        if index is None:
            return None
        if index in self._changed and self._has_twin(index, unplayed):
            return None
        if self._plays[index] > MAX_REPEATS and not sent.request.only_reads:
            return NoMatch(Why.endless, index)
        return Match(index, exact=index not in self._changed)

    def _has_twin(self, index: int, unplayed: list[int]) -> bool:
        return self.routes.same(self.routes.recorded[index], unplayed) is not None

    def _changed_request(self, sent: Comparable, played: list[int], unplayed: list[int]) -> Match | NoMatch:
        routes, recorded = self.routes, self.routes.recorded
        if not unplayed:
            return NoMatch(Why.one_more, routes.most_alike(sent, routes.at_same_point(sent, played)))
        candidates = routes.at_same_point(sent, unplayed)
        best = routes.most_alike(sent, candidates)
        for index in played:
            if recorded[index].follows == recorded[best].follows and sent.prefers(recorded[index], recorded[best]):
                return NoMatch(Why.one_more, index)
        for index in candidates:
            is_rival = index != best and not recorded[index].is_same_as(recorded[best])
            if is_rival and not sent.prefers(recorded[best], recorded[index]):
                if self._settles_by_order:
                    return Match(min(best, index), exact=False)
                return NoMatch(Why.toss_up, best, index)
        return Match(best, exact=False)
