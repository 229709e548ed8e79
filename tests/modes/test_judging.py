"""Every request that was recorded is judged."""

import asyncio
import json
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from helpers import URL, Upstream, fixed, tool_loop
from hypothesis import given, settings
from hypothesis import strategies as st

from respkit import Cassette, ReplayError, use_cassette
from respkit.review.transcript import transcript
from respkit.script import answer
from respkit.traffic import Exchange, Request, Response

CLIENT = httpx.Client()
SCHEMA = {"type": "object", "properties": {"why": {"type": "string"}, "sure": {"const": True}}}


def recording():
    def other(method, url, body=None):
        return Exchange(Request(method, url, json=body), Response.of({"id": f"made_{len(url)}_by_it"}))

    exchanges = tool_loop(3)
    for each in exchanges:
        each.request.json["tools"] = [
            {"type": "function", "name": "get_weather", "parameters": SCHEMA, "strict": False}
        ]
        each.request.headers["openai-beta"] = "v1"
    exchanges[1:1] = [
        other("POST", "https://api.openai.com/v1/embeddings", {"model": "e", "input": ["one", "two"]}),
        other("POST", "https://shop.example.com/orders/7/refund?notify=yes", {"amount": 42, "whole": False}),
    ]
    return [*exchanges, other("DELETE", "https://api.openai.com/v1/files/file-1")]


def places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


@st.composite
def changed_requests(draw):
    """The recorded requests, with one change of any kind."""
    requests = json.loads(
        json.dumps([[e.request.method, e.request.url, e.request.headers, e.request.json] for e in recording()])
    )
    at = draw(st.integers(0, len(requests) - 1))
    kind = draw(st.sampled_from(["drop", "repeat", "swap", "query", "header", *["body"] * 12]))
    request = requests[at]
    if kind == "drop":
        del requests[at]
    elif kind == "repeat":
        requests.insert(at, request)
    elif kind == "swap":
        requests[at], requests[at - 1] = requests[at - 1], request
    elif kind == "header":
        request[2]["openai-beta"] = "v2"
    elif kind == "query" or request[3] is None:
        request[1] += "&x=" if "?" in request[1] else "?x="
    else:
        holder, key = draw(st.sampled_from(list(places(request[3]))))
        holder[key] = draw(st.sampled_from(alternatives(key, holder[key])))
        if draw(st.integers(0, 4)) == 0:
            del holder[key]
    return requests


def alternatives(key, value):
    if isinstance(value, bool):
        return [not value, int(value)]
    if isinstance(value, str):
        return [value + " ", value + "x", value[:-1], None]
    if key == "properties":
        return [dict(reversed(value.items()))]
    if isinstance(value, dict):
        return [value | {"new": None}, None]
    return [[*value, None], None] if isinstance(value, list) else [1234]


def play(path, requests, **more):
    with use_cassette(path, record_hosts=["shop.example.com"], **more):
        for method, url, headers, body in requests:
            with suppress(ReplayError):
                CLIENT.request(method, url, headers=headers, json=body)


@pytest.fixture(scope="module", params=["the recording", "a snapshot"])
def stored(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "c.json"
    Cassette(recording(), knows_senders=True).save(path)
    if request.param == "a snapshot":
        path.with_suffix(".snap").write_text(transcript(recording()))
    play(path, [(e.request.method, e.request.url, e.request.headers, e.request.json) for e in recording()])
    return path


@settings(max_examples=300)
@given(requests=changed_requests())
def test_any_change_to_any_recorded_request_fails(stored, requests):
    # Without the rules, so that it is the comparison that fails.
    from respkit.catalogue import in_force

    with pytest.raises(ReplayError):
        play(stored, requests, rules=dict.fromkeys(in_force().rules, "off"))


def test_unless_it_is_ignored_or_hidden(tmp_path):
    Cassette(recording(), knows_senders=True).save(path := tmp_path / "c.json")
    requests = [[e.request.method, e.request.url, e.request.headers, e.request.json] for e in recording()]
    requests[2][3]["amount"] = 4200
    requests[1][3]["input"] = ["one", "twelve"]
    play(path, requests, ignore=["amount"], hide=[r"\btw\w+"])


def test_only_a_get_may_repeat_or_go_unplayed(path, upstream):
    def run(record, methods):
        with use_cassette(path, record=record, record_hosts=["127.0.0.1"]):
            for method in methods:
                CLIENT.request(method, f"{upstream.url}/stock")

    upstream.script(fixed({}))
    run("all", ["GET", "POST"])
    run("none", ["GET", "GET", "POST", "GET"])
    run("none", ["POST"])
    for methods, message in (
        (["GET"], "1 recorded request was never sent"),
        (["POST"] * 2, "exchange 2 was sent again"),
    ):
        with pytest.raises(ReplayError, match=message):
            run("none", methods)
    with pytest.raises(ReplayError, match="differ"):
        run("none", ["POST", "GET"])


def test_parallel_conversations_replay_in_any_order(path):
    async def converse(client, name, turns):
        history = []
        for _ in range(turns):
            history.append({"role": "user", "content": name})
            # As the Agents SDK does, each turn has a task of its own.
            reply = await asyncio.create_task(client.post("/responses", json={"model": "m", "input": history}))
            history += reply.json()["output"]

    async def run(url, at_once):
        async with httpx.AsyncClient(base_url=url) as client:
            talks = [converse(client, "b", 1), converse(client, "a", 3)]
            if at_once:
                await asyncio.gather(*talks)
            else:
                await talks[1], await talks[0]

    together = threading.Barrier(2)
    with Upstream() as upstream, use_cassette(path, record="all"):
        upstream.answer = lambda request, n: [n <= 2 and together.wait(30), answer(f"No. {n}")(request, n)][1]
        asyncio.run(run(upstream.url, True))
    with use_cassette(path):
        asyncio.run(run(upstream.url, False))


def test_an_apps_own_responses_route_gets_no_rule(path, upstream):
    upstream.script(fixed({}))
    for record in ("all", "none"):
        with use_cassette(path, record=record, record_hosts=["127.0.0.1"]) as session:
            CLIENT.post(f"{upstream.url}/forms/3/responses", json={"input": "Good"})
    assert (session.requests, session.findings, len(Cassette.load(path).exchanges)) == ([], [], 1)


def test_a_compaction_is_checked(path):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    with pytest.raises(ReplayError, match="call-without-output"), use_cassette(path) as session:
        session.script(answer("Hi"))
        CLIENT.post(f"{URL}/compact", json={"model": "gpt-5", "input": [call]})


@pytest.mark.parametrize("version", [1, 2])
def test_each_released_format_still_opens_and_judges(version):
    stored = Path(__file__).parents[1] / "formats" / f"{version}.json"
    requests = [each.request for each in Cassette.load(stored).exchanges]

    def send(requests):
        with use_cassette(stored) as session:
            for request in requests:
                CLIENT.request(request.method, request.url, json=request.json, headers=request.headers)
        return session

    assert [turn.answer for turn in send(requests).turns][1] == "It is 21 C in Paris."
    with pytest.raises(ReplayError, match="differ from the snapshot"):
        send(requests[:-1])
