"""What was sent against a snapshot or a recording, and a good recording against an outage."""

from copy import replace

import pytest
from helpers import URL, exchange

from respkit import Cassette
from respkit.approval.comparing import Comparison, is_as_recorded, miscounted
from respkit.approval.order import Sent
from respkit.approval.outages import outages
from respkit.review.mask import Mask
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import FORMAT_1, SNAPSHOT, transcript
from respkit.scrubbing import Scrubber
from respkit.traffic import Exchange, Request, Response


def ask(text="Hi", names="ab", headers=None, **fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    made = exchange({"input": text, "text": {"schema": schema}, **fields}, "Hello")
    return made.answering(replace(made.request, headers=headers or {}))


def refund(amount):
    return Exchange(Request("POST", "https://shop.example.com/refund", json={"amount": amount}), Response())


def key_sorted(made):
    def in_order(value):
        return {key: in_order(value[key]) for key in sorted(value)} if isinstance(value, dict) else value

    return made.answering(replace(made.request, json=in_order(made.request.json)))


def compare(recorded, sent, approved=None, style=SNAPSHOT, knows_senders=True):
    """`sent` has (index, exchange) pairs. Gives the baseline that differs, or None."""
    cassette = Cassette(recorded, knows_senders=knows_senders)
    comparison = Comparison.of([Sent(each, index) for index, each in sent], cassette, Mask(), Scrubber())
    snapshot = None if approved is None else Snapshot(transcript(approved, style=style))
    mismatch = comparison.against(snapshot, comparison.recorded.exchanges)
    assert mismatch is None or mismatch.hunks
    return mismatch and mismatch.baseline


BETA, ANTHROPIC = {"openai-beta": "v2"}, {"anthropic-beta": "v2"}
OLD = {"style": FORMAT_1, "knows_senders": False}
CASES = {
    "as recorded": (None, [ask()], [(0, ask())], {}),
    "changed": ("recording", [ask()], [(0, ask("Bye"))], {}),
    "approved": (None, [ask()], [(0, ask("Bye"))], {"approved": [ask("Bye")]}),
    "as recorded, but not approved": ("snapshot", [ask()], [(0, ask())], {"approved": [ask("Bye")]}),
    "another call is approved": (None, [refund(42)], [(0, refund(7))], {"approved": [refund(7)]}),
    "another call is not": ("snapshot", [refund(42)], [(0, refund(4200))], {"approved": [refund(42)]}),
    "scripted": (None, [], [(None, ask())], {"approved": [ask()]}),
    "a dummy for a secret": (None, [ask("Key REDACTED")], [(0, ask("Key dummy"))], {}),
    "properties": ("recording", [ask()], [(0, ask(names="ba"))], {}),
    "properties, in a sorted file": (None, [key_sorted(ask())], [(0, ask(names="ba"))], {}),
    "a header": ("recording", [ask()], [(0, ask(headers=ANTHROPIC))], {}),
    "a header that an older file lacks": (None, [ask()], [(0, ask(headers=ANTHROPIC))], {"knows_senders": False}),
    "format 1": (None, [ask(), refund(42)], [(0, ask()), (1, refund(42))], {"approved": [ask()], **OLD}),
    "format 1, approved": (None, [ask()], [(0, ask("Bye"))], {"approved": [ask("Bye")], **OLD}),
    "format 1, changed": ("snapshot", [ask()], [(0, ask("Bye"))], {"approved": [ask()], **OLD}),
    "format 1, one less approved": (None, [ask(), ask("More")], [(0, ask())], {"approved": [ask()], **OLD}),
    "format 1, scripted": (None, [], [(None, ask())], {"approved": [ask()], **OLD}),
    "format 1, scrubbed by other rules": (
        None,
        [],
        [(None, ask(secretary="Jane Doe"))],
        {"approved": [ask(secretary="REDACTED")], **OLD},
    ),
    "format 1, another call": ("recording", [refund(42)], [(0, refund(4200))], {"approved": [], **OLD}),
    "format 1, another call is missing": ("recording", [refund(42)], [], {"approved": [], **OLD}),
    "format 1, properties": ("recording", [ask()], [(0, ask(names="ba"))], {"approved": [ask()], **OLD}),
    "format 1, a header": ("recording", [ask()], [(0, ask(headers=BETA))], {"approved": [ask()], **OLD}),
}


@pytest.mark.parametrize(("expected", "recorded", "sent", "more"), CASES.values(), ids=CASES)
def test_comparing(expected, recorded, sent, more):
    assert compare(recorded, sent, **more) == expected


def test_counting():
    first, second = Sent(ask(), 0), Sent(ask(), 1)
    recorded = Cassette([ask(), ask()])
    assert is_as_recorded([first, second], [0, 1], recorded)
    elsewhere = second.exchange.answering(replace(second.exchange.request, connection=7))
    assert not is_as_recorded([first, replace(second, exchange=elsewhere)], [0, 1], recorded)
    assert not is_as_recorded([second, first], [0, 1], recorded)
    assert not is_as_recorded([first, replace(second, exact=False)], [0, 1], recorded)
    assert not is_as_recorded([first], [0, 1], recorded)
    assert miscounted([first, first, second], [0, 1, 2]) == ([2], [0])


def answered(status=200, body=None, ending="closed", method="POST"):
    response = replace(Response.of(body or {}, status), ending=ending)
    return Exchange(Request(method, URL + "/resp_1" * (method == "GET"), json={"model": "m"}), response)


def refused_on_socket(status):
    event = b'data: {"type":"error","status":%d,"error":{"message":"No."}}\n\n' % status
    return Exchange(Request("POST", "wss://api.openai.com/v1/responses", json={"model": "m"}), Response(frames=[event]))


FAILED = {"id": "resp_1", "status": "failed", "output": []}


@pytest.mark.parametrize(
    ("exchanges", "expected"),
    [
        ([ask(), refund(1)], set()),
        ([answered(0)], {"no answer"}),
        ([answered(503), refund(1)], {"HTTP 503"}),
        ([answered(401)], {"HTTP 401"}),
        ([answered(400)], set()),
        ([refused_on_socket(503)], {"HTTP 503"}),
        ([refused_on_socket(400)], set()),
        ([answered(ending="dropped")], {"a dropped connection"}),
        ([answered(ending="abandoned")], set()),
        ([answered(body=FAILED)], {"a response that failed"}),
        ([answered(body=FAILED, method="GET")], set()),
        ([answered(body={"error": "Sign in."})], {"a response that failed"}),
        ([answered(body={"id": "resp_1", "status": "queued"})], set()),
        ([exchange({}, "Hi", quirks=["no_terminal"])], {"a response that failed"}),
        ([answered(503), answered(body={"id": "resp_1", "output": []})], set()),
    ],
)
def test_outages(exchanges, expected):
    assert outages(exchanges) == expected
