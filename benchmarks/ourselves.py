"""respkit beside itself, where no peer does the job. Each function yields what those of peers.py do."""

import os
import shlex
import subprocess
import time
from tempfile import TemporaryDirectory

import msgspec
from in_turns import milliseconds_a_test
from inputs import conversation, served
from peers import CLOCK, command, counted_in, project, pytest

CHAIN = """
import pytest
from openai import OpenAI
CLIENT = OpenAI(api_key="test")

def ask(send):
    more = {{"input": "Weather in Paris?"}}
    for _ in range(2):
        response = next(event.response for event in send(**{settings}, **more) if event.type == "response.completed")
        calls = [item for item in response.output if item.type == "function_call"]
        results = [{{"type": "function_call_output", "call_id": call.call_id, "output": "21 C"}} for call in calls]
        more = {{"input": results, "previous_response_id": response.id}}
    return response.output_text

def over_http():
    return ask(lambda **body: CLIENT.responses.create(stream=True, **body))

def over_a_socket():
    with CLIENT.responses.connect() as connection:
        return ask(lambda **body: connection.response.create(**body) or connection)

@pytest.mark.respkit
@pytest.mark.parametrize("number", range({tests}))
def test_it(number):
    assert {way}()
"""
SLOW = """
import time

@pytest.mark.respkit("c.json")
def test_slow():
    until = time.process_time() + 0.5
    while time.process_time() < until:
        pass
    assert ask()
"""
# The SDK takes long over a long history, which would hide respkit's share.
LONG = """
import json
import os
import httpx
import pytest

def ask(client):
    history = [{{"role": "user", "content": "Weather in Paris?"}}]
    while True:
        reply = client.post(os.environ["OPENAI_BASE_URL"] + "/responses", json={settings} | {{"input": history}})
        last = reply.raise_for_status().content.rstrip().rpartition(b"data: ")[2]
        if not (reply.content.endswith(b"\\n\\n") and last.startswith(b'{{"type":"response.completed"')):
            raise RuntimeError("The response did not complete.")
        items = json.loads(last)["response"]["output"]
        calls = [item for item in items if item["type"] == "function_call"]
        if not calls:
            return items
        history += items
        history += [{{"type": "function_call_output", "call_id": c["call_id"], "output": "21 C"}} for c in calls]

@pytest.mark.respkit(fuzz=False)
def test_first():
    httpx.Client()

@pytest.mark.respkit
def test_long():
    assert ask(httpx.Client())
"""


def socket_twin(scratch, count=200):
    cassette, folders = conversation(2, result_words=5), []
    settings = {key: cassette.exchanges[0].request.json[key] for key in ("model", "instructions", "tools")}
    with served(cassette, scratch / "twin.json") as url:
        for way in ("over_a_socket", "over_http"):
            folders.append(folder := scratch / way)
            folder.mkdir()
            (folder / "test_app.py").write_text(CHAIN.format(settings=settings, tests=count + 1, way=way))
            (folder / "conftest.py").write_text(CLOCK)
            pytest(folder, "respkit", "--respkit-record=once", url=url)
    socket, http = milliseconds_a_test([command(folder, "respkit", url=url) for folder in folders])
    yield "Replayed two-turn test on a WebSocket, one shared client", socket, "its HTTP twin", http, "ms CPU"


def two_workers(scratch):
    cassette = conversation(2, result_words=5)
    folder = project(scratch / "slow", cassette, False, SLOW)
    cassette.save(folder / "cassettes/test_app/c.json")
    (folder / "conftest.py").write_text("def pytest_unconfigure(): print('CLOCK')")

    def seconds(*flags):
        began = time.perf_counter()
        pytest(folder, "respkit", "--respkit-fuzz", *flags)
        return time.perf_counter() - began

    yield "Fuzz one test of 0.5 s on two workers", seconds("-pxdist.plugin", "-n2"), "one worker", seconds(), "s"


def long_project(folder, turns):
    cassette = conversation(turns, result_words=1, blob_bytes=60)
    settings = {key: value for key, value in cassette.exchanges[0].request.json.items() if key != "input"}
    folder.mkdir()
    (folder / "test_app.py").write_text(LONG.format(settings=settings))
    (folder / "conftest.py").write_text(CLOCK)
    with served(cassette, folder.with_suffix(".json")) as url:
        pytest(folder, "respkit", "--respkit-record=once", url=url)
    return folder


def long_test(scratch, turns=300):
    folder = long_project(scratch / "long", turns)
    once = min(pytest(folder, "respkit")[0] for _ in range(3))
    seconds, _, output = pytest(folder, "respkit", "--respkit-fuzz")
    each = seconds / counted_in(output, "examples")
    yield f"An example of a {turns}-turn test", each, "replaying it", once, "s CPU"


def real_suite(scratch):
    """RESPKIT_SUITE is the command that runs a project's tests, with respkit installed in its environment."""
    if not (suite := shlex.split(os.environ.get("RESPKIT_SUITE", ""))):
        return

    def fuzz(*flags):
        with TemporaryDirectory() as folder:
            began, report = time.perf_counter(), os.path.join(folder, "report.json")
            flags = "--respkit-adopt", "--respkit-fuzz", f"--respkit-report={report}", *flags
            output = subprocess.run([*suite, *flags], capture_output=True, text=True).stdout
            with open(report, "rb") as file:
                findings = msgspec.json.decode(file.read())["findings"]
        return counted_in(output, "runs"), time.perf_counter() - began, len(findings)

    rows = ("Runs to fuzz a real suite", ""), ("Time to fuzz it", "s"), ("Distinct bugs in it", "")
    for (work, unit), ours, full in zip(rows, fuzz(), fuzz("--respkit-exhaustive"), strict=True):
        yield work, ours, "the full search", full, unit


ALL = [socket_twin, two_workers, long_test, real_suite]
