import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import openai
import pytest
from agent import ask
from generated import conforming_server
from helpers import closed_port, exchange, fixed, serve, tool_loop

from respkit import Cassette, Client, parse
from respkit.protocol import sse
from respkit.script import answer, build, call
from respkit.traffic import Response

ROOT = Path(__file__).parents[2]
WEATHER = ROOT / "cassettes/examples/weather/test_weather/test_weather.json"
NODE_AGENT = ROOT / "examples/node/agent.mjs"
BODY = {"model": "gpt-5", "input": "Hi", "stream": True}
needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (NODE_AGENT.parent / "node_modules").exists()),
    reason="run `npm install` in examples/node",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "c.json"
    exchanges = [
        exchange(BODY, "One two three"),
        exchange(BODY | {"input": "Wait", "stream": False}, "Waited", number=2),
    ]
    exchanges += [
        exchange(BODY | {"input": name}, "A b c", quirks=[name], number=3) for name in ("stall", "connection_dropped")
    ]
    Cassette(exchanges).save(path)
    with serve(path, WEATHER) as running:
        yield running


def test_one_recording_answers_streaming_waiting_and_retrieving(server):
    with Client("gpt-5", base_url=server.url) as client:
        for question, reply in (("Hi", "One two three"), ("Wait", "Waited")):
            for stream in (True, False):
                response = server.http.post("/responses", json=BODY | {"input": question, "stream": stream})
                assert (parse(response.content).text, sse.is_stream(response.content)) == (reply, stream)
            assert client.retrieve(parse(response.content).id).text == reply
    assert server.http.get("/responses/resp_unknown").status_code == 404


def test_background_polling_cancelling_and_resuming(server):
    responses = openai.OpenAI(base_url=server.url, api_key="any").responses
    made = responses.create(model="gpt-5", input="Hi", background=True)
    assert [made.status] + [responses.retrieve(made.id).status for _ in range(2)] == [
        "queued",
        "in_progress",
        "completed",
    ]
    rest = list(responses.retrieve(made.id, stream=True, starting_after=4))
    assert (rest[0].sequence_number, rest[-1].type) == (5, "response.completed")
    with pytest.raises(openai.BadRequestError):
        responses.cancel(made.id)
    made = responses.create(model="gpt-5", input="Wait", background=True)
    assert responses.cancel(made.id).status == responses.retrieve(made.id).status == "cancelled"


def test_drops_and_stalls_happen_on_the_socket(server):
    with pytest.raises(httpx.RemoteProtocolError):
        server.http.post("/responses", json=BODY | {"input": "connection_dropped"})
    with pytest.raises(httpx.ReadTimeout):
        server.http.post("/responses", json=BODY | {"input": "stall"}, timeout=0.3)


@pytest.mark.parametrize(
    ("sent", "status", "message"),
    [
        ({"json": BODY | {"max_output_tokens": 1}}, 400, "Invalid 'max_output_tokens': integer below minimum"),
        ({"content": b"{"}, 400, "not a JSON object"),
        ({"content": b"[" * 10**6}, 400, "not a JSON object"),
        ({"json": BODY, "headers": {"host": "attacker.invalid"}}, 403, "foreign"),
        ({"json": BODY, "headers": {"origin": "https://page.invalid"}}, 403, "foreign"),
        ({"json": BODY, "headers": {"origin": "null"}}, 403, "foreign"),
        ({"headers": {"upgrade": "websocket", "connection": "upgrade"}}, 400, "Sec-WebSocket-Key"),
    ],
)
def test_a_bad_request_gets_the_apis_error_and_the_server_goes_on(server, sent, status, message):
    response = server.http.post("/responses", **sent)
    assert (response.status_code, message in response.json()["error"]["message"]) == (status, True)
    assert server.http.post("/responses", json=BODY).status_code == 200


