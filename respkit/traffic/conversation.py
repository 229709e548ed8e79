"""The one walk over a conversation, for checks, transcripts, views and verdicts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from respkit.protocol.grammar import input_items, new_items
from respkit.protocol.values import Json, as_str
from respkit.traffic.exchange import Exchange
from respkit.traffic.ledger import Ledger


class Conversation:
    """What the server knows after the exchanges so far."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self._histories: dict[str, list[Json]] = {}

    def history(self, body: Json) -> list[Json]:
        """All that the model sees for this request, with a `previous_response_id` chain expanded."""
        return self._histories.get(as_str(body.get("previous_response_id")), []) + input_items(body)

    def add(self, exchange: Exchange, number: int) -> None:
        if not exchange.has_turn:
            return
        turn, body = exchange.turn, exchange.request.fields
        if not body and turn.id in self.ledger.responses:
            # A retrieve has no body. The response is still the answer to the request that created it.
            body = self.ledger.responses[turn.id][0]
        self.ledger.add(body, turn, number)
        if turn.id:
            self._histories[turn.id] = self.history(body) + turn.items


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
        yield Moment(exchange, number, conversation.ledger, history, new_items(items, earlier))
        conversation.add(exchange, number)
        earlier = items or earlier
