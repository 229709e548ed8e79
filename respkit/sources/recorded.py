"""Answers from cassettes."""

from collections import Counter
from collections.abc import Callable, Iterable
from copy import replace
from functools import cached_property

from respkit.cassette import Cassette
from respkit.checks.rulebook import Precedent
from respkit.review.mask import Mask
from respkit.scrubbing.redactions import restore_identities
from respkit.sources.routing import MAX_REPEATS, Match, NoMatch, Router, Routes, Why
from respkit.sources.source import Answer, Miss, Remedy, Reply
from respkit.traffic import Exchange, Request
from respkit.traffic.messages import message_type


class Recorded:
    """Each request gets its own answer, or none."""

    def __init__(self, cassette: Cassette, mask: Mask) -> None:
        self._cassette = cassette
        self._router = Router(cassette, mask)
        self.routes = self._router.routes

    def answer(self, request: Request) -> Reply:
        found = self._router.match(request)
        if isinstance(found, Match):
            return _answer(self.routes, found, request)
        nearest = None if found.nearest is None else self._cassette.exchanges[found.nearest]
        remedy = Remedy.record_again if self._cassette.scripted else Remedy.record_new
        days = frozenset(self._cassette.todays)
        return Miss(_reason(found, request), remedy, nearest, days, nearest.answered_at if nearest else "")


class Unchanged:
    """Only a request that is just as it was recorded gets its answer, and only a GET gets it twice."""

    def __init__(self, cassette: Cassette, mask: Mask) -> None:
        self.routes = Routes(cassette, mask)
        self._played: set[int] = set()

    def answer(self, request: Request) -> Reply:
        indexes = self.routes.of(request)
        candidates = [index for index in indexes if index not in self._played]
        if request.only_reads:
            candidates += reversed(indexes)
        index = self.routes.same(self.routes.comparable(request), candidates)
        if index is None:
            return Miss("it is not recorded.")
        self._played.add(index)
        return _answer(self.routes, Match(index, True), request)


class Closest:
    """Any request gets the answer that fits it best, however often. For a server, and for another plugin's cassette."""

    def __init__(self, cassette: Cassette, mask: Mask) -> None:
        self.routes = Routes(cassette, mask)
        self._plays: Counter[int] = Counter()

    def answer(self, request: Request) -> Reply:
        # A second round gets the answers in the order of the first.
        indexes = sorted(self.routes.of(request), key=self._plays.__getitem__)
        if not indexes:
            return Miss(_reason(NoMatch(Why.no_such_route), request), Remedy.record_again)
        sent = self.routes.comparable(request)
        index = self.routes.same(sent, indexes)
        match = Match(self._most_alike(request, indexes), False) if index is None else Match(index, True)
        self._plays[match.index] += 1
        return _answer(self.routes, match, request)

    def _most_alike(self, request: Request, indexes: list[int]) -> int:
        sent = self.routes.comparable(request)
        unplayed = [index for index in indexes if not self._plays[index]]
        return self.routes.most_alike(sent, self.routes.at_same_point(sent, unplayed or indexes))


class Elsewhere:
    """The answer that the very same request got in another cassette. Those are read when they are first needed."""

    def __init__(self, cassettes: Callable[[], Iterable[Cassette]], mask: Mask) -> None:
        self._cassettes, self._mask = cassettes, mask

    @cached_property
    def _routes(self) -> list[Routes]:
        return [Routes(cassette, self._mask) for cassette in self._cassettes()]

    def answer(self, request: Request) -> Reply:
        for routes in self._routes:
            index = routes.same(routes.comparable(request), routes.of(request))
            if index is not None:
                return replace(_answer(routes, Match(index, True), request), index=None)
        return Miss(f"no cassette holds this {_name(request)}.", Remedy.record_again)


def _answer(routes: Routes, match: Match, request: Request) -> Answer:
    recorded = routes.cassette.exchanges[match.index]
    exchange = recorded.answering(request)
    if (restored := restore_identities(exchange.response, request)) is not exchange.response:
        exchange = Exchange(request, restored, source=exchange.source)
    if routes.cassette.scripted:
        precedent = Precedent(request.fields) if recorded.response.status in (400, 404) else None
    else:
        body = request.fields if match.exact else recorded.request.fields
        precedent = Precedent(body, lambda: routes.walk.moments[match.index].carrier)
    return Answer(exchange, match.index, match.exact, precedent)


def _name(request: Request) -> str:
    if request.on_socket and request.route:
        return message_type(request)
    return f"{request.method} {'' if request.route else request.host}{request.parts.path}"


def _reason(found: NoMatch, request: Request) -> str:
    name, nearest = _name(request), (found.nearest or 0) + 1
    return {
        Why.no_such_route: f"nothing is recorded for {name}.",
        Why.one_more: f"the client sent one more {name}. It is most like exchange {nearest}, which is already played.",
        Why.toss_up: f"a changed {name} is as like exchange {nearest} as exchange {(found.rival or 0) + 1}.",
        Why.taken: f"the client sent one more {name} before that of exchange {nearest}, and it got that one's answer.",
        Why.endless: f"the client has sent the {name} of exchange {nearest} over {MAX_REPEATS} times.",
    }[found.why]
