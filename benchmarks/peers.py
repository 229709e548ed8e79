"""respkit beside its peers. Each function yields (work, ours, peer's name, peer's figure, unit)."""

import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import cassetter
import httpx
import httpx2
import openai
import vcr
from in_turns import milliseconds_a_test
from inputs import URL, conversation, long_streams, serving

import respkit

AGENT = """
import pytest
from openai import OpenAI
SHARED = OpenAI(api_key="test", max_retries=0) if {shared} else None

def ask(**settings):
    client, history = SHARED or OpenAI(max_retries=0, **settings), [{{"role": "user", "content": "Weather in Paris?"}}]
    while True:
        events = client.responses.create(input=history, **{settings})
        done = [event.response for event in events if event.type == "response.completed"]
        if not done:
            raise RuntimeError("The response did not complete.")
        calls = [item for item in done[0].output if item.type == "function_call"]
        if not calls:
            return done[0].output_text
        history += [item.model_dump(exclude_none=True) for item in done[0].output]
        history += [{{"type": "function_call_output", "call_id": c.call_id, "output": {result!r}}} for c in calls]
"""
# The clock starts after the first run of a test, which pays for imports, and stops when the session has ended.
CLOCK = """
import time
marks = []
def pytest_runtest_teardown():
    marks.append((time.process_time(), time.perf_counter()))
def pytest_unconfigure():
    print("CLOCK", time.process_time() - marks[0][0], time.perf_counter() - marks[0][1])
"""
# The least that any tool could take: no file, no check, no TLS context, and each body in one piece.
IN_PROCESS = """
import httpx2, openai
def answer(request):
    body = {bodies}[b"function_call_output" in request.content]
    return httpx2.Response(200, headers={{"content-type": "text/event-stream"}}, content=iter([body]))

def OpenAI(**settings):
    return openai.OpenAI(**settings, http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))

SHARED = SHARED and OpenAI(max_retries=0)
"""
PLUGINS = {
    "none": [],
    "respkit": ["respkit.plugin", "syrupy", "_hypothesis_pytestplugin"],
    "cassetter": ["cassetter.pytest_plugin"],
    "pytest-recording": ["pytest_recording.plugin"],
    "llmock": ["llmock.pytest_plugin", "_hypothesis_pytestplugin"],
}


def best(*works, rounds=60):
    """The least milliseconds for each, taking turns so that noise falls on all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [1000 * min(taken) for taken in times]


def command(folder, tool, *args, url="https://api.openai.com/v1"):
    """The keywords for a process that runs pytest with that tool's plugins and no others."""
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENAI_API_KEY": "test", "OPENAI_BASE_URL": url}
    arguments = [sys.executable, "-m", "pytest", "-q", *(f"-p{name}" for name in PLUGINS[tool]), *args]
    return {"args": arguments, "cwd": folder, "env": environment}


