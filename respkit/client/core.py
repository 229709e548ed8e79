"""The client's logic, written once. It awaits only its `IO`, so the sync client can run it without a loop."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import httpx

from respkit.client import tools
from respkit.client.endpoint import Endpoint
from respkit.client.history import Conversation, History, ToolResult, User
from respkit.client.io import IO
from respkit.client.request import build_request
from respkit.client.retries import asked_delay, delay_before, worth_retrying
from respkit.client.sockets import Closed, Socket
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
from respkit.protocol.grammar import UNFINISHED, call_key, open_calls
from respkit.protocol.values import Json, as_dict, as_str, try_loads
from respkit.traffic.messages import frame_of

Listener = Callable[[Delta], object]

_MAX_POLL_INTERVAL = 2.0
_TOO_BIG = 1009
_TRY_HTTP = (1008, _TOO_BIG)


class _Failure(NamedTuple):
    error: ProviderError
    retry: bool


class Core:
    def __init__(
        self, io: IO, model: Model | str, endpoint: Endpoint, timeout: float, retries: int, websocket: bool
    ) -> None:
        self.io, self.model, self.endpoint, self.retries = io, model, endpoint, retries
        self.timeout = httpx.Timeout(timeout).as_dict()
        self.origin = endpoint.origin
        self._seconds, self._uses_sockets = timeout, websocket
        self._idle_sockets: list[Socket] = []

    async def close_sockets(self) -> None:
        while self._idle_sockets:
            await self._idle_sockets.pop().close()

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
            if left := [call for call in open_calls(turn.items) if call["type"] != "function_call"]:
                names = ", ".join(f"{call['type']} {call_key(call)}" for call in left)
                advice = "Add a ToolResult for each to this error's `history`, and run that."
                raise _stopped(f"The loop runs only functions, and cannot answer: {names}. {advice}", entries)
            if not calls or turn.stop_reason is not StopReason.tool_use:
                return entries
            if options.get("tool_choice") not in (None, "auto"):
                # A forced call would be forced again for ever.
                options = options | {"tool_choice": "auto"}
        raise _stopped(f"The model was still calling tools after {turns} turns. Raise `max_turns`.", entries)

    async def _answer(self, call: FunctionCall, turn: Turn, functions: dict[str, Callable[..., Any]]) -> Any:
        if call.partial or turn.stop_reason is not StopReason.tool_use:
            return "Error: the call was cut short or its arguments are no JSON object, so it was not run."
        if call.name not in functions:
            return f"Error: there is no tool named {call.name}."
        try:
            result = tools.call(functions[call.name], call.arguments)
        except Exception as error:
            return _error_text(error)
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
        url, headers = self.endpoint.url(path), self.endpoint.headers(body)
        attempt = 0
        while True:
            request = httpx.Request(method, url, json=body, headers=headers, extensions={"timeout": self.timeout})
            outcome = await self._over_socket(body, listener) if body and body.get("stream") else None
            outcome = outcome or await self._once(request, listener, polling)
            if isinstance(outcome, Turn):
                return outcome
            error = outcome.error
            if (hidden := self.endpoint.hide_key(str(error))) != str(error):
                error.args = (hidden,)
                error.turn.error_message = hidden
            delay = delay_before(attempt, error.retry_after)
            if not outcome.retry or attempt >= self.retries or delay is None:
                raise error
            if error.turn.items:
                await self._tell(listener, [Delta("reset", "", 0)])
            await self.io.sleep(delay)
            attempt += 1

    async def _over_socket(self, body: Json, listener: Listener | None) -> Turn | _Failure | None:
        """None if HTTP is to carry it."""
        if self._idle_sockets:
            socket: Socket | None = self._idle_sockets.pop()
        elif self._uses_sockets:
            socket = await Socket.open(self.io, self.endpoint.url(""), self.endpoint.headers(body), self._seconds)
        else:
            return None
        if socket is None:
            self._uses_sockets = False
            return None
        outcome = None
        try:
            outcome = await self._read_socket(socket, body, listener)
        finally:
            if isinstance(outcome, Turn):
                socket.note_ended(outcome.id)
                self._idle_sockets.append(socket)
            else:
                await socket.close()
        return outcome

    async def _read_socket(self, socket: Socket, body: Json, listener: Listener | None) -> Turn | _Failure | None:
        parser, last = Parser(origin=self.origin), None
        await socket.ask(body)
        try:
            while not parser.done:
                last = await socket.receive()
                await self._tell(listener, parser.feed(frame_of(last, "")))
            return parser.close()
        except (Closed, TimeoutError) as cause:
            if last is None and isinstance(cause, Closed) and cause.code in _TRY_HTTP:
                self._uses_sockets = cause.code == _TOO_BIG
                return None
            return _Failure(StreamEnded(str(cause), _partial_turn(parser)), retry=last is None)
        except ProviderError as error:
            return _failure_in(last.event if last else {}, error)

    async def _once(self, request: httpx.Request, listener: Listener | None, polling: bool) -> Turn | _Failure:
        try:
            response = await self.io.send(request)
        except httpx.TransportError as cause:
            kind = ProviderError if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) else StreamEnded
            unanswered = kind(f"No answer from {request.url.host}: {type(cause).__name__}: {cause}")
            unanswered.__cause__ = cause
            return _Failure(unanswered, retry=True)
        try:
            return await self._read(response, listener, polling)
        except ProviderError as error:
            if response.is_success:
                # The headers came before the failure, so they say nothing of it.
                return _Failure(error, isinstance(error, RateLimited))
            if (asked := asked_delay(response.headers)) is not None:
                error.retry_after = asked
            return _Failure(error, worth_retrying(response.status_code, response.headers, error))

    async def _read(self, response: httpx.Response, listener: Listener | None, polling: bool) -> Turn:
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
            status = response.status_code
            raise read_error(body or {"message": f"HTTP {status}"}, Turn(origin=self.origin, status="failed"), status)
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
        if listener is None:
            return
        for delta in deltas:
            if inspect.isawaitable(result := listener(delta)):
                await self.io.settle(result)


def _partial_turn(parser: Parser) -> Turn:
    try:
        return parser.close()
    except ProviderError as error:
        return error.turn


def _failure_in(event: Json, error: ProviderError) -> _Failure:
    """An `error` event that has a status is that HTTP error."""
    status = event.get("status")
    if not isinstance(status, int):
        return _Failure(error, isinstance(error, RateLimited))
    error = read_error(event, error.turn, status)
    headers = {
        name.lower(): as_str(value) for name, value in as_dict(as_dict(event.get("error")).get("headers")).items()
    }
    if (asked := asked_delay(headers)) is not None:
        error.retry_after = asked
    is_too_old = error.code == "websocket_connection_limit_reached"
    return _Failure(error, is_too_old or worth_retrying(status, headers, error))


def _entries(history: History | str) -> Conversation:
    return Conversation([User(history)] if isinstance(history, str) else history)


def _stopped(message: str, entries: Conversation) -> ProviderError:
    error = ProviderError(message)
    error.history = entries
    return error


def _error_text(error: Exception) -> str:
    return f"Error: {type(error).__name__}: {error}"


async def _guarded(pending: Any) -> Any:
    try:
        return await pending
    except Exception as error:
        return _error_text(error)
