"""The order in which a trace is recorded, and judged."""

import pytest
from helpers import exchange

from respkit import Cassette
from respkit.approval.order import Sent, as_judged, as_recorded, with_unplayed
from respkit.session import Sender, Step
from respkit.traffic import Exchange, Request, Response

URL = "https://api.openai.com/v1"


def step(name, began, ended, sender):
    """`a1` and `a2` are turns of conversation a. `GET a` retrieves its first response, and `POST x` is another call."""
    if name.startswith("GET"):
        made = Exchange(Request("GET", f"{URL}/responses/resp_scripted_{ord(name[-1])}"), Response())
    elif name.startswith("POST"):
        made = Exchange(Request("POST", f"{URL}/{name[-1]}"), Response())
    elif name.endswith("+"):
        made = exchange({"input": "0", "previous_response_id": f"resp_scripted_{ord(name[0])}"}, "Hi")
    else:
        made = exchange({"input": name[0]}, "Hi", number=ord(name[0]))
    made.request.headers["name"] = name
    return Step(made, under_way=(began, ended), sender=Sender(task=sender))


def recorded(*steps):
    """Each name, with its group if it has one."""
    exchanges = as_recorded([step(*each) for each in steps])
    return ", ".join(
        f"{e.request.headers['name']}{f' in {e.concurrency.group}' if e.concurrency else ''}" for e in exchanges
    )


RECORDINGS = {
    "one after the other": ([("b1", 0, 1, 1), ("a1", 2, 3, 2)], "b1, a1"),
    "side by side": ([("b1", 0, 2, 1), ("a1", 1, 3, 2)], "a1 in 1, b1 in 1"),
    "one task with two open streams": ([("b1", 0, 2, 1), ("a1", 1, 3, 1)], "b1, a1"),
    "before and after": (
        [("z1", 0, 1, 0), ("c1", 2, 4, 1), ("b1", 3, 5, 2), ("a1", 6, 7, 0)],
        "z1, b1 in 2, c1 in 2, a1",
    ),
    "a chain of overlaps": ([("c1", 0, 2, 1), ("b1", 1, 4, 2), ("a1", 3, 5, 3)], "a1 in 1, b1 in 1, c1 in 1"),
    "a task goes on": ([("b1", 0, 2, 1), ("c1", 1, 3, 2), ("a1", 4, 5, 1)], "a1 in 1, b1 in 1, c1 in 1"),
    "a conversation goes on in a new task": (
        [("b1", 0, 2, 1), ("c1", 1, 3, 2), ("b2", 4, 5, 3)],
        "b1 in 1, b2 in 1, c1 in 1",
    ),
    "so does a chain": ([("b1", 0, 2, 1), ("c1", 1, 3, 2), ("b+", 4, 5, 3)], "b1 in 1, b+ in 1, c1 in 1"),
    "a retrieve stays with its response": (
        [("c1", 0, 2, 1), ("b1", 1, 3, 2), ("GET b", 4, 5, 3)],
        "b1 in 1, GET b in 1, c1 in 1",
    ),
    "another call stays with its task": (
        [("b1", 0, 2, 1), ("c1", 1, 3, 2), ("POST x", 4, 5, 1)],
        "b1 in 1, POST x in 1, c1 in 1",
    ),
    "other calls side by side": ([("POST y", 0, 2, 1), ("POST x", 1, 3, 2)], "POST x in 1, POST y in 1"),
    "a pool's other calls": (
        [("POST z", 0, 2, 1), ("POST y", 1, 3, 2), ("POST x", 4, 5, 1)],
        "POST x in 1, POST y in 1, POST z in 1",
    ),
}


@pytest.mark.parametrize(("steps", "expected"), RECORDINGS.values(), ids=RECORDINGS)
def test_recording(steps, expected):
    assert recorded(*steps) == expected


def cassette(*steps, knows_senders=True):
    return Cassette(as_recorded([step(*each) for each in steps]), knows_senders=knows_senders)


def judged(recording, *plays):
    """Each play is an exchange's index, or None for a scripted answer, and its sender."""
    sent = [Sent(recording.exchanges[index or 0], index, sender=sender) for index, sender in plays]
    return [each.index for each in as_judged(sent, recording)]


MAIN, ONE, TWO, WORKER = Sender(), Sender(task=1), Sender(task=2), Sender(thread=1)
IN_TURN = [("a1", 0, 1, 0), ("b1", 2, 3, 0)]
TOGETHER = [("a1", 0, 2, 1), ("b1", 1, 3, 2), ("c1", 4, 5, 0)]
TWO_STEPS = [("a1", 0, 2, 1), ("b1", 1, 3, 2), ("c1", 4, 5, 1)]
ORDERS = {
    "swapped": (cassette(*IN_TURN), [(1, ONE), (0, TWO)], [1, 0]),
    "together": (cassette(*TOGETHER), [(1, ONE), (0, TWO), (2, MAIN)], [0, 1, 2]),
    "together, by one worker": (cassette(*TOGETHER), [(1, ONE), (0, ONE), (2, MAIN)], [0, 1, 2]),
    "ahead of those": (cassette(*TOGETHER), [(2, MAIN), (1, ONE), (0, TWO)], [2, 0, 1]),
    "one task's own": (cassette(*TWO_STEPS), [(2, ONE), (0, ONE), (1, TWO)], [2, 1, 0]),
    "one worker's, now two's": (cassette(*TWO_STEPS), [(2, ONE), (0, TWO), (1, TWO)], [0, 1, 2]),
    "older, with one sender": (cassette(*IN_TURN, knows_senders=False), [(1, ONE), (0, ONE)], [1, 0]),
    "older, with two": (cassette(*IN_TURN, knows_senders=False), [(1, ONE), (0, TWO)], [0, 1]),
    "older, in a pool": (cassette(*IN_TURN, knows_senders=False), [(1, WORKER), (0, WORKER)], [0, 1]),
    "scripted": (cassette(*TOGETHER), [(1, ONE), (None, TWO)], [1, None]),
    "a POST again": (cassette(*IN_TURN), [(0, MAIN), (0, MAIN)], [0, 0]),
    "a GET again": (cassette(("GET a", 0, 1, 0), ("b1", 2, 3, 0)), [(0, MAIN), (1, MAIN), (0, MAIN)], [0, 1]),
    "scripted GETs": (cassette(("GET a", 0, 1, 0)), [(None, MAIN), (None, MAIN)], [None, None]),
}


@pytest.mark.parametrize(("recording", "plays", "expected"), ORDERS.values(), ids=ORDERS)
def test_judging(recording, plays, expected):
    assert judged(recording, *plays) == expected


@pytest.mark.parametrize(
    ("played", "teardown", "expected"),
    [
        ([0, 2], [], [0, 1, 2]),
        ([0], [], [0, 1]),
        ([1], [], [1]),
        ([None, 2], [], [None, 1, 2]),
        ([2], [1], [2, 1]),
        ([0], [0], [1, 0]),
    ],
)
def test_an_unplayed_read_counts_as_sent(played, teardown, expected):
    recording = cassette(("a1", 0, 1, 0), ("GET a", 2, 3, 0), ("b1", 4, 5, 0))
    for index in teardown:
        recording.exchanges[index].teardown = True
    sent = [Sent(recording.exchanges[index or 0], index) for index in played]
    assert [each.index for each in with_unplayed(sent, recording, lambda e: e.request.only_reads)] == expected
