"""A conversation as plain data for a report."""

from contextlib import suppress
from dataclasses import dataclass, field

from respkit.protocol.grammar import kind_of
from respkit.protocol.values import Json, as_str
from respkit.review.conversation import describe, ending_of, heading_of
from respkit.traffic import Exchange
from respkit.traffic.conversation import Moment, walk

_MOST_TEXT = 2000


@dataclass
class Said:
    speaker: str
    text: str
    issued_as: str = ""
    """For a reasoning item, where it was issued, as `response.output`."""


@dataclass
class TurnView:
    heading: str
    sent: list[Said] = field(default_factory=list)
    """What the request has that is new."""
    received: list[Said] = field(default_factory=list)
    ending: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None


def conversation_of(exchanges: list[Exchange]) -> list[TurnView]:
    """The exchanges are scrubbed already."""
    return [_turn(moment) for moment in walk(each for each in exchanges if not each.opened_socket)]


def _turn(moment: Moment) -> TurnView:
    exchange, request = moment.exchange, moment.exchange.request
    view = TurnView(heading_of(request), ending=ending_of(exchange))
    if moment.number == 1 and (instructions := as_str(request.fields.get("instructions"))):
        view.sent.append(Said("instructions", _cut(instructions)))
    for item in moment.new_items:
        source = moment.ledger.source(item)
        if source is None:
            view.sent.append(_said(item))
        elif kind_of(item) == "reasoning":
            how = "with its blob" if item.get("encrypted_content") else "without a blob"
            view.sent.append(Said("reasoning", f"goes back, {how}", f"{source.number}.{source.index}"))
    if exchange.has_turn:
        turn = exchange.turn
        view.received = [_said(item, f"{moment.number}.{index}") for index, item in enumerate(turn.items)]
        view.input_tokens, view.output_tokens = turn.usage.prompt, turn.usage.output
        view.dollars = _price(exchange)
    return view


def _said(item: Json, place: str = "") -> Said:
    speaker, text = describe(item)
    return Said(speaker, _cut(text), place if kind_of(item) == "reasoning" else "")


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_TEXT else f"{text[:_MOST_TEXT]}... ({len(text):,} characters)"


def _price(exchange: Exchange) -> float | None:
    from respkit.client import cost

    with suppress(ImportError):
        return cost(exchange.turn)
    return None
