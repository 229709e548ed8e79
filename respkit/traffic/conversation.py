"""The one walk over a conversation, for checks, transcripts, views and verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from respkit.protocol.grammar import input_items, new_items
from respkit.protocol.values import Json, as_str, canonical
from respkit.traffic.exchange import Exchange
from respkit.traffic.ledger import Carrier, Ledger
from respkit.traffic.request import Request


class Conversation:
    """What the server knows after the exchanges so far."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self._histories: dict[str, list[Json]] = {}
        self._connections: dict[str, int] = {}
        """The one that each response came on."""
        self._cached: dict[int, dict[str, str]] = defaultdict(dict)
        """For each connection, the latest response of each lane."""
        self._too_big: set[bytes] = set()

    def inherited(self, body: Json) -> list[Json] | None:
        return self._histories.get(as_str(body.get("previous_response_id")))

    def carrier(self, request: Request) -> Carrier:
        if not request.on_socket:
            return Carrier()
        parent, cached = as_str(request.fields.get("previous_response_id")), self._cached[request.connection]
        has_seen_parent = self._connections.get(parent) == request.connection
        return Carrier(
            on_socket=True,
            has_seen_parent=has_seen_parent,
            has_evicted_parent=has_seen_parent and parent not in cached.values(),
            lanes=len({*cached, request.lane} - {""}),
            was_too_big=bool(self._too_big) and canonical(request.json) in self._too_big,
        )

    def history(self, body: Json) -> list[Json]:
        """All that the model sees for this request, with a `previous_response_id` chain expanded."""
        return (self.inherited(body) or []) + input_items(body)

    def add(self, exchange: Exchange, number: int) -> None:
        if exchange.request.on_socket:
            self._add_to_connection(exchange)
        if not exchange.has_turn:
            return
        turn, body = exchange.turn, exchange.request.fields
        if not body and turn.id in self.ledger.responses:
            # A retrieve has no body. The response is still the answer to the request that created it.
            body = self.ledger.responses[turn.id][0]
        self.ledger.add(body, turn, number)
        if turn.id:
            self._histories[turn.id] = self.history(body) + turn.items

    def _add_to_connection(self, exchange: Exchange) -> None:
        request, close = exchange.request, exchange.response.close
        cached = self._cached[request.connection]
        if close and close.code == 1009:
            self._too_big.add(canonical(request.json))
        if exchange.has_turn and not exchange.error:
            self._connections[exchange.turn.id] = request.connection
            cached[request.lane] = exchange.turn.id
        elif request.creates and cached.get(request.lane, "") in ("", request.fields.get("previous_response_id")):
            # A continuation that fails evicts its parent.
            cached[request.lane] = ""


@dataclass(frozen=True)
class Moment:
    """An exchange, and the conversation as it stood when the request was sent."""

    exchange: Exchange
    number: int
    """Counts the requests to the Responses API, from 1. It is 0 for any other."""
    ledger: Ledger
    history: list[Json]
    new_items: list[Json]
    """The input that the request before it did not have."""
    carrier: Carrier = Carrier()


def walk(exchanges: Iterable[Exchange]) -> Iterator[Moment]:
    """The ledger grows as the walk goes on, so use each moment before taking the next."""
    conversation = Conversation()
    earlier: list[Json] = []
    number = 0
    for exchange in exchanges:
        request = exchange.request
        if not request.route:
            yield Moment(exchange, 0, conversation.ledger, [], [])
            continue
        number += 1
        items = input_items(request.json)
        history = conversation.history(request.fields)
        carrier = conversation.carrier(request)
        yield Moment(exchange, number, conversation.ledger, history, new_items(items, earlier), carrier)
        conversation.add(exchange, number)
        earlier = items or earlier
