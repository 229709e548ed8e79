"""The client's logic, written once. It awaits only its `IO`, so the sync client can run it without a loop."""

import inspect
import os
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import httpx

from respkit.client import tools
from respkit.client.history import Conversation, History, ToolResult, User
from respkit.client.request import build_request
from respkit.protocol import (
    Delta,
    FunctionCall,
    Model,
    Parser,
    ProviderError,
    RateLimited,
    StopReason,
    StreamEnded,
    Turn,
)
from respkit.protocol.errors import read_error
from respkit.protocol.grammar import UNFINISHED
from respkit.protocol.models import KEY_VARIABLE, OPENAI_URL, is_loopback, key_header, origin_of
from respkit.protocol.values import Json, as_dict, try_loads

Listener = Callable[[Delta], object]

# A server that asks for a longer wait gets no retry: the caller should decide.
_MAX_DELAY = 120
_MAX_POLL_INTERVAL = 2.0


class IO(Protocol):
    async def send(self, request: httpx.Request) -> httpx.Response: ...
    def reader(self, response: httpx.Response) -> Callable[[], Any]:
        """A coroutine function that gives the next chunk, or None at the end."""

    async def close(self, response: httpx.Response) -> None: ...
    async def sleep(self, seconds: float) -> None: ...
    async def settle(self, pending: Any) -> Any:
        """The value of an awaitable that a tool or a listener returned."""


class _Unavailable(ProviderError):
    """No response began, so another try repeats nothing."""


