import asyncio
import json
from contextlib import ExitStack

import aiohttp
import httpx2
import pytest
import websocket
import websockets.asyncio.client
from helpers import tool_loop
from openai import AsyncOpenAI, OpenAI
from socket_server import answer_each, events_for, say, socket_server
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from respkit import AsyncClient, Cassette, Client, ReplayError, use_cassette
from respkit.protocol.grammar import TERMINAL
from respkit.review.transcript import transcript
from respkit.script import answer

KEY = "sk-proj-" + "aB3dE6gH9j" * 5
HEADERS = {"Authorization": f"Bearer {KEY}"}
API = "wss://api.openai.com/v1/responses"
FIRST = {"type": "response.create", "model": "gpt-5", "input": "Weather in Paris?", "store": False}


def get_weather(city: str):
    return "21 C"


def socket_url(base):
    return base.replace("http", "ws", 1) + "/responses"


def second(events):
    response = events[-1]["response"]
    output = {"type": "function_call_output", "call_id": response["output"][-1]["call_id"], "output": "21 C"}
    return FIRST | {"input": [output], "previous_response_id": response["id"]}


async def chain(send, receive):
    """Two turns. Each function may be sync or async."""

    async def turn(body):
        await settled(send(json.dumps(body)))
        events = []
        while not events or events[-1]["type"] not in TERMINAL:
            events.append(json.loads(await settled(receive())))
        return events

    first = await turn(FIRST)
    return first + await turn(second(first))


async def settled(result):
    return await result if asyncio.iscoroutine(result) else result


def read(connection, until=TERMINAL):
    events = [json.loads(connection.recv(5))]
    while events[-1]["type"] not in until:
        events.append(json.loads(connection.recv(5)))
    return events


def ask(connection, body=FIRST):
    connection.send(json.dumps(body))
    return read(connection)


async def by_websockets(url):
    async with websockets.asyncio.client.connect(url, additional_headers=HEADERS) as connection:
        return await chain(connection.send, connection.recv)


async def by_websockets_sync(url):
    with connect(url, additional_headers=HEADERS) as connection:
        return await chain(connection.send, connection.recv)


async def by_websocket_client(url):
    connection = websocket.create_connection(url, header=HEADERS, timeout=5)
    try:
        return await chain(connection.send, connection.recv)
    finally:
        connection.close()


async def by_aiohttp(url):
    async with aiohttp.ClientSession() as http, http.ws_connect(url, headers=HEADERS) as connection:
        return await chain(connection.send_str, connection.receive_str)


async def by_httpx2(url):
    async with httpx2.AsyncClient() as http, http.websocket(url, headers=HEADERS) as connection:
        return await chain(connection.send_text, connection.receive_text)


async def by_httpx2_sync(url):
    with httpx2.Client() as http, http.websocket(url, headers=HEADERS) as connection:
        return await chain(connection.send_text, connection.receive_text)


def base_of(url):
    return url.replace("ws", "http", 1).removesuffix("/responses")


async def by_the_sdk(url):
    async with AsyncOpenAI(base_url=base_of(url), api_key=KEY).responses.connect() as connection:
        return await chain(lambda text: connection.send(json.loads(text)), connection.recv_bytes)


async def by_the_sdk_sync(url):
    with OpenAI(base_url=base_of(url), api_key=KEY).responses.connect() as connection:
        return await chain(lambda text: connection.send(json.loads(text)), connection.recv_bytes)


CLIENTS = [value for name, value in globals().items() if name.startswith("by_")]


@pytest.mark.parametrize("client", CLIENTS)
async def test_each_library_records_a_chain_and_replays_it(path, client):
    keys = []

    def handler(connection):
        keys.append(connection.request.headers["Authorization"])
        answer_each(connection)

    with socket_server(handler) as base, use_cassette(path, record="all"):
        live = await client(socket_url(base))
    assert keys == [f"Bearer {KEY}"] and KEY not in path.read_text()
    for url in (socket_url(base), API):
        with use_cassette(path) as session:
            assert await client(url) == live
        assert [turn.stop_reason for turn in session.turns] == ["tool_use", "stop"]


def record_and_replay(path, handler, client, **options):
    """Returns what the client got, which has to be the same each time."""
    with socket_server(handler, **options) as base, use_cassette(path, record="all"):
        live = client(socket_url(base))
    with use_cassette(path):
        assert client(socket_url(base)) == live
    return live


