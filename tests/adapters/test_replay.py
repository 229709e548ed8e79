import asyncio
import gzip
import json
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import httpx2
import openai
import pytest
import requests
import trustme
import urllib3
from agent import ask, ask_async
from helpers import URL, Upstream, closed_port, exchange, fixed, tool_loop

from respkit import Cassette, CassetteError, ReplayError, parse, use_cassette
from respkit.script import answer, error
from respkit.traffic import Response

BODY = {"model": "gpt-5", "input": "Hi", "stream": True}
both = pytest.mark.parametrize("library", [httpx, httpx2], ids=["httpx", "httpx2"])


def chunks(library, url, body=BODY):
    with library.stream("POST", url, json=body) as response:
        return list(response.iter_bytes())


def test_a_tool_loop_is_recorded_through_the_sdk_and_replays_with_the_server_off(path):
    with Upstream() as upstream, use_cassette(path, record="once") as session:
        recorded = ask(client=openai.OpenAI(base_url=upstream.url))
    assert [turn.stop_reason for turn in session.turns] == ["tool_use", "stop"]
    with use_cassette(path) as session:
        assert ask() == recorded
    assert session.requests[1].json["input"][-1]["output"] == "21 C"


@pytest.mark.parametrize("make", [openai.DefaultAioHttpClient, httpx.AsyncClient, httpx2.AsyncClient])
async def test_async_transports_record_each_request_once(path, upstream, make):
    upstream.script(answer("Hi"))
    for record in ("all", "none"):
        with use_cassette(path, record=record):
            # This brings vcrpy's patch of aiohttp in as well.
            await through_aiohttp(f"{upstream.url}/responses", {})
            async with openai.AsyncOpenAI(base_url=upstream.url, http_client=make()) as client:
                assert await ask_async(client=client) == "Hi"
    assert len(Cassette.load(path).exchanges) == len(upstream.requests) == 2


@both
def test_recording_passes_each_chunk_on_as_it_arrives(path, upstream, library):
    first_seen = threading.Event()
    waited = []
    upstream.before_chunk = lambda index: index == 1 and waited.append(first_seen.wait(5))
    with use_cassette(path, record="all"), library.stream("POST", f"{upstream.url}/responses", json=BODY) as response:
        for _ in response.iter_bytes():
            first_seen.set()
    assert waited == [True]


@both
def test_replay_is_event_by_event_or_whole(path, library):
    Cassette([sample := exchange(BODY, "One two three")]).save(path)
    with use_cassette(path):
        assert chunks(library, URL) == sample.response.frames
    with use_cassette(path, delivery="whole"):
        assert chunks(library, URL) == [sample.response.body]


def test_the_recorded_pace_can_be_kept(path, upstream, monkeypatch):
    upstream.before_chunk = lambda index: index == 2 and threading.Event().wait(0.1)
    with use_cassette(path, record="all"):
        chunks(httpx, f"{upstream.url}/responses")
    times, slept = Cassette.load(path).exchanges[0].response.times, []
    monkeypatch.setattr(time, "sleep", slept.append)
    with use_cassette(path, delivery="paced"):
        chunks(httpx, URL)
    assert sum(times) >= 100
    assert slept == [each / 1000 for each in times]


@both
def test_a_dropped_stream_drops_at_the_same_place(path, upstream, library):
    upstream.script(answer("One two three", quirks=["connection_dropped"]))
    seen = []
    for record in ("all", "none"):
        seen.append(b"")
        with use_cassette(path, record=record), pytest.raises(library.RemoteProtocolError):
            with library.stream("POST", f"{upstream.url}/responses", json=BODY) as response:
                for chunk in response.iter_bytes():
                    seen[-1] += chunk
    assert seen[0] == seen[1] != b""


def test_a_refused_connection_replays(path):
    url = f"http://127.0.0.1:{closed_port()}/v1/responses"
    for record in ("all", "none"):
        with use_cassette(path, record=record), pytest.raises(httpx.ConnectError):
            httpx.post(url, json=BODY)


