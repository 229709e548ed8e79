"""A real loopback server that stands in for the API, and small builders."""

import json
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from respkit import script
from respkit.protocol import sse
from respkit.protocol.grammar import input_items
from respkit.traffic import Exchange, Request, Response

URL = "https://api.openai.com/v1/responses"


def weather(request, number):
    """A model that thinks, calls the tool and answers, with new ids, blobs and wording each time."""
    number, items = uuid.uuid4().int % 10**12, input_items(request.json)
    if items and items[-1].get("type") == "function_call_output":
        return script.answer(f"It is {items[-1]['output']}, says source {number}.")(request, number)
    said = script.text(f"Let me look at source {number}.", phase="commentary")
    return script.answer(script.reasoning(f"Plan {number}"), said, script.call("get_weather", city="Paris"))(
        request, number
    )


class Upstream(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = weather
        self.requests = []
        self.before_chunk = lambda index: None
        self.released = threading.Event()

    def script(self, *answers):
        self.answer = lambda request, number: answers[min(number, len(answers)) - 1](request, number)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request.from_wire(self.command, f"http://127.0.0.1{self.path}", headers, body)
        self.server.requests.append(request)
        response = self.server.answer(request, len(self.server.requests))
        self.send_response(response.status)
        for name, value in (response.headers | {"transfer-encoding": "chunked", "connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        for index, chunk in enumerate(response.chunks()):
            self.server.before_chunk(index)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if response.ending == "stalled":
            self.server.released.wait(10)
        if response.ending == "closed":
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def log_message(self, *_):
        pass


def fixed(body, status=200, **headers):
    response = Response.of(body, status)
    response.headers |= {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request, number: response


def stream(*events):
    return b"".join(sse.frame(event) for event in events)


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def completed(**response):
    return event("completed", response={"status": "completed", **response})


def exchange(body, *items, number=1, url=URL, **more):
    request = Request("POST", url, json=json.loads(json.dumps({"model": "gpt-5", "stream": True} | body)))
    return Exchange(request, script.answer(*items, **more)(request, number))


def tool_loop(turns, seed=0, result="21 C"):
    """The exchanges of a well-behaved client."""
    history, exchanges = [{"role": "user", "content": "Weather in Paris?"}], []
    for turn in range(1, turns + 1):
        said = f"Wording {seed} of turn {turn}, at some length."
        items = [script.reasoning(said), script.call("get_weather", city=said)] if turn < turns else [said]
        body = {
            "input": history,
            "include": ["reasoning.encrypted_content"],
            "store": False,
            "instructions": "Be brief.",
        }
        exchanges.append(exchange(body, *items, number=10**6 * seed + turn))
        made = exchanges[-1].turn
        outputs = [
            {"type": "function_call_output", "call_id": c.call_id, "output": result} for c in made.function_calls
        ]
        history = history + made.items + outputs
    return exchanges


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve(*args, stop=signal.SIGTERM):
    command = [sys.executable, "-m", "respkit", "serve", *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.url = server.stdout.readline().strip().removeprefix("OPENAI_BASE_URL=")
            server.http = httpx.Client(base_url=server.url)
            yield server
        finally:
            server.send_signal(stop)
            server.log = server.communicate(timeout=20)[1]
