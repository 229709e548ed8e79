"""Puts a trace in the order in which it is judged. Only requests that were under way together may change places."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from msgspec import Struct

from respkit.cassette import Cassette
from respkit.protocol.values import as_str, canonical
from respkit.review.transcript import conversation_key
from respkit.session import Sender, Step
from respkit.traffic import Concurrency, Exchange


class Sent(Struct, frozen=True):
    exchange: Exchange
    index: int | None = None
    """Of the recorded exchange that answered it."""
    exact: bool = True
    sender: Sender = Sender()

    @classmethod
    def of(cls, step: Step) -> Sent:
        return cls(step.exchange, step.index, step.answer is None or step.answer.exact, step.sender)


def as_judged(sent: Sequence[Sent], recorded: Cassette) -> list[Sent]:
    """Without repeated GETs, and with those that ran side by side in the recording's order."""
    sent = _without_repeated_reads(sent)
    group_of = _groups(sent, recorded)
    ordered: list[Sent] = []
    for group, members in groupby(sent, group_of):
        run = list(members)
        ordered += run if group is None else _in_recorded_order(run, recorded)
    return ordered


def with_unplayed(sent: list[Sent], recorded: Cassette, may_go_unplayed: Callable[[Exchange], bool]) -> list[Sent]:
    """As if the client had also sent those that it need not, each where it was recorded."""
    played = {each.index for each in sent}
    filled = list(sent)
    for index, exchange in enumerate(recorded.exchanges):
        if index not in played and may_go_unplayed(exchange):
            later = (at for at, each in enumerate(filled) if _comes_after(each, exchange, index))
            filled.insert(next(later, len(filled)), Sent(exchange, index))
    return filled


def _comes_after(sent: Sent, exchange: Exchange, index: int) -> bool:
    if sent.exchange.teardown != exchange.teardown:
        return sent.exchange.teardown
    return sent.index is not None and sent.index > index


def _without_repeated_reads(sent: Sequence[Sent]) -> list[Sent]:
    seen: set[int] = set()
    kept = []
    for each in sent:
        if not (each.exchange.request.only_reads and each.index in seen):
            kept.append(each)
        if each.index is not None:
            seen.add(each.index)
    return kept


def _groups(sent: Sequence[Sent], recorded: Cassette) -> Callable[[Sent], object]:
    # Where the cassette does not say, the order counts only if this run has nothing that could race.
    is_one_group = not recorded.knows_senders and _may_race({each.sender for each in sent})

    def group_of(each: Sent) -> object:
        if each.index is None:
            return None
        if not recorded.knows_senders:
            return ("all", each.exchange.teardown) if is_one_group else None
        concurrency = recorded.exchanges[each.index].concurrency
        return (concurrency.group, each.exchange.teardown) if concurrency else None

    return group_of


def _may_race(senders: set[Sender]) -> bool:
    return len(senders) > 1 or any(sender.thread for sender in senders)


def _in_recorded_order(members: list[Sent], recorded: Cassette) -> list[Sent]:
    """Two that one thread or task sent, both then and now, still show it if they have changed places."""
    positions = sorted(range(len(members)), key=lambda at: members[at].index or 0)
    ordered = [members[at] for at in positions]
    slots: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for slot, each in enumerate(ordered):
        if concurrency := recorded.exchanges[each.index or 0].concurrency:
            slots[each.sender, concurrency.sender].append((concurrency.arrival, slot))
    for pairs in slots.values():
        by_recorded_arrival = [slot for _, slot in sorted(pairs)]
        by_arrival_now = sorted(positions[slot] for slot in by_recorded_arrival)
        for slot, position in zip(by_recorded_arrival, by_arrival_now, strict=True):
            ordered[slot] = members[position]
    return ordered


def as_recorded(steps: Sequence[Step]) -> list[Exchange]:
    """In the order in which they began. Those that ran side by side are marked, and sorted so that no race shows."""
    topics = _topics(steps)
    exchanges = []
    for number, group in enumerate(_side_by_side(steps, topics), 1):
        senders = list(dict.fromkeys(steps[at].sender for at in group))
        if len(senders) == 1:
            exchanges += [steps[at].exchange for at in group]
            continue
        for at in sorted(group, key=lambda at: (steps[at].exchange.teardown, topics[at])):
            concurrency = Concurrency(number, senders.index(steps[at].sender) + 1, at + 1)
            exchanges.append(replace(steps[at].exchange, concurrency=concurrency))
    return exchanges


def _topics(steps: Sequence[Step]) -> list[bytes]:
    """What each request is about. It is the same for all of one conversation."""
    by_response: dict[str, bytes] = {}
    by_sender: dict[Sender, bytes] = {}
    topics = []
    for step in steps:
        request = step.exchange.request
        refers_to = as_str(request.fields.get("previous_response_id")) or [*request.route.split("/"), "", ""][2]
        if refers_to in by_response:
            topic = by_response[refers_to]
        elif request.creates:
            topic = conversation_key(request.json)
        else:
            topic = by_sender.get(step.sender) or canonical([request.parts.path, request.query, request.payload])
        if step.exchange.has_turn and step.exchange.turn.id:
            by_response[step.exchange.turn.id] = topic
        if request.route:
            by_sender[step.sender] = topic
        topics.append(topic)
    return topics


def _side_by_side(steps: Sequence[Step], topics: list[bytes]) -> list[range]:
    """Runs of requests that overlap. Replay has no latency, so a run goes on as long as any of its members does."""
    last_of: dict[object, int] = {}
    for at, step in enumerate(steps):
        last_of[step.sender] = last_of[topics[at]] = at
    spans = [step.under_way or (0, 0) for step in steps]
    groups = []
    start = 0
    while start < len(steps):
        end, busy_until = start, spans[start][1]
        if start + 1 < len(steps) and spans[start + 1][0] < busy_until:
            at = start
            while at <= end:
                busy_until = max(busy_until, spans[at][1])
                end = max(end, last_of[steps[at].sender], last_of[topics[at]])
                if at == end and at + 1 < len(steps) and spans[at + 1][0] < busy_until:
                    end += 1
                at += 1
        groups.append(range(start, end + 1))
        start = end + 1
    return groups