class Core:
    def __init__(
        self,
        io: IO,
        model: Model | str,
        base_url: str | None,
        api_key: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        self.io, self.model, self.retries = io, model, retries
        self.timeout = httpx.Timeout(timeout).as_dict()
        self.url = httpx.URL(base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        self.origin = origin_of(str(self.url))
        azure = self.origin == "azure"
        if azure and self.url.path == "/":
            self.url = self.url.copy_with(path="/openai/v1")
        variable = KEY_VARIABLE["azure" if azure else "openai"]
        key = (api_key or os.environ.get(variable, "")).strip()
        if not key and not is_loopback(self.url.host):
            raise ValueError(f"There is no API key. Set {variable} or pass `api_key`.")
        if not (key.isascii() and key.isprintable()):
            raise ValueError(f"The API key has a character that no header can hold. Check {variable}.")
        self._key = key
        self._headers = key_header(self.origin, key)

    async def respond(self, history: History | str, listener: Listener | None, options: Json) -> Turn:
        options = {"stream": not options.get("background")} | options
        body = build_request(self.model, _entries(history), origin=self.origin, **options)
        return await self._finish(await self._retrying("POST", "", body, listener))

    async def retrieve(self, response_id: str, wait: bool) -> Turn:
        turn = await self._retrying("GET", f"/{response_id}", None, None)
        return await self._finish(turn) if wait else turn

    async def run(
        self,
        history: History | str,
        offered: Sequence[tools.Tool],
        listener: Listener | None,
        turns: int,
        options: Json,
    ) -> Conversation:
        entries = _entries(history)
        functions = {tool.__name__: tool for tool in offered if callable(tool)}
        for _ in range(turns):
            try:
                turn = await self.respond(entries, listener, options | {"tools": offered})
            except ProviderError as error:
                error.history = entries
                raise
            entries.append(turn)
            calls = {call.call_id: call for call in turn.function_calls if call.output is None}
            entries += [ToolResult(key, await self._answer(call, turn, functions)) for key, call in calls.items()]
            if not calls or turn.stop_reason is not StopReason.tool_use:
                return entries
            if options.get("tool_choice") not in (None, "auto"):
                # A forced call would be forced again for ever.
                options = options | {"tool_choice": "auto"}
        stopped = ProviderError(f"The model was still calling tools after {turns} turns. Raise `max_turns`.")
        stopped.history = entries
        raise stopped

    async def _answer(self, call: FunctionCall, turn: Turn, functions: dict[str, Callable[..., Any]]) -> Any:
        if call.partial or turn.stop_reason is not StopReason.tool_use:
            return "Error: the call was cut short or its arguments are no JSON object, so it was not run."
        if call.name not in functions:
            return f"Error: there is no tool named {call.name}."
        try:
            result = tools.call(functions[call.name], call.arguments)
        except Exception as error:
            return _failure(error)
        if inspect.isawaitable(result):
            result = await self.io.settle(_guarded(result))
        return tools.as_output(result)

    async def _finish(self, turn: Turn) -> Turn:
        interval = 0.05
        while turn.status in UNFINISHED:
            await self.io.sleep(interval)
            interval = min(2 * interval, _MAX_POLL_INTERVAL)
            turn = await self._retrying("GET", f"/{turn.id}", None, None, polling=True)
        return turn

    async def _retrying(
        self, method: str, path: str, body: Json | None, listener: Listener | None, polling: bool = False
    ) -> Turn:
        url = self.url.copy_with(path=f"{self.url.path.rstrip('/')}/responses{path}")
        attempt = 0
        while True:
            request = httpx.Request(method, url, json=body, headers=self._headers, extensions={"timeout": self.timeout})
            try:
                return await self._once(request, listener, polling)
            except ProviderError as error:
                if len(self._key) >= 8:
                    error.args = (str(error).replace(self._key, "REDACTED"),)
                    error.turn.error_message = str(error)
                backoff = min(0.5 * 2**attempt, 30) * random.uniform(0.75, 1)
                delay = backoff if error.retry_after is None else error.retry_after
                if not isinstance(error, RateLimited | _Unavailable) or attempt >= self.retries or delay > _MAX_DELAY:
                    raise
                if error.turn.items:
                    await self._tell(listener, [Delta("reset", "", 0)])
            await self.io.sleep(max(delay, 0))
            attempt += 1

    async def _once(self, request: httpx.Request, listener: Listener | None, polling: bool) -> Turn:
        try:
            response = await self.io.send(request)
        except httpx.TransportError as error:
            kind = _Unavailable if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else StreamEnded
            raise kind(f"No answer from {request.url.host}: {type(error).__name__}: {error}") from error
        parser = Parser(origin=self.origin)
        read = self.io.reader(response)
        whole: list[bytes] = []
        broken = None
        try:
            while not parser.done and (chunk := await read()) is not None:
                if response.is_success and not polling:
                    await self._tell(listener, parser.feed(chunk))
                else:
                    whole.append(chunk)
        except (httpx.TransportError, httpx.DecodingError) as error:
            broken = error
        finally:
            await self.io.close(response)
        body = as_dict(try_loads(b"".join(whole)))
        if not response.is_success:
            raise _http_error(response, body, Turn(origin=self.origin, status="failed"))
        if body.get("status") in UNFINISHED:
            # While polling, the output is built only once, at the end.
            return Turn(id=body.get("id", ""), status=body["status"])
        parser.feed(b"".join(whole))
        try:
            return parser.close()
        except StreamEnded as ended:
            if broken:
                raise StreamEnded(f"The stream broke: {type(broken).__name__}: {broken}", ended.turn) from broken
            if ended.turn.id and not parser.streamed:
                return ended.turn
            raise

    async def _tell(self, listener: Listener | None, deltas: list[Delta]) -> None:
        for delta in deltas if listener else ():
            if listener and inspect.isawaitable(result := listener(delta)):
                await self.io.settle(result)


def _entries(history: History | str) -> Conversation:
    return Conversation([User(history)] if isinstance(history, str) else history)


def _failure(error: Exception) -> str:
    return f"Error: {type(error).__name__}: {error}"


async def _guarded(pending: Any) -> Any:
    try:
        return await pending
    except Exception as error:
        return _failure(error)


def _http_error(response: httpx.Response, body: Json, turn: Turn) -> ProviderError:
    error = read_error(body or {"message": f"HTTP {response.status_code}"}, turn, response.status_code)
    if response.status_code >= 500 and type(error) is ProviderError:
        error = _Unavailable(str(error), turn, error.code, error.retry_after)
    for name, per_second in (("retry-after", 1), ("retry-after-ms", 1000)):
        with suppress(KeyError, ValueError):
            error.retry_after = float(response.headers[name]) / per_second
    return error
