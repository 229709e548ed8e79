"""Nothing gets out."""

import asyncio
import http.client
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
import requests
import vcr
from helpers import URL, exchange, fixed

from respkit import Cassette, ReplayError, use_cassette

BODY = {"model": "gpt-5", "input": "Hi", "stream": True}
KEY = "a-planted-key-0123456789"


@pytest.mark.parametrize("record", ["none", "all"])
def test_a_library_that_is_not_hooked_is_stopped_at_the_socket(path, upstream, monkeypatch, record):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    with pytest.raises(ReplayError, match="respkit_server"), use_cassette(path, record=record), suppress(Exception):
        http.client.HTTPConnection("127.0.0.1", upstream.server_port).request("POST", "/v1/responses")
    assert upstream.requests == []


def test_uvloop_is_stopped_too(path, upstream, monkeypatch):
    uvloop = pytest.importorskip("uvloop")

    async def connect():
        _, writer = await asyncio.open_connection(*upstream.server_address)
        writer.close()

    with use_cassette(path):
        uvloop.run(connect())
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    with pytest.raises(ReplayError, match="respkit_server"), use_cassette(path), suppress(Exception):
        uvloop.run(connect())


def test_a_web_host_is_not_even_looked_up(path):
    with pytest.raises(ReplayError, match=r"other\.invalid.*respkit_ignore_hosts"), use_cassette(path):
        socket.create_connection(("other.invalid", 443))


def test_a_local_database_and_an_ignored_host_are_let_through(path, upstream, monkeypatch):
    with use_cassette(path), socket.create_connection(upstream.server_address) as local:
        assert local.getpeername() == upstream.server_address
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    with use_cassette(path, ignore_hosts=["localhost"]), socket.create_connection(("localhost", upstream.server_port)):
        pass


def test_a_thread_that_outlives_its_test_is_held_but_a_pool_is_not(path, upstream):
    over, errors = threading.Event(), []

    def late():
        over.wait(30)
        with pytest.raises(ReplayError, match="after its test had ended") as caught:
            httpx.post(f"{upstream.url}/responses", json=BODY)
        errors.append(caught.value)

    with ThreadPoolExecutor(2) as pool:
        with use_cassette(path):
            (thread := threading.Thread(target=late)).start()
            submitted = pool.submit(late)
        over.set()
        thread.join(), submitted.result()
        assert (len(errors), upstream.requests) == (2, [])
        assert pool.submit(httpx.post, f"{upstream.url}/responses", json=BODY).result().status_code == 200


def test_a_child_process_gets_no_real_key(path, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    command = [sys.executable, "-c", "import os; print(os.environ['OPENAI_API_KEY'], os.getenv('COPY'))"]
    with use_cassette(path):
        subprocess.run(command)
        subprocess.run(command, env=os.environ | {"COPY": KEY})
        os.spawnv(os.P_WAIT, command[0], command)
        assert os.environ["OPENAI_API_KEY"] == KEY
    printed = capfd.readouterr().out
    assert (printed.count("dummy"), KEY in printed) == (4, False)
    subprocess.run(command)
    assert KEY in capfd.readouterr().out


WORKERS = """
import os, sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from respkit import use_cassette

if __name__ == "__main__":
    for step in sys.argv[1:]:
        with use_cassette("none.json") if step == "inside" else nullcontext(), ProcessPoolExecutor(1) as pool:
            print(step, pool.submit(os.getenv, "OPENAI_API_KEY").result())
"""


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize("steps", [("outside", "inside"), ("inside", "outside")])
def test_a_worker_gets_the_key_of_its_own_time_and_not_of_its_fork_servers(tmp_path, monkeypatch, steps, key):
    if key:
        monkeypatch.setenv("OPENAI_API_KEY", key)
    (tmp_path / "workers.py").write_text(WORKERS)
    printed = subprocess.check_output([sys.executable, "workers.py", *steps], cwd=tmp_path, text=True)
    seen = dict(line.split() for line in printed.splitlines())
    assert (seen["outside"], "dummy" in seen["inside"]) == (str(key), True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_that_calls_the_api_fails_the_recording(path, upstream):
    def swallow():
        with suppress(Exception):
            httpx.post(f"{upstream.url}/responses", json=BODY)

    with pytest.raises(ReplayError, match="forked process"), use_cassette(path, record="all"):
        (child := multiprocessing.get_context("fork").Process(target=swallow)).start()
        child.join()
    assert upstream.requests == []


@pytest.mark.parametrize("post", [httpx.post, requests.post])
def test_another_recorder_does_not_take_the_traffic_unnoticed(path, post):
    Cassette([exchange(BODY, "Theirs")]).save(theirs := path.with_suffix(".yaml"))
    with pytest.raises(ReplayError, match="Another recorder"), use_cassette(path, record="all"):
        with vcr.use_cassette(str(theirs), record_mode="none"):
            post(URL, json=BODY)
    Cassette([exchange(BODY, "Ours")]).save(path)
    with use_cassette(path), vcr.use_cassette(str(theirs), record_mode="none"):
        assert "Ours" in post(URL, json=BODY).text


def test_a_patch_that_only_watches_is_no_other_recorder(path, upstream, monkeypatch):
    upstream.script(fixed({}))
    with use_cassette(path, record="all") as session, monkeypatch.context() as patch:
        send = httpx.HTTPTransport.handle_request
        patch.setattr(httpx.HTTPTransport, "handle_request", lambda *args: send(*args))
        httpx.post(f"{upstream.url}/responses", json=BODY)
    assert len(session.requests) == 1


def test_a_patch_target_that_is_missing_is_an_error(path):
    code = f"""
import respkit, urllib3.connectionpool as pools
del pools.HTTPConnectionPool
with respkit.use_cassette({str(path)!r}): pass
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "has no urllib3.connectionpool.HTTPConnectionPool.urlopen" in done.stderr
