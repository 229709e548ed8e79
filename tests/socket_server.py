"""A real WebSocket server on loopback that stands in for the API."""

import json
import threading
from contextlib import contextmanager, suppress

from helpers import weather
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from respkit.protocol import sse
from respkit.traffic import Request


def events_for(body, answer=weather, number=1):
    events = sse.events(answer(Request("POST", "wss://api.openai.com/v1/responses", json=body), number).body)
    return [event | ({"stream_id": body["stream_id"]} if "stream_id" in body else {}) for event in events]


def say(connection, *events):
    for event in events:
        connection.send(json.dumps(event))


def answer_each(connection):
    for message in connection:
        say(connection, *events_for(json.loads(message)))


@contextmanager
def socket_server(handler=answer_each, **options):
    """Gives the base URL."""

    def quietly(connection):
        with suppress(ConnectionClosed):
            handler(connection)

    with serve(quietly, "127.0.0.1", 0, max_size=None, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
