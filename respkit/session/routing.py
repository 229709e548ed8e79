"""Finds the recorded exchange that answers a request. Whether the request is right is judged elsewhere."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from respkit.protocol.grammar import input_items
from respkit.protocol.models import is_loopback, origin_of
from respkit.review.mask import Mask
from respkit.traffic import Exchange, Request


class Probe:
    """A request as routing sees it."""

    def __init__(self, request: Request, mask: Mask) -> None:
        self._request, self._mask = request, mask

    @cached_property
    def whole(self) -> tuple[Any, ...]:
        request = self._request
        query = sorted(parse_qsl(request.parts.query)) if request.parts.query else None
        # To Python, true equals 1.
        flags = {key for key, value in request.fields.items() if isinstance(value, bool) and key in self.body}
        return request.parts.path, query, request.content, self.body, flags

    @cached_property
    def body(self) -> Any:
        return self._mask.apply(self._request.json)

    @cached_property
    def traits(self) -> tuple[Any, ...]:
        """From the most telling to the least. The first two are the point in the conversation."""
        body = self.body if isinstance(self.body, dict) else {}
        items = input_items(body)
        said = [item for item in items if item.get("role") == "user"]
        answered = next((item["call_id"] for item in reversed(items) if item.get("call_id")), None)
        rest = [body.get(key) for key in ("instructions", "tools", "model")]
        return (
            (body.get("previous_response_id"), answered),
            len(said),
            said[:1],
            items[-1:],
            len(items),
            *rest,
        )


class Router:
    def __init__(self, exchanges: list[Exchange], mask: Mask, lenient: bool = False) -> None:
        self.exchanges = exchanges
        self.unplayed = set(range(len(exchanges)))
        self._mask, self._lenient = mask, lenient
        self._plays = [0] * len(exchanges)
        self._probes = [Probe(exchange.request, mask) for exchange in exchanges]
        self._api_hosts = {exchange.request.host for exchange in exchanges if exchange.request.route}
        self._routes: dict[tuple[str, str, str], list[int]] = defaultdict(list)
        for index, exchange in enumerate(exchanges):
            self._routes[self._route(exchange.request)].append(index)

    def _route(self, request: Request) -> tuple[str, str, str]:
        if request.route:
            return request.method, "", request.route
        # A test that was recorded with a base URL replays without one.
        api = request.host in self._api_hosts or is_loopback(request.host) or origin_of(request.url) == "openai"
        return request.method, "api" if api else request.host, request.parts.path

    def on_route(self, request: Request) -> list[int]:
        return self._routes.get(self._route(request), [])

    def take(self, request: Request, scrub: Callable[[Request], Request]) -> tuple[int, bool] | None:
        """The exchange to play, and whether its request is the same."""
        indexes = self.on_route(request)
        fresh = [index for index in indexes if index in self.unplayed]
        # A request that is just like the next recorded one needs no scrubbing to be found.
        if fresh and self._same(Probe(request, self._mask), fresh[0]):
            return self._play(fresh[0], True)
        request = scrub(request)
        probe = Probe(request, self._mask)
        played = [index for index in indexes if index not in self.unplayed]
        if self._lenient:
            # A second round gets the answers in the order of the first.
            again = sorted(played, key=self._plays.__getitem__)
        else:
            again = [index for index in reversed(played) if not self.exchanges[index].strict]
        chosen = next((index for index in fresh + again if self._same(probe, index)), None)
        exact = chosen is not None
        if chosen is None:
            chosen = self.nearest(request, fresh + again)
        return None if chosen is None else self._play(chosen, exact)

    def _play(self, index: int, exact: bool) -> tuple[int, bool]:
        self.unplayed.discard(index)
        self._plays[index] += 1
        return index, exact

    def expects(self, request: Request) -> bool:
        probe = Probe(request, self._mask)
        return any(index in self.unplayed and self._same(probe, index) for index in self.on_route(request))

    def nearest(self, request: Request, indexes: list[int]) -> int | None:
        traits = Probe(request, self._mask).traits

        def likeness(index: int) -> list[bool]:
            return [ours == theirs for ours, theirs in zip(traits, self._probes[index].traits, strict=True)]

        return max(indexes, key=likeness, default=None)

    def _same(self, probe: Probe, index: int) -> bool:
        return probe.whole == self._probes[index].whole