def test_an_oversized_request_is_refused_unread(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9999999999\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_changed_request_is_logged_and_fails_the_run(path):
    Cassette([exchange(BODY, "Hi", url="https://x.openai.azure.com/openai/v1/responses?api-version=1")]).save(path)
    with serve(path) as server:
        assert server.http.post("/responses", json=BODY).status_code == 200
    assert server.returncode == 0
    with serve(path) as server:
        server.http.post("/responses", json=BODY | {"store": False})
    assert (server.returncode, "+   store: false" in server.log) == (1, True)


async def test_200_streams_through_the_proxy_and_back(path, upstream):
    async def ask_all(url):
        async with httpx.AsyncClient(base_url=url, limits=httpx.Limits(max_connections=200), timeout=60) as client:
            sent = [client.post("/responses", json=BODY | {"input": f"number {n}"}) for n in range(200)]
            return [parse(response.content).text for response in await asyncio.gather(*sent)]

    upstream.answer = lambda request, number: answer(request.json["input"])(request, number)
    expected = [f"number {n}" for n in range(200)]
    with serve(path, "--upstream", upstream.url) as proxy:
        assert await ask_all(proxy.url) == expected
    with serve(path, "--paced") as server:
        assert await ask_all(server.url) == expected
    assert (proxy.returncode, server.returncode, len(upstream.requests)) == (0, 0, 200)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_proxy_keeps_each_finished_exchange(path, upstream, stop):
    with serve(path, "--upstream", upstream.url, stop=stop) as proxy:
        ask(client=openai.OpenAI(base_url=proxy.url, api_key="a-planted-key-0123456789"))
        upstream.script(answer("A b c", quirks=["stall"]))
        unfinished = proxy.http.send(
            proxy.http.build_request("POST", "//other.invalid/../responses", json=BODY), stream=True
        )
        deadline = time.monotonic() + 10
        while (
            stop == signal.SIGKILL
            and time.monotonic() < deadline
            and not (path.exists() and len(Cassette.load(path).exchanges) == 2)
        ):
            time.sleep(0.02)
    unfinished.close()
    assert [each.turn.stop_reason for each in Cassette.load(path).exchanges[:2]] == ["tool_use", "stop"]
    assert (len(upstream.requests), upstream.requests[0].headers["authorization"]) == (
        3,
        "Bearer a-planted-key-0123456789",
    )
    assert "planted" not in path.read_text()


def test_bad_use_gets_one_line(path, cli, monkeypatch):
    Cassette([]).save(path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(
            [sys.executable, "-m", "respkit", "serve", path, f"--port={taken.getsockname()[1]}"], capture_output=True
        )
    assert (done.returncode, done.stderr.count(b"\n"), b"already in use" in done.stderr) == (2, 1, True)
    monkeypatch.delitem(sys.modules, "respkit.server.app", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for command, message in (
        (["serve", path], "`server` extra"),
        (["serve", path, "--upstream", "http://127.0.0.1:1"], "--force"),
        (["fuzz", path, "--", "no-such-program"], "no program"),
        (["probe", f"http://127.0.0.1:{closed_port()}/v1", "--model=m"], "Cannot reach"),
    ):
        result = cli(*command)
        assert (result.exit_code, result.output.count("\n"), message in result.output) == (2, 1, True)


@pytest.mark.parametrize("stream", [True, False])
def test_a_server_that_runs_its_own_tools(path, stream):
    Cassette(tool_loop(3)).save(path)
    with serve(path, "--run") as server:
        history = Client("gpt-5", base_url=server.url).run("Weather in Paris?", stream=stream)
    assert ([each.output for each in history.turn.function_calls], len(history)) == (["21 C"] * 2, 2)
    assert server.returncode == 0
    with serve(path, "--run") as server, pytest.raises(openai.BadRequestError, match="already run call"):
        sent = [*history.turn.items, {"type": "function_call_output", "call_id": "call_scripted_1_1", "output": "21 C"}]
        client = openai.OpenAI(base_url=server.url, api_key="any")
        for given in ("Weather in Paris?", sent):
            client.responses.create(model="gpt-5", input=given)
    assert server.returncode == 1


def test_the_fixture_serves_a_subprocess(project):
    project.write("""
        import subprocess, sys

        def test_child(respkit_server):
            code = "import agent; print(agent.ask())"
            environment = os.environ | {"OPENAI_BASE_URL": respkit_server}
            assert b"21 C" in subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True).stdout
    """)
    project.record().assert_outcomes(passed=1)
    project.run("--respkit-fuzz", "--respkit-quirks=http_quota,stall", "--respkit-examples=0").assert_outcomes(passed=1)
    project.pytester.makepyfile(agent=(project.root / "agent.py").read_text().replace("gpt-5", "gpt-5.1"))
    assert '+   model: "gpt-5.1"' in project.run().text
    assert len(project.upstream.requests) == 2


@needs_node
def test_the_node_sdk_runs_a_tool_call():
    with serve(WEATHER) as server:
        environment = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "any"}
        assert subprocess.run(["node", NODE_AGENT], env=environment, capture_output=True).stdout == b"21 C and sunny.\n"
    assert server.returncode == 0


@needs_node
def test_fuzzing_a_program_finds_its_planted_bug(cli):
    flags = ["--quirks=cut_arguments,no_terminal,refusal", "--examples=0", "--json", "--", "node", NODE_AGENT]
    assert cli("fuzz", WEATHER, *flags).exit_code == 0
    result = cli("fuzz", WEATHER, *flags, "--naive")
    crash, trusting = json.loads(result.stdout)["bugs"]
    assert (result.exit_code, crash["case"], trusting["case"]) == (1, "1:cut_arguments", "1:no_terminal")
    assert "SyntaxError" in crash["client"] and "agent.mjs" in crash["frames"][0]


def test_a_program_must_give_up_on_a_stall(path, cli):
    Cassette([exchange(BODY, "A b c")]).save(path)
    code = "import httpx, os; httpx.post(os.environ['OPENAI_BASE_URL'] + '/responses', json={}, timeout={})"
    for timeout, status in ((0.2, 0), (None, 1)):
        result = cli(
            "fuzz", path, "--case=1:stall", "--stall=2", "--", sys.executable, "-c", code.format(BODY, timeout)
        )
        assert (result.exit_code, "would wait for ever" in result.output) == (status, bool(status))


def probe(cli, url, *more):
    result = cli("probe", url, "--model=gpt-5", "--json", *more)
    return result.exit_code, {each["check"]: each["status"] for each in json.loads(result.stdout)}


def test_the_probe_passes_our_own_server(path, upstream, cli):
    upstream.answer = lambda request, number: (conforming_server if request.creates else fixed({"detail": "No."}, 404))(
        request, number
    )
    status, results = probe(cli, upstream.url, "--save", path)
    assert (status, results["retrieve"], results["truncation"]) == (0, "not supported", "ok")
    # Without the recorded 404s, our server answers retrieval by itself.
    Cassette([each for each in Cassette.load(path).exchanges if each.request.creates]).save(path)
    with serve(path) as server:
        status, results = probe(cli, server.url)
    assert (status, set(results.values()), len(results)) == (0, {"ok"}, 16)


def test_the_probe_catches_a_stream_that_hides_its_tool_calls(upstream, cli):
    ran = [call("search") | {"call_id": "c"}, {"type": "function_call_output", "call_id": "c", "output": "x"}]

    def hiding(request, number):
        if not request.creates:
            return fixed({"detail": "No."}, 404)(request, number)
        stream = bool(request.fields.get("stream"))
        return Response.of(build(["Hi"] if stream else [*ran, "Hi"], {}, number), stream=stream)

    upstream.answer = hiding
    status, results = probe(cli, upstream.url)
    assert (status, results["same items, streamed or not"], results["tool call"]) == (
        1,
        "wrong",
        "model did not cooperate",
    )
