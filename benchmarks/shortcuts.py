"""Each code path that exists only for speed, against the same work with that path turned off."""

from unittest import mock

import httpx
from inputs import URL, conversation, long_streams, served
from ourselves import long_project
from peers import CLOCK, best, pytest

import respkit

TURNED_OFF = """
from unittest import mock
mock.patch({!r}, lambda *arguments: False).start()
"""


def turning_off(target, work):
    def without():
        with mock.patch(target, lambda *arguments: False):
            work()

    def unchanged():
        # So that both pay for a patch.
        with mock.patch("respkit.Turn", None):
            work()

    ours, theirs = best(unchanged, without, rounds=200)
    return ours, "without it", theirs, "ms"


def shortcuts(scratch):
    frames = long_streams()[0][1].response.frames
    for name, target in (
        ("A run of deltas", "respkit.protocol.parser.Parser._follow"),
        ("A chunk that is one delta", "respkit.protocol.sse.Decoder.may_be_one_block"),
    ):
        yield f"{name}: parse {len(frames)} events", *turning_off(target, lambda: respkit.parse(frames))

    cassette, path, client = conversation(10), scratch / "shortcuts.json", httpx.Client()
    cassette.save(path)

    def replay(url=URL, **settings):
        with respkit.use_cassette(path, hide=r"run \d+", **settings):
            for exchange in cassette.exchanges:
                client.post(url, json=exchange.request.json)

    target = "respkit.sources.likeness._is_identical"
    yield "A request that needs no masking: replay 10 turns with `hide`", *turning_off(target, replay)

    with served(cassette, scratch / "shortcuts_served.json") as url:
        # A snapshot that is there is written with the recording, and sealed.
        path.with_suffix(".snap").touch()
        replay(url + "/responses", record="all")
    target = "respkit.Cassette.is_sealed_with"
    yield "The seal: replay 10 turns with a snapshot", *turning_off(target, lambda: replay(url + "/responses"))

    folder = long_project(scratch / "shortcuts_long", 60)

    def fuzz(conftest=""):
        (folder / "conftest.py").write_text(CLOCK + conftest)
        return pytest(folder, "respkit", "--respkit-fuzz")[0]

    targets = {
        "Findings known from the untouched run": "respkit.fuzz.altered_source._is_same",
        "Histories that end alike": "respkit.fuzz.verdicts.requests._differ_only_in_form",
    }
    rounds = [[fuzz(), *(fuzz(TURNED_OFF.format(target)) for target in targets.values())] for _ in range(5)]
    ours, *others = map(min, zip(*rounds, strict=True))
    for name, theirs in zip(targets, others, strict=True):
        yield f"{name}: fuzz 60 turns", ours, "without it", theirs, "s CPU"


ALL = [shortcuts]