def test_an_abandoned_stream_is_kept_and_says_so_if_read_further(path, upstream):
    upstream.script(answer("One two three", quirks=["stall"]))
    for record in ("all", "none"):
        with (
            use_cassette(path, record=record),
            httpx.stream("POST", f"{upstream.url}/responses", json=BODY) as response,
        ):
            assert b"response.created" in next(response.iter_bytes())
    assert Cassette.load(path).exchanges[0].response.ending == "abandoned"
    with pytest.raises(ReplayError, match="read on past"), use_cassette(path):
        chunks(httpx, URL)


def test_a_compressed_body_is_stored_decoded(path, upstream):
    upstream.script(lambda *_: Response(200, {"content-encoding": "gzip"}, [gzip.compress(b'{"output":[]}')]))
    for record in ("all", "none"):
        with use_cassette(path, record=record):
            assert httpx.post(f"{upstream.url}/responses", json={}).json() == {"output": []}
    assert Cassette.load(path).exchanges[0].response.body == b'{"output":[]}'


def test_concurrent_calls_get_their_own_answers_and_a_stable_file(path, upstream):
    together = threading.Barrier(8)

    def echo(request, number):
        together.wait(5)
        return answer(request.json["input"])(request, number)

    def run(record, questions):
        with use_cassette(path, record=record), ThreadPoolExecutor(8) as pool:
            answers = pool.map(
                lambda q: parse(chunks(httpx, f"{upstream.url}/responses", BODY | {"input": q})).text, questions
            )
            assert list(answers) == questions

    upstream.answer = echo
    run("all", list("hgfedcba"))
    assert [each.request.json["input"] for each in Cassette.load(path).exchanges] == list("abcdefgh")
    run("none", list("cabhgfed"))


async def test_concurrent_sessions_do_not_cross(tmp_path):
    async def one(name):
        with use_cassette(tmp_path / name) as session:
            session.script(answer(name))
            await asyncio.sleep(0)
            return await ask_async()

    assert await asyncio.gather(one("a"), one("b")) == ["a", "b"]


def test_equal_requests_are_first_in_first_out(path):
    Cassette([exchange(BODY, "first"), exchange(BODY, "second")]).save(path)
    with use_cassette(path):
        assert [parse(chunks(httpx, URL)).text for _ in range(2)] == ["first", "second"]


def test_a_changed_request_gets_the_nearest_answer_and_then_fails_by_path(path):
    Cassette(recorded := tool_loop(3)).save(path)
    with pytest.raises(ReplayError) as caught, use_cassette(path):
        for each in reversed(recorded):
            assert chunks(httpx, URL, each.request.json | {"instructions": "Be long."}) == each.response.frames
    assert '  request 1  POST /v1/responses\n-   instructions: "Be brief."\n+   instructions: "Be long."' in str(
        caught.value
    )


def test_ignored_paths_and_hidden_text_may_differ(path):
    Cassette([exchange(BODY | {"metadata": {"run": "1"}, "instructions": "It is 2026-01-01."}, "Hi")]).save(path)
    today = BODY | {"metadata": {"run": "2"}, "instructions": "It is 2027-02-02."}
    with use_cassette(path, ignore=["metadata.run"], hide=[r"\d{4}-\d\d-\d\d"]):
        chunks(httpx, URL, today)
    with pytest.raises(ReplayError, match="instructions"), use_cassette(path, ignore=["metadata.run"]):
        chunks(httpx, URL, today)


def test_an_unplayed_exchange_fails(path):
    Cassette([exchange(BODY, "Hi")]).save(path)
    with pytest.raises(ReplayError, match="1 recorded request was never sent"), use_cassette(path):
        pass


def test_a_failure_is_neither_retried_nor_swallowed(path):
    Cassette([exchange(BODY, "Hi")]).save(path)
    with pytest.raises(ReplayError, match=r"one more POST.*already played"), use_cassette(path) as session:
        client = openai.OpenAI()
        list(client.responses.create(**BODY))
        with pytest.raises(ReplayError):
            client.responses.create(**BODY | {"input": "More"})
    assert len(session.requests) == 1


