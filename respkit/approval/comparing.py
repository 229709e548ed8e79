"""Compares the requests that were sent with a snapshot, or else with the recording."""

from collections import Counter
from copy import replace
from dataclasses import dataclass
from typing import Literal

from respkit.approval.order import Sent
from respkit.cassette import Cassette
from respkit.protocol.values import clone
from respkit.review.diff import Hunk, hunks
from respkit.review.mask import Mask
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import FORMAT_1, SNAPSHOT, Style, in_format_1, transcript
from respkit.scrubbing import Scrubber
from respkit.scrubbing.redactions import redact_request_like
from respkit.traffic import Exchange, Request
from respkit.traffic.sameness import lost_its_order, order_properties, property_orders

_FORMAT_1_HEADERS = ("openai-beta", "openai-version")


@dataclass(frozen=True)
class Mismatch:
    baseline: Literal["snapshot", "recording"]
    hunks: list[Hunk]


@dataclass(frozen=True)
class Comparison:
    """Both sides, scrubbed alike."""

    sent: list[Sent]
    recorded: Cassette
    mask: Mask

    @classmethod
    def of(cls, sent: list[Sent], recorded: Cassette, mask: Mask, scrubber: Scrubber) -> Comparison:
        recorded = recorded.scrubbed(scrubber)
        marked = []
        for each in sent:
            request = each.exchange.request
            if each.index is not None:
                request = redact_request_like(request, recorded.exchanges[each.index].request, scrubber.learn_value)
            marked.append(each.exchange.answering(request))
        clean = scrubber.exchanges(marked)
        return cls([replace(each, exchange=new) for each, new in zip(sent, clean, strict=True)], recorded, mask)

    def transcript(self, style: Style = SNAPSHOT) -> str:
        return transcript([each.exchange for each in self.sent], self.mask, style)

    def against(self, snapshot: Snapshot | None, expected: list[Exchange]) -> Mismatch | None:
        """`expected` is what the recording says should have been sent."""
        if snapshot is None:
            return self._against_recording([each.exchange for each in self.sent], expected)
        text = self.transcript(FORMAT_1 if snapshot.version == 1 else SNAPSHOT)
        snapshot = Snapshot(self.mask.without_days(snapshot.text))
        if not snapshot.agrees_with(text):
            return Mismatch("snapshot", hunks(snapshot.text, text))
        return self._beyond_format_1(expected) if snapshot.version == 1 else None

    def _against_recording(self, sent: list[Exchange], expected: list[Exchange]) -> Mismatch | None:
        """A cassette is judged on what it holds."""
        style = Style(sort_properties=any(lost_its_order(exchange.request.json) for exchange in expected))
        if not self.recorded.knows_senders:
            style = replace(style, headers=_FORMAT_1_HEADERS)
        old, new = (transcript(exchanges, self.mask, style) for exchanges in (expected, sent))
        return None if old == new else Mismatch("recording", hunks(old, new))

    def _beyond_format_1(self, expected: list[Exchange]) -> Mismatch | None:
        """A snapshot in format 1 has no other calls, headers or order of properties. The cassette has."""
        recorded = self.recorded.exchanges
        played = {id(recorded[each.index]) for each in self.sent if each.index is not None}
        sent = []
        for each in self.sent:
            if not in_format_1(each.exchange):
                sent.append(each.exchange)
            elif each.index is not None:
                sent.append(_with_unapproved_parts(recorded[each.index], each.exchange.request))
        expected = [exchange for exchange in expected if id(exchange) in played or not in_format_1(exchange)]
        return self._against_recording(sent, expected)


def _with_unapproved_parts(recorded: Exchange, sent: Request) -> Exchange:
    body = clone(recorded.request.json)
    order_properties(body, property_orders(sent.json))
    return recorded.answering(replace(recorded.request, headers=sent.headers, json=body))


def is_as_recorded(sent: list[Sent], expected: list[int], recorded: Cassette) -> bool:
    if len(sent) != len(expected):
        return False
    connections = set()
    for each, index in zip(sent, expected, strict=True):
        if each.index != index or not each.exact:
            return False
        connections.add((each.exchange.request.connection, recorded.exchanges[index].request.connection))
    # The same requests share a connection as did then.
    now_to_then = dict(connections)
    return len(connections) == len(now_to_then) == len(set(now_to_then.values()))


def miscounted(sent: list[Sent], expected: list[int]) -> tuple[list[int], list[int]]:
    """The recorded exchanges that were never asked for, and those that were asked for more than once."""
    plays = Counter(each.index for each in sent)
    return [index for index in expected if not plays[index]], [index for index in expected if plays[index] > 1]