def pytest(folder, tool, *args, **more):
    done = subprocess.run(**command(folder, tool, *args, **more), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [*map(float, done.stdout.rpartition("CLOCK")[2].split()), done.stdout]


def counted_in(summary, noun):
    return int(re.search(rf"(?:with|took) ([\d,]+) {noun}", summary)[1].replace(",", ""))


def project(folder, cassette, shared, tests):
    folder.mkdir()
    first, second = (exchange.request.json for exchange in cassette.exchanges[:2])
    settings = {key: value for key, value in first.items() if key != "input"}
    agent = AGENT.format(shared=shared, settings=settings, result=second["input"][-1]["output"])
    (folder / "test_app.py").write_text(agent + tests)
    (folder / "conftest.py").write_text(CLOCK)
    (folder / "pytest.ini").write_text("[pytest]")
    return folder


def replayed_tests(scratch, count=200):
    """Each tool records its own cassettes, from one loopback server."""
    cassette = conversation(2, result_words=5)
    record = {"respkit": "--respkit-record", "cassetter": "--record-mode", "pytest-recording": "--record-mode"}

    def tests(mark):
        return "".join(f"\n{mark}\ndef test_{n}():\n    assert ask()\n" for n in range(count + 1))

    for shared, work in ((False, "a client for each test"), (True, "one shared client")):
        folders = {}
        with serving(cassette) as url:
            for tool, flag in record.items():
                marked = tests("@pytest.mark.respkit" if tool == "respkit" else "@pytest.mark.vcr")
                folders[tool] = project(scratch / f"{tool}-{shared}", cassette, shared, marked)
                pytest(folders[tool], tool, f"{flag}=once", url=url)
        in_process = IN_PROCESS.format(bodies=[exchange.response.body for exchange in cassette.exchanges])
        bare = project(scratch / f"bare-{shared}", cassette, shared, in_process + tests(""))
        runs = [command(folder, tool, url=url) for tool, folder in folders.items()]
        runs += [command(folders["respkit"], "respkit", "-orespkit_delivery=whole", url=url), command(bare, "none")]
        ours, *theirs, whole, floor = milliseconds_a_test(runs)
        peer, name = min(zip(theirs, list(folders)[1:], strict=True))
        yield f"Replayed two-turn test, {work}", ours, name, peer, "ms CPU"
        yield "The same, delivered in one piece as the peer does", whole, name, peer, "ms CPU"
        yield "The same with no tool: the SDK on an in-process transport", floor, name, peer, "ms CPU"


def open_and_read(scratch):
    client = httpx.Client()
    for name, exchange in long_streams():
        ours, theirs = scratch / "long.json", str(scratch / "long.yaml")
        for path in (ours, theirs):
            respkit.Cassette([exchange]).save(path)

        def read(opened, exchange=exchange):
            with opened, client.stream("POST", URL, json=exchange.request.json) as response:
                assert sum(map(len, response.iter_bytes())) > 50_000

        whole, events, peer = best(
            lambda ours=ours: read(respkit.use_cassette(ours, delivery="whole")),
            lambda ours=ours: read(respkit.use_cassette(ours)),
            lambda theirs=theirs: read(cassetter.use_cassette(theirs, record_mode="none")),
            rounds=200,
        )
        yield f"Open and read in one piece: {name}", whole, "cassetter", peer, "ms"
        yield "The same, but ours event by event", events, "cassetter", peer, "ms"


def parsing(scratch):
    for name, exchange in long_streams():
        frames, headers = exchange.response.frames, exchange.response.headers
        transport = httpx2.MockTransport(
            lambda _, f=frames, h=headers: httpx2.Response(200, headers=h, content=iter(f))
        )
        client = openai.OpenAI(api_key="test", http_client=httpx2.Client(transport=transport))

        def sdk(client=client):
            with client.responses.stream(model="gpt-5", input="Hi") as stream:
                return stream.get_final_response().output_text

        assert sdk() == respkit.parse(frames).text
        body = exchange.response.body
        whole, each, theirs = best(lambda b=body: respkit.parse(b), lambda f=frames: respkit.parse(f), sdk, rounds=30)
        yield f"Parse: {name}", whole, "SDK stream()", theirs, "ms"
        yield "The same, fed one event at a time", each, "SDK stream()", theirs, "ms"


LLMOCK = """
from hypothesis import given, settings, HealthCheck, strategies as st

def test_plain(llmock):
    ask(base_url=llmock.base_url())

@pytest.mark.parametrize("number", range({tests}))
def test_fuzz(llmock, number):
    @settings(max_examples=130, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["truncate", "disconnect", "corrupt", None]), st.integers(1, 60))
    def example(fault, after):
        print("EXAMPLE")
        llmock.reset()
        if fault:
            getattr(llmock, fault)(after_chunks=after)
        try:
            ask(base_url=llmock.base_url())
        except Exception:
            assert fault
    example()
"""
OURS = """
@pytest.mark.parametrize("number", range({tests}))
@pytest.mark.respkit("c.json")
def test_fuzz(number):
    assert ask()
"""


def fuzzing(scratch):
    """The first fuzzed test of a process also pays for the SDK's models of rare events."""
    cassette = conversation(2, result_words=5)
    for tests, work in ((10, "a suite of 10 tests"), (1, "a single test")):
        ours = project(scratch / f"fuzz{tests}", cassette, False, OURS.format(tests=tests))
        theirs = project(scratch / f"llmock{tests}", cassette, False, LLMOCK.format(tests=tests))
        cassette.save(ours / "cassettes/test_app/c.json")
        each, peer = map(min, zip(*(_example_times(ours, theirs) for _ in range(3)), strict=True))
        yield f"One two-turn fuzz example, {work}", each, "llmock", peer, "ms"


def _example_times(ours, theirs):
    _, seconds, output = pytest(ours, "respkit", "--respkit-fuzz", "--respkit-exhaustive")
    each = 1000 * seconds / counted_in(output, "examples")
    _, seconds, output = pytest(theirs, "llmock", "-s")
    return each, 1000 * seconds / output.count("EXAMPLE")


def start_up(scratch):
    (folder := scratch / "plain").mkdir()
    (folder / "test_plain.py").write_text("def test_it():\n    assert 1 + 1 == 2\n")
    plain = [sys.executable, "-m", "pytest", "-pno:cassetter", "-pno:recording", "-pno:llmock"]

    def cpu(*more):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*plain, *more], cwd=folder, capture_output=True, check=True)
        return 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    ours, theirs = map(min, zip(*((cpu(), cpu("-pno:respkit")) for _ in range(25)), strict=True))
    yield "pytest start-up, no test uses respkit", ours, "-p no:respkit", theirs, "ms CPU"


def sizes(scratch):
    for words, results in ((150, "800-byte"), (3, "15-byte")):
        cassette = conversation(100, words)
        cassette.save(ours := scratch / "size.json")
        theirs = vcr.cassette.Cassette(str(scratch / f"size{words}.yaml"))
        for exchange in cassette.exchanges:
            body = json.dumps(exchange.request.json, separators=(",", ":"))
            response = {
                "status": {"code": 200, "message": "OK"},
                "headers": {},
                "body": {"string": exchange.response.body},
            }
            theirs.append(vcr.request.Request("POST", URL, body, {}), response)
        theirs._save()
        ours, theirs = (Path(path).stat().st_size / 1000 for path in (ours, theirs.path))
        yield f"Cassette of 100 turns, {results} tool results", ours, "vcrpy", theirs, "kB"


ALL = [replayed_tests, open_and_read, parsing, fuzzing, start_up, sizes]