def test_a_missing_or_damaged_cassette(path):
    with (
        pytest.raises(ReplayError, match=r'cassette.json: there is no such cassette.*record="once"'),
        use_cassette(path),
    ):
        ask()
    assert not path.exists()
    path.write_text('{"respkit": 1, "exch')
    with pytest.raises(CassetteError, match=r'damaged.*record="all"'), use_cassette(path, record="once"):
        pass


def test_a_failed_recording_is_set_aside(path, upstream):
    Cassette([exchange(BODY, "old")]).save(path)
    before = path.read_bytes()
    with (
        pytest.raises(ZeroDivisionError, match=r"set aside in .*cassette.failed.json"),
        use_cassette(path, record="all"),
    ):
        chunks(httpx, f"{upstream.url}/responses")
        raise ZeroDivisionError
    assert path.read_bytes() == before
    assert len(Cassette.load(path.with_suffix(".failed.json")).exchanges) == 1


def test_other_loopback_traffic_and_test_transports_are_left_alone(path, upstream):
    upstream.script(fixed({"up": True}))
    mock = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(418)))
    with use_cassette(path, record="all"):
        assert (
            httpx.get(f"{upstream.url}/health").json() == requests.get(f"{upstream.url}/health").json() == {"up": True}
        )
        assert mock.post(URL).status_code == 418
    assert not path.exists()


@pytest.mark.parametrize("get", [httpx.get, requests.get, urllib.request.urlopen])
@pytest.mark.parametrize("record", ["none", "all"])
def test_any_other_host_is_refused(path, get, record):
    with pytest.raises(ReplayError, match=r"other.invalid.*respkit_record_hosts.*respkit_ignore_hosts"):
        with use_cassette(path, record=record):
            get("https://other.invalid/data")


def test_hosts_can_be_recorded_or_let_through(path, upstream):
    upstream.script(fixed({"up": True}))
    for record in ("all", "none"):
        with use_cassette(path, record=record, record_hosts=["127.0.0.1"]):
            assert httpx.get(f"{upstream.url}/health").json() == {"up": True}
    with use_cassette(path, ignore_hosts=[f"127.0.0.1:{upstream.server_port}"]):
        httpx.post(f"{upstream.url}/responses")
    assert len(upstream.requests) == 2


def test_recording_with_no_key_says_so(path):
    with pytest.raises(ReplayError, match=r"no key for api\.openai\.com"), use_cassette(path, record="all"):
        ask()


async def through_aiohttp(url, headers):
    async with aiohttp.ClientSession() as client, client.post(url, json=BODY, headers=headers) as response:
        return await response.read()


@pytest.mark.parametrize(
    "post",
    [
        lambda url, headers: requests.post(url, json=BODY, headers=headers).content,
        lambda url, headers: urllib3.request("POST", url, json=BODY, headers=headers).data,
        lambda url, headers: urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(BODY).encode(), headers)
        ).read(),
        lambda url, headers: asyncio.run(through_aiohttp(url, headers)),
    ],
    ids=["requests", "urllib3", "urllib", "aiohttp"],
)
def test_other_libraries_share_the_cassette(path, upstream, post):
    key = "a-planted-key-0123456789"

    def zipped_if_asked(request, number):
        response = answer(f"Hi {key}")(request, number)
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(200, {"content-encoding": "gzip"}, [gzip.compress(response.body)])
        return response

    upstream.answer = zipped_if_asked
    texts = []
    for record in ("all", "none"):
        with use_cassette(path, record=record):
            texts.append(parse(post(f"{upstream.url}/responses", {"authorization": f"Bearer {key}"})).text)
            chunks(httpx, f"{upstream.url}/responses", BODY | {"input": "Again"})
    assert texts == [f"Hi {key}", "Hi REDACTED"]
    assert len(Cassette.load(path).exchanges) == len(upstream.requests) == 2
    assert parse(post(f"{upstream.url}/responses", {})).text == f"Hi {key}"


