import json
import sys

import httpx
import pytest
from helpers import exchange, serve
from socket_server import socket_server
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from respkit import Cassette, Client
from respkit.script import answer

BODY = {"model": "gpt-5", "input": "Hi"}
PROGRAM = """
import json, sys, uuid
from websockets.sync.client import connect

with connect(sys.argv[1].replace("http", "ws") + "/responses", max_size=None) as connection:
    body = {"model": "gpt-5", "input": f"Hi from {uuid.uuid4().hex}", "metadata": {"run": uuid.uuid4().hex}}
    connection.send(json.dumps({"type": "response.create"} | body))
    for event in map(json.loads, connection):
        print(event.get("delta", ""), end="")
        if event["type"] == "response.completed":
            break
"""


def socket_url(server):
    return server.url.replace("http", "ws") + "/responses"


def ask(connection):
    connection.send(json.dumps({"type": "response.create"} | BODY))
    return next(event for event in map(json.loads, connection) if event["type"] == "response.completed")["response"]


def test_a_recording_of_either_transport_is_served_over_both(path):
    with socket_server() as upstream, serve(path, "--upstream", upstream) as server:
        with connect(socket_url(server)) as connection:
            recorded = ask(connection)
    over_http = path.with_name("http.json")
    Cassette([exchange(BODY | {"stream": False}, "Hello")]).save(over_http)
    for cassette, response_id in ((path, recorded["id"]), (over_http, "resp_scripted_1")):
        with serve(cassette) as server, connect(socket_url(server)) as connection:
            assert ask(connection)["id"] == server.http.post("/responses", json=BODY).json()["id"] == response_id
        assert server.returncode == 0, server.log


def test_the_guards_hold_for_an_upgrade(path):
    Cassette([exchange(BODY, "Hello")]).save(path)
    with serve(path) as server:
        for url, options, status in (
            (socket_url(server), {"origin": "https://example.com"}, 403),
            (socket_url(server).replace("responses", "realtime"), {}, 404),
        ):
            with pytest.raises(InvalidStatus, match=str(status)), connect(url, **options):
                pass
        upgrade = {"connection": "upgrade", "upgrade": "websocket"}
        assert server.http.get("/responses", headers=upgrade | {"host": "example.com"}).status_code == 403
        assert server.http.get("/responses", headers=upgrade).status_code == 400
        with connect(socket_url(server)) as connection, pytest.raises(ConnectionClosed, match=r"1009.*64 MiB"):
            connection.send(b"x" * (64 * 2**20 + 1))
            connection.recv()
        assert httpx.post(f"{server.url}/responses", json=BODY).is_success


def test_a_malformed_frame_gets_a_clear_error_and_loses_no_recording(path):
    with socket_server() as upstream, serve(path, "--upstream", upstream) as server:
        with connect(socket_url(server)) as connection, pytest.raises(ConnectionClosed, match=r"1002.*malformed"):
            recorded = ask(connection)
            connection.socket.sendall(b"\x8f\x00")
            connection.recv()
    assert "A frame is malformed" in server.log
    assert Cassette.load(path).exchanges[-1].turn.id == recorded["id"]


def test_a_program_takes_its_url_as_an_argument_and_runs_side_by_side(path, cli):
    Cassette([exchange(BODY | {"input": "Hi from " + "0" * 32, "metadata": {}}, "One two three four")]).save(path)
    (program := path.with_name("program.py")).write_text(PROGRAM)
    flags = ["--quirks=closed_in_mid_answer,no_text_deltas,tiny_deltas", "--examples=0", "--json"]
    flags += ["--ignore=metadata.run", "--hide=[0-9a-f]{32}"]
    results = [
        json.loads(cli("fuzz", path, *flags, f"--jobs={jobs}", "--", sys.executable, program, "{base_url}").stdout)
        for jobs in (1, 3)
    ]
    assert results[0] == results[1]
    assert [bug["case"] for bug in results[0]["bugs"]] == ["1:no_text_deltas", "1:closed_in_mid_answer"]


def test_the_fixture_serves_a_socket_too(respkit_session, respkit_server):
    respkit_session.script(answer("Hello"))
    with Client("gpt-5", base_url=respkit_server, websocket=True) as client:
        assert client.respond("Hi").text == "Hello"
    assert respkit_session.requests[0].on_socket
