"""What records also replays, and a good recording stays."""

from contextlib import suppress

import freezegun
import httpx
import pytest

from respkit import Cassette, CassetteError, use_cassette
from respkit.script import answer, error

BODY = {"model": "gpt-5", "input": "Hi", "stream": True}


def record(path, upstream, times=1):
    with use_cassette(path, record="all"):
        for _ in range(times):
            with suppress(httpx.HTTPError):
                httpx.post(f"{upstream.url}/responses", json=BODY)


@pytest.mark.parametrize(
    "outage",
    [error(503), error(401), answer("A b c", quirks=["connection_dropped"]), answer("A", quirks=["error_flat"])],
)
def test_an_outage_does_not_replace_a_good_cassette(path, upstream, outage):
    record(path, upstream)
    good = path.read_bytes()
    upstream.script(outage)
    with pytest.raises(CassetteError, match=r"not replaced.*delete the old cassette.*set aside"):
        record(path, upstream)
    assert path.read_bytes() == good
    path.unlink()
    record(path, upstream)
    record(path, upstream)


def test_a_failure_that_a_retry_makes_good_is_no_outage(path, upstream):
    upstream.script(answer("Old"), error(503), answer("New"))
    record(path, upstream)
    record(path, upstream, times=2)
    assert Cassette.load(path).exchanges[1].turn.text == "New"


def test_a_second_recorder_is_refused(path, upstream):
    with use_cassette(path, record="all"), pytest.raises(CassetteError, match="another recorder"):
        record(path, upstream)
    record(path, upstream)


def test_a_link_stays_a_link(path, upstream):
    path.symlink_to(target := path.with_name("target.json"))
    record(path, upstream)
    assert path.is_symlink() and Cassette.load(target).exchanges


def test_a_clock_that_jumps_spoils_nothing(path, upstream):
    for mode in ("all", "none"):
        with use_cassette(path, record=mode), httpx.stream("POST", f"{upstream.url}/responses", json=BODY) as reply:
            with freezegun.freeze_time("2001-01-01"):
                assert b"response.completed" in reply.read()


def test_a_test_that_stops_asking_keeps_its_cassette_and_replays(path, upstream):
    record(path, upstream)
    good = path.read_bytes()
    record(path, upstream, times=0)
    with use_cassette(path):
        assert path.read_bytes() == good
