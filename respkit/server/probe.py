"""Checks a Responses server with a handful of real requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import httpx

from respkit.checks.streams import check_response
from respkit.client import ToolResult, User, build_request
from respkit.client.history import Entry, History
from respkit.protocol import Model, StopReason, sse
from respkit.protocol.grammar import DONE, kind_of
from respkit.protocol.models import key_header, origin_of
from respkit.protocol.values import Json, as_dict, try_loads
from respkit.server.probe_socket import ProbeSocket
from respkit.traffic import JSON_TYPE, Exchange, Request
from respkit.traffic.messages import as_http_error
from respkit.traffic.request import with_transport
from respkit.wire import Recorder

Status = Literal["ok", "wrong", "odd", "not supported", "model did not cooperate"]

_QUESTION = "What is the weather in Paris?"
_TOOL = {
    "type": "function",
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
_HIDDEN = "A client sees other items, depending on how it asks."


class Unreachable(Exception):
    pass


@dataclass(frozen=True)
class Result:
    check: str
    status: Status
    detail: str = ""
    breaks: str = ""


class Probe:
    """`prompt` should make a server that has tools of its own use them. `extra` goes into each request."""

    def __init__(self, url: str, model: str, key: str, prompt: str, extra: Json, timeout: float) -> None:
        self._url = httpx.URL(url)
        self._model, self._prompt, self._extra = Model(model, encrypted_reasoning=True), prompt, extra
        self._headers = JSON_TYPE | key_header(origin_of(url), key)
        self._http, self._timeout = httpx.Client(timeout=timeout), timeout
        self.exchanges: list[Exchange] = []

    def run(self) -> list[Result]:
        with self._http:
            results = [*self._text(), *self._tools(), *self._truncation(), *self._errors(), *self._socket()]
        broken: dict[str, Result] = {}
        for number, exchange in enumerate(self.exchanges, 1):
            if not exchange.has_turn and (exchange.request.on_socket or not exchange.response.ok):
                continue
            for found in check_response(exchange.response.body, whole=exchange.response.ending == "closed"):
                status: Status = "wrong" if found.severity == "error" else "odd"
                if found.rule not in broken or (status, broken[found.rule].status) == ("wrong", "odd"):
                    broken[found.rule] = Result(
                        found.rule, status, f"Response {number}, {found.path}: {found.message}", found.fix
                    )
        return results + (list(broken.values()) or [Result("event order, ids, indexes, deltas and usage", "ok")])

    def _at(self, path: str) -> httpx.URL:
        return self._url.copy_with(path=f"{self._url.path.rstrip('/')}/responses{path}")

    def _send(self, method: str, path: str, body: Json | None) -> Exchange:
        url = self._at(path)
        request = Request(method, str(url), self._headers, body)
        recorder = Recorder(request, self.exchanges.append)
        try:
            with (
                recorder.watching(),
                self._http.stream(method, url, headers=self._headers, content=request.body) as real,
            ):
                recorder.head(real.status_code, dict(real.headers.items()))
                list(recorder.tee(real.iter_bytes()))
        except httpx.HTTPError as error:
            if len(self.exchanges) == 1 and not recorder.exchange.response.status:
                raise Unreachable(f"Cannot reach {url.host}:{url.port or url.scheme}: {error}") from None
        return recorder.exchange

    def _ask(self, history: History | str, **options: Any) -> Exchange:
        return self._send("POST", "", self._body(history, **options))

    def _body(self, history: History | str, **options: Any) -> Json:
        entries = [User(history)] if isinstance(history, str) else history
        options = {"stream": True, "max_output_tokens": 1000, "origin": origin_of(str(self._url)), **options}
        return build_request(self._model, entries, **options) | self._extra

    def _text(self) -> Iterator[Result]:
        streamed = self._ask(self._prompt)
        if streamed.response.status in (401, 403, 404):
            raise Unreachable(f"The server answered HTTP {streamed.response.status}: {streamed.error}")
        waited = self._ask(self._prompt, stream=False)
        for name, exchange in (("streaming", streamed), ("create and wait", waited)):
            if failed := _failure(name, exchange):
                yield failed
            elif exchange.response.streamed != (exchange is streamed):
                yield Result(name, "wrong", "The answer is in the other form.", "No client can read it.")
            elif exchange.turn.text:
                yield Result(name, "ok")
            else:
                yield Result(name, "model did not cooperate", "It gave no text.")
        if streamed.error or waited.error:
            return
        if streamed.response.ending != "closed":
            yield Result(
                "closing",
                "odd",
                "The stream was not closed after its end.",
                "Clients that read to the end hang.",
            )
        usage = as_dict(streamed.result.get("usage"))
        counts: list[Any] = [usage.get(f"{name}_tokens") for name in ("input", "output", "total")]
        if all(isinstance(count, int) for count in counts) and sum(counts[:2]) != counts[2]:
            yield Result(
                "usage",
                "wrong",
                f"Input, output and total are {counts}.",
                "Costs and budgets come out wrong.",
            )
        yield from self._same_items("", streamed, waited)
        chained = self._ask("Thank you.", previous_response_id=streamed.turn.id)
        yield _failure("previous_response_id", chained) or Result("previous_response_id", "ok")

    def _same_items(self, about: str, streamed: Exchange, waited: Exchange) -> Iterator[Result]:
        events = sse.events(streamed.response.body)
        shown = [as_dict(event.get("item")) for event in events if event["type"] == DONE]
        fetched = self._send("GET", f"/{streamed.turn.id}", None)
        if failed := _failure(f"retrieve{about}", fetched):
            yield failed
        elif sorted(_outline(fetched.turn.items)) != sorted(_outline(shown)) or fetched.turn.text != streamed.turn.text:
            detail = f"The stream showed {_outline(shown)}, but retrieving it gives {_outline(fetched.turn.items)}."
            yield Result(f"retrieve{about}", "wrong", detail, _HIDDEN)
        else:
            yield Result(f"retrieve{about}", "ok")
        name = f"same items, streamed or not{about}"
        ours, theirs = (
            {k for k in _outline(items) if k not in ("message", "reasoning")} for items in (shown, waited.turn.items)
        )
        detail = f"The stream showed {_outline(shown)}, and create and wait {_outline(waited.turn.items)}."
        if ours == theirs:
            yield Result(name, "ok")
        elif ours or (not fetched.error and _outline(fetched.turn.items) == _outline(shown)):
            yield Result(name, "model did not cooperate", detail)
        else:
            yield Result(name, "wrong", detail, _HIDDEN)

    def _tools(self) -> Iterator[Result]:
        options = {"tools": [_TOOL], "tool_choice": "required", "parallel_tool_calls": False}
        streamed, waited = self._ask(_QUESTION, **options), self._ask(_QUESTION, stream=False, **options)
        calls = [call for call in streamed.turn.function_calls if call.output is None]
        if failed := _failure("tool call", streamed):
            yield failed
            return
        if not waited.error:
            yield from self._same_items(", with tools", streamed, waited)
        if not calls or calls[0].partial:
            yield Result("tool call", "model did not cooperate", "It made no whole call for the client to run.")
            return
        yield Result("tool call", "ok")
        if not (thoughts := streamed.turn.reasoning):
            yield Result("encrypted reasoning", "model did not cooperate", "It gave no reasoning item.")
        elif not all(thought.encrypted_content for thought in thoughts):
            yield Result(
                "encrypted reasoning",
                "not supported",
                "`encrypted_content` is empty.",
                "Reasoning is lost between turns.",
            )
        else:
            yield Result("encrypted reasoning", "ok")
        history: list[Entry] = [User(_QUESTION), streamed.turn, *(ToolResult(call.call_id, "21 C") for call in calls)]
        after = self._ask(history, tools=[_TOOL], tool_choice="none")
        if after.error:
            detail = f"HTTP {after.response.status}: {after.error}"
            yield Result("continuation", "wrong", detail, "No tool loop can finish.")
        else:
            yield Result("continuation", "ok")

    def _truncation(self) -> Iterator[Result]:
        cut = self._ask("Write a long story about the sea.", max_output_tokens=16)
        if failed := _failure("truncation", cut):
            yield failed
        elif cut.turn.stop_reason is StopReason.length:
            yield Result("truncation", "ok")
        elif cut.turn.usage.output < 16:
            yield Result("truncation", "model did not cooperate", "It stopped before the limit, or reports no usage.")
        else:
            detail = f"{cut.turn.usage.output} tokens against a limit of 16 are labelled {cut.turn.status}."
            yield Result("truncation", "wrong", detail, "Agents take cut text for finished work, and run cut calls.")

    def _errors(self) -> Iterator[Result]:
        response = self._send("POST", "", {"model": self._model.id, "input": 5}).response
        error = as_dict(as_dict(try_loads(response.body)).get("error"))
        if not 400 <= response.status < 500:
            yield Result(
                "error shape",
                "wrong",
                f"A bad request got HTTP {response.status}.",
                "SDKs retry a 5xx, and trust a 200.",
            )
        elif not isinstance(error.get("message"), str):
            yield Result("error shape", "odd", "The body has no `error.message`.", "Clients show a generic error.")
        else:
            yield Result("error shape", "ok")

    def _socket(self) -> Iterator[Result]:
        socket = ProbeSocket(with_transport(str(self._at("")), socket=True), self._headers, self._timeout)
        try:
            if (status := socket.status) != 101:
                yield Result(
                    "WebSocket", "not supported", f"The upgrade got {f'HTTP {status}' if status else 'no answer'}."
                )
                return
            parent = None
            for name, more in (
                ("WebSocket", {}),
                ("WebSocket, unstored parent", {}),
                ("WebSocket, warm-up", {"generate": False}),
            ):
                exchange = socket.ask(
                    self._body(self._prompt, stream=None, store=False, previous_response_id=parent, **more)
                )
                yield _socket_result(name, exchange)
                parent = exchange.turn.id if exchange and not parent and not exchange.error else None
        finally:
            self.exchanges += socket.close()


def _socket_result(name: str, exchange: Exchange | None) -> Result:
    if exchange is None:
        return Result(name, "odd", "The connection had closed.", "A client has to connect for each turn.")
    if refusal := as_http_error(exchange.response):
        exchange = Exchange(exchange.request, refusal)
    if exchange.request.warms_up and exchange.turn.items:
        return Result(name, "wrong", "`generate: false` got output.", "A warm-up is run and billed.")
    return _failure(name, exchange) or Result(name, "ok")


def _outline(items: list[Json]) -> list[str]:
    return [kind_of(item) for item in items]


def _failure(name: str, exchange: Exchange) -> Result | None:
    status = exchange.response.status
    if not exchange.error:
        return None
    refused = status in (400, 404, 405, 422, 501)
    return Result(name, "not supported" if refused else "wrong", f"HTTP {status}: {exchange.error}"[:200])