def test_lanes_interleave_as_they_did(path):
    def handler(connection):
        one, other = (events_for(json.loads(connection.recv()), answer("A b c"), number) for number in (1, 2))
        say(connection, *(event for pair in zip(other, one, strict=True) for event in pair))
        answer_each(connection)

    def client(url):
        with connect(url) as connection:
            for lane in "ab":
                connection.send(json.dumps(FIRST | {"stream_id": lane, "input": lane}))
            return read(connection) + read(connection)

    assert [event["stream_id"] for event in record_and_replay(path, handler, client)][:4] == list("baba")
    assert [each.turn.text for each in Cassette.load(path).exchanges[1:]] == ["A b c"] * 2


def test_a_steer_its_successor_and_a_late_acknowledgement(path):
    def handler(connection):
        events = events_for(json.loads(connection.recv()), answer("One two three"))
        say(connection, *events[:5])
        steer = json.loads(connection.recv())
        steered = events[-1]["response"] | {"status": "incomplete", "incomplete_details": {"reason": "steered"}}
        say(connection, {"type": "response.steer.accepted"}, {"type": "response.incomplete", "response": steered})
        say(connection, *events_for(steer, answer("Eins"), 2))
        connection.recv()
        say(connection, {"type": "response.inject.failed"}, {"type": "codex.rate_limits"})
        answer_each(connection)

    def client(url):
        with connect(url) as connection:
            connection.send(json.dumps(FIRST))
            events = read(connection, ["response.output_text.delta"])
            parent = events[0]["response"]["id"]
            connection.send(json.dumps({"type": "response.steer", "previous_response_id": parent, "input": "German"}))
            events += read(connection) + read(connection)
            connection.send(json.dumps({"type": "response.inject", "response_id": parent, "input": []}))
            return events + read(connection, ["codex.rate_limits"])

    record_and_replay(path, handler, client)
    assert transcript(Cassette.load(path).exchanges).partition("response 1  ")[2].splitlines()[1:] == [
        "",
        "request 2  response.steer on connection 1 to /v1/responses",
        '  input: "German"',
        '  previous_response_id: "<id of response 1>"',
        "response 2  stop: message",
        "",
        "request 3  response.inject on connection 1 to /v1/responses",
        "  input: []",
        '  response_id: "<id of response 1>"',
        "response 3  response.inject.failed, codex.rate_limits",
    ]


@pytest.mark.parametrize("code", [1000, 1011, 1006])
@pytest.mark.parametrize("count", [None, 0, 3, 99], ids=["at once", "unanswered", "mid-answer", "between turns"])
def test_a_close_keeps_its_place_and_its_code(path, code, count):
    def handler(connection):
        if count is not None:
            say(connection, *events_for(json.loads(connection.recv()))[:count])
        connection.socket.shutdown(2) if code == 1006 else connection.close(code, "Bye")

    def client(url):
        events = []
        with connect(url) as connection, pytest.raises(ConnectionClosed):
            if count is not None:
                connection.send(json.dumps(FIRST))
            while True:
                events.append(connection.recv(5))
        return events, connection.close_code, connection.close_reason

    assert record_and_replay(path, handler, client)[1:] == (code, "" if code == 1006 else "Bye")


def test_a_refused_upgrade_replays_without_the_key_that_it_quotes(path):
    def client(url):
        with pytest.raises(InvalidStatus) as raised, connect(url, additional_headers=HEADERS):
            pass
        return raised.value.response.status_code, raised.value.response.body.replace(KEY.encode(), b"REDACTED")

    def refuse(connection, request):
        return connection.respond(426, f"Not with {KEY}")

    assert record_and_replay(path, answer_each, client, process_request=refuse) == (426, b"Not with REDACTED")
    assert KEY not in path.read_text()


def test_messages_stay_binary_and_are_scrubbed(path):
    def handler(connection):
        for event in events_for(json.loads(connection.recv()), answer(f"Use {KEY} now")):
            connection.send(json.dumps(event, indent=1).encode())
        answer_each(connection)

    body = FIRST | {"client_metadata": {"x-codex-installation-id": "7f3c2a9e-51b4-4c0d-9a77-0e6d1c2b8f45"}}
    with socket_server(handler) as base, use_cassette(path, record="all"), connect(socket_url(base)) as connection:
        ask(connection, body)
    assert "aB3dE6" not in path.read_text() and "7f3c2a9e" not in path.read_text()
    with use_cassette(path) as session, connect(API) as connection:
        connection.send(json.dumps(body))
        assert isinstance(connection.recv(), bytes)
    assert session.turns[0].text == "Use REDACTED now"


