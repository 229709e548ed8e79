"""Retrieving, polling, cancelling and resuming, for recordings that hold none of those calls."""

from functools import cached_property
from urllib.parse import parse_qsl

from respkit.protocol import sse
from respkit.protocol.emitter import emit, unfinished
from respkit.protocol.errors import error_body
from respkit.traffic import SSE_TYPE, Exchange, Request, Response


class Store:
    def __init__(self, recorded: list[Exchange]) -> None:
        self._recorded = recorded
        self._played: list[Exchange] = []
        self._known: dict[str, Exchange] = {}
        self._background: dict[str, str] = {}
        self._first = next((e.request for e in recorded if e.request.route), None)

    def recorded_url(self, path: str, query: str) -> str | None:
        """A path below the base URL, at the recording's own base URL."""
        if not self._first:
            return None
        parts = self._first.parts
        base = parts.path[: parts.path.rindex(self._first.route)]
        own = "&".join(pair for pair in parts.query.split("&") if pair.startswith("api-version="))
        return parts._replace(path=base + path.removeprefix(base), query=query or own).geturl()

    def keep(self, exchange: Exchange) -> Response | None:
        """Note a played exchange. Gives the answer in its place if the client asked for the background."""
        self._played.append(exchange)
        body = exchange.request.fields
        if body.get("background") and not exchange.request.streams and exchange.finished:
            self._background[exchange.turn.id] = "queued"
            return Response.of(unfinished(exchange.result, "queued") | {"background": True})
        return None

    def answer(self, request: Request) -> Response | None:
        _, _, response_id, action, *_ = [*request.route.split("/"), "", "", ""]
        if not response_id or (request.method, action) not in (("GET", ""), ("POST", "cancel")):
            return None
        exchange = self._find(response_id)
        if exchange is None:
            return None
        if exchange.request.fields.get("store") is False and not exchange.request.fields.get("background"):
            return Response.of(error_body(f"Response with id '{response_id}' not found."), 404)
        state = self._background.get(response_id)
        if action and not state:
            return Response.of(error_body("Only a background response that is still running can be cancelled."), 400)
        query = dict(parse_qsl(request.parts.query))
        if query.get("stream") == "true" and state != "cancelled":
            return _resume(exchange, query.get("starting_after", "-1"))
        if action or state in ("queued", "cancelled"):
            state = self._background[response_id] = "in_progress" if state == "queued" and not action else "cancelled"
            return Response.of(unfinished(exchange.result, state) | {"background": True})
        self._background.pop(response_id, None)
        return Response.of(exchange.result)

    def _find(self, response_id: str) -> Exchange | None:
        # Parsed only now, since most clients never ask.
        self._known |= {each.turn.id: each for each in self._played if each.finished}
        self._played = []
        return self._known.get(response_id) or self._by_id.get(response_id)

    @cached_property
    def _by_id(self) -> dict[str, Exchange]:
        return {each.turn.id: each for each in self._recorded if each.finished}


def _resume(exchange: Exchange, after: str) -> Response:
    if not after.removeprefix("-").isdecimal():
        return Response.of(error_body("Invalid 'starting_after': expected an integer.", param="starting_after"), 400)
    events = sse.events(exchange.response.body) if exchange.response.streamed else emit(exchange.result)
    numbered = [event for index, event in enumerate(events) if event.get("sequence_number", index) > int(after)]
    return Response(200, dict(SSE_TYPE), [sse.frame(event) for event in numbered])