def test_vcrpy_is_not_imported_unless_it_is_needed(path):
    Cassette([exchange(BODY, "Hi")]).save(path)
    code = f"""
import sys, requests, respkit
with respkit.use_cassette({str(path)!r}):
    import httpx2
    httpx2.post({URL!r}, json={BODY!r})
assert not {{"vcr", "yaml", "hypothesis", "pytest"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_recorded_400_replays_and_an_accepted_request_is_no_error(path, upstream):
    bad = {"model": "gpt-4o", "input": "Hi", "include": ["reasoning.encrypted_content"]}
    upstream.script(error(400, "No."), answer("Yes"))
    for record in ("all", "none"):
        with use_cassette(path, record=record):
            assert [httpx.post(f"{upstream.url}/responses", json=bad).status_code for _ in range(2)] == [400, 200]


def test_a_request_that_the_api_would_refuse_fails_at_once(path):
    Cassette([exchange(BODY, "Hi")]).save(path)
    with (
        pytest.raises(ReplayError, match=r"out-of-range at max_output_tokens: Invalid.*\n  Keep it"),
        use_cassette(path),
    ):
        chunks(httpx, URL, BODY | {"max_output_tokens": 1})
    with use_cassette(path, rules={"out-of-range": "off"}, ignore=["max_output_tokens"]):
        chunks(httpx, URL, BODY | {"max_output_tokens": 1})


@both
def test_tls_is_built_late_and_verifies_as_ever(path, tmp_path, monkeypatch, library):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = Upstream()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.script(fixed({}))
    url = f"https://127.0.0.1:{server.server_port}/health"
    loads = []
    load = ssl.SSLContext.load_verify_locations
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args: loads.append(1) or load(*args))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with server:
        with use_cassette(path):
            untrusting = library.Client()
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
            trusting, trusting_async = library.Client(), library.AsyncClient()
            assert loads == []
            with pytest.raises(library.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                untrusting.get(url)
        monkeypatch.delenv("SSL_CERT_FILE")
        assert trusting.get(url).status_code == asyncio.run(trusting_async.get(url)).status_code == 200
        with pytest.raises(library.ConnectError, match="mismatch"):
            trusting.get(url.replace("127.0.0.1", "localhost"))


def test_one_host_may_be_given_as_a_string(path, upstream):
    with pytest.raises(ReplayError, match="no such cassette"), use_cassette(path, ignore_hosts="*.example.com"):
        httpx.post(f"{upstream.url}/responses")
    assert upstream.requests == []


def test_an_apps_own_page_of_responses_is_left_alone(path, upstream):
    upstream.script(fixed({}))
    with use_cassette(path):
        assert httpx.get(f"{upstream.url}/surveys/7/responses").status_code == 200


def test_what_was_recorded_with_a_base_url_replays_without_one(path, upstream):
    upstream.script(fixed({"id": "file-1"}))
    for record, url in (("all", upstream.url), ("none", None)):
        with use_cassette(path, record=record):
            assert openai.OpenAI(base_url=url).files.retrieve("file-1").id == "file-1"


async def test_a_cancelled_stream_is_cancelled_again(path, upstream):
    upstream.script(answer("One two three", quirks=["stall"]))
    for record in ("all", "none"):
        with use_cassette(path, record=record), pytest.raises(asyncio.TimeoutError):
            client = httpx.AsyncClient()
            await asyncio.wait_for(client.post(f"{upstream.url}/responses", json=BODY), 0.5)


def test_true_is_not_1_and_the_agents_sdks_random_key_is_no_change(path):
    Cassette([exchange(BODY, "Hi")]).save(path)
    with use_cassette(path):
        chunks(httpx, URL, BODY | {"prompt_cache_key": "agents-sdk:run:0123"})
    with pytest.raises(ReplayError, match=r"\+ +stream: 1"), use_cassette(path, rules={"request-shape": "off"}):
        chunks(httpx, URL, BODY | {"stream": 1})
