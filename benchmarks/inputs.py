"""Scripted traffic with the sizes of OpenAI's own, and recorded streams if there is a corpus."""

import json
import os
import random
import subprocess
import sys
import threading
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from respkit import Cassette, script
from respkit.protocol import sse
from respkit.protocol.emitter import emit
from respkit.traffic import SSE_TYPE, Exchange, Request, Response

URL = "https://api.openai.com/v1/responses"
WORDS = ["the", "weather", "in", "Paris", "is", "mild", "today,", "with", "light", "wind", "and", "21", "degrees."]
# What OpenAI repeats in each response object, beside the request's own settings.
ECHO = {
    "background": False,
    "metadata": {},
    "service_tier": "default",
    "store": False,
    "temperature": 1.0,
    "top_p": 1.0,
}
ECHO |= {"reasoning": {"effort": "medium", "summary": None}, "text": {"format": {"type": "text"}}, "user": None}
rng = random.Random(0)


def prose(words):
    return " ".join(rng.choices(WORDS, k=words))


def thought(blob_bytes=1050):
    return script.reasoning(blob="gAAAAA" + urlsafe_b64encode(rng.randbytes(blob_bytes)).decode())


def respond(body, items, number):
    response = script.build(items, body, number) | ECHO | {"instructions": body.get("instructions")}
    events = emit(response)
    for event in events:
        if "delta" in event:
            event["obfuscation"] = urlsafe_b64encode(rng.randbytes(9)).decode()
    request = Request("POST", URL, {"content-type": "application/json"}, body)
    return Exchange(request, Response(200, dict(SSE_TYPE), [sse.frame(event) for event in events]))


def conversation(turns, result_words=150, blob_bytes=1050):
    """An agent's tool loop. Each turn has a 1.4 kB blob, a call and its result, and the last has 30 words of text."""
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"type": "function", "name": "get_weather", "parameters": schema | {"additionalProperties": False}}
    settings = {"model": "gpt-5", "instructions": "Be brief.", "tools": [tool | {"strict": True}], "stream": True}
    settings |= {"include": ["reasoning.encrypted_content"], "store": False}
    history, exchanges = [{"role": "user", "content": "Weather in Paris?"}], []
    for turn in range(1, turns + 1):
        items = [thought(blob_bytes), script.call("get_weather", city="Paris")] if turn < turns else [prose(30)]
        exchanges.append(respond(settings | {"input": history}, items, turn))
        made = exchanges[-1].turn
        results = [{"type": "function_call_output", "call_id": call.call_id} for call in made.function_calls]
        history = history + made.items + [result | {"output": prose(result_words)} for result in results]
    return Cassette(exchanges, scripted=True)


def long_streams():
    """(name, exchange) pairs with 400 events or more."""
    body = {"model": "gpt-5", "input": "Write a story.", "stream": True}
    found = [("generated", respond(body, [thought(), prose(360)], 1))]
    found += [("generated", respond(body, [thought(), *(prose(400) for _ in range(10))], 1))]
    if corpus := os.environ.get("RESPKIT_CORPUS"):
        rows = map(json.loads, (Path(corpus) / "exchanges.jsonl").read_bytes().splitlines())
        rows = [
            r for r in rows if (r["host"], r["provenance"], r["method"]) == ("openai", "wire", "POST") and r["expect"]
        ]
        streams = [Response.from_body(200, dict(SSE_TYPE), row["body"].encode()) for row in rows if row["streamed"]]
        long = sorted((each for each in streams if len(each.frames) >= 400), key=lambda each: len(each.frames))
        # The shortest, the median and the longest.
        for response in (long[0], long[len(long) // 2], long[-1]):
            found.append(("recorded", Exchange(Request("POST", URL, json=body), response)))
    return [(f"{name}, {len(exchange.response.frames):,} events", exchange) for name, exchange in found]


# The names that OpenAI's responses carry, with made-up values.
HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "alt-svc": 'h3=":443"; ma=86400',
    "cf-cache-status": "DYNAMIC",
    "cf-ray": "0123456789abcdef-CDG",
    "openai-organization": "user-0123456789abcdefghijklmn",
    "openai-processing-ms": "120",
    "openai-project": "proj_0123456789abcdefghijklmn",
    "openai-version": "2020-10-01",
    "strict-transport-security": "max-age=31536000; includeSubDomains; preload",
    "x-content-type-options": "nosniff",
    "x-request-id": "req_0123456789abcdef0123456789abcdef",
}


@contextmanager
def serving(cassette):
    """A loopback server for a two-turn conversation."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            for name, value in HEADERS.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(cassette.exchanges[b"function_call_output" in sent].response.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@contextmanager
def served(cassette, path):
    """By `respkit serve`, over either transport."""
    cassette.save(path)
    command = [sys.executable, "-m", "respkit", "serve", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip().partition("=")[2]
        finally:
            server.terminate()