@pytest.fixture
def chained(path):
    with socket_server() as base, use_cassette(path, record="all"), connect(socket_url(base)) as connection:
        ask(connection, second(ask(connection)))
    return path


def test_an_unstored_parent_stays_on_its_connection(chained):
    with pytest.raises(ReplayError, match="previous-not-stored"), use_cassette(chained):
        with connect(API) as one, connect(API) as other:
            ask(other, second(ask(one)))
    with pytest.raises(ReplayError, match="previous-not-stored"), use_cassette(chained), connect(API) as connection:
        body = second(ask(connection))
        httpx2.post("https://api.openai.com/v1/responses", json={key: body[key] for key in body.keys() - {"type"}})


def test_another_connection_is_a_change(chained):
    with pytest.raises(ReplayError, match=r"\+ request 2  response.create on connection 2"):
        with use_cassette(chained, rules={"previous-not-stored": "off"}), connect(API) as one, connect(API) as other:
            ask(other, second(ask(one)))


def test_the_whole_history_over_http_finds_the_answer_of_a_chain(chained):
    with pytest.raises(ReplayError, match=r"\+ request 1  POST"), use_cassette(chained):
        history = Client("gpt-5").run("Weather in Paris?", [get_weather])
        assert history[-1].text.startswith("It is 21 C")
    assert len(history) == 4


def test_a_warm_up_and_a_chain_find_the_answers_of_a_recording_of_http(path):
    Cassette(tool_loop(2)).save(path)
    with pytest.raises(ReplayError, match="differ from the recording"), use_cassette(path), connect(API) as connection:
        warmed = ask(connection, FIRST | {"generate": False, "stream_id": "a"})[-1]
        first = ask(connection, FIRST | {"input": [], "previous_response_id": warmed["response"]["id"]})
        last = ask(connection, second(first))[-1]
    assert (warmed["response"]["output"], warmed["stream_id"]) == ([], "a")
    assert last["response"]["output"][0]["content"][0]["text"].startswith("Wording 0 of turn 2")


async def test_the_reference_client_keeps_one_connection_and_falls_back_to_http(path, upstream):
    with ExitStack() as stack:
        sockets = stack.enter_context(socket_server())
        for base, connections in ((sockets, [1, 1]), (upstream.url, [0, 0])):
            for record in ("all", "none"):
                with use_cassette(path, record=record), Client("gpt-5", base_url=base, websocket=True) as client:
                    assert "21 C" in client.run("Weather?", [get_weather])[-1].text
            exchanges = Cassette.load(path).exchanges
            assert [each.request.connection for each in exchanges if each.request.creates] == connections
        async with AsyncClient("gpt-5", base_url=sockets, websocket=True) as client:
            assert "21 C" in (await client.run("Weather?", [get_weather]))[-1].text


def test_a_socket_to_another_api_is_stopped(path):
    with pytest.raises(ReplayError, match="only to the Responses API"), use_cassette(path):
        with connect("wss://api.openai.com/v1/realtime"):
            pass


def test_the_corpus_connections_replay_frame_for_frame(path, corpus_dir):
    rows = [json.loads(line) for line in (corpus_dir / "websocket.jsonl").read_text("utf-8").splitlines()]
    for frames in [row["frames"] for row in rows if row["frames"]]:

        def play(connection, side, frames=frames):
            heard = []
            for frame in frames:
                if frame["direction"] == side:
                    say(connection, frame["data"])
                else:
                    heard.append(json.loads(connection.recv(5)))
            return heard

        def handler(connection):
            play(connection, "server")
            answer_each(connection)

        def client(url):
            with connect(url) as connection:
                return play(connection, "client")

        expected = [frame["data"] for frame in frames if frame["direction"] == "server"]
        assert record_and_replay(path, handler, client) == expected


def test_the_library_can_be_imported_late_whatever_else_is_among_the_modules(project):
    project.write("""
        import sys
        sys.modules["no_module"] = type("NoModule", (), {})

        @pytest.mark.respkit
        def test_it():
            import websockets.sync.client
    """)
    project.run().assert_outcomes(passed=1)
