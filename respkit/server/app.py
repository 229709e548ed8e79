"""An ASGI front for a session."""

import math
import socket
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain

import anyio
import httpx
import uvicorn
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.responses import Response as Reply
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from respkit.adapters import active
from respkit.server.desk import Desk, refused
from respkit.server.upgrades import protocol_for
from respkit.session import ReplayError
from respkit.traffic import FRAMING, Request, Response
from respkit.wire import Break, Pause, Player, Recorder

MAX_BODY = 64 * 2**20
_HOP = ("content-length", "transfer-encoding", "host", "connection", "keep-alive", "accept-encoding", "upgrade", "te")
_NOT_PASSED_ON = (*_HOP, "expect", "date", "server")


class _Drop(Exception):
    """Raised in mid-body, it makes uvicorn close the socket."""


def _plain(response: Response) -> Reply:
    return Reply(response.body, response.status, response.headers)


def _refusal(status: int, message: str, code: str | None = None) -> Reply:
    return _plain(refused(status, message, code))


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    """An answer goes back decoded."""
    return {name: value for name, value in headers.items() if name not in (*_NOT_PASSED_ON, *FRAMING)}


class Front:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[str]:
        """Listen on loopback, in a thread. Gives the base URL."""
        config = uvicorn.Config(
            self,
            log_config=None,
            log_level="critical",
            ws=protocol_for(self.desk, MAX_BODY),
            lifespan="off",
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", port), backlog=config.backlog) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            thread.start()
            try:
                yield url
            finally:
                server.should_exit = True
                thread.join()
                self.desk.hang_up()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Incoming(scope, receive)
        try:
            refusal = self.desk.screen(incoming.headers)
            reply = _plain(refusal) if refusal else await self._answer(incoming)
        except ClientDisconnect:
            return
        except Exception as error:
            reply = _refusal(500, f"respkit could not answer: {type(error).__name__}: {error}")
        await reply(scope, receive, send)

    async def _answer(self, incoming: Incoming) -> Reply:
        body = await _read_body(incoming)
        if body is None:
            return _refusal(413, f"The request is over the limit of {MAX_BODY >> 20} MiB.", "request_too_large")
        headers = {name: value for name, value in incoming.headers.items() if name not in _NOT_PASSED_ON}
        url = self.desk.url_for(*(incoming.scope[part].decode("latin-1") for part in ("raw_path", "query_string")))
        try:
            request = Request.from_wire(incoming.method, url, headers, body)
        except ValueError as error:
            return _refusal(400, f"The body of your request cannot be read: {error}.", "invalid_body")
        if request.creates and not isinstance(request.json, dict):
            return _refusal(400, "The body of your request is not a JSON object.", "invalid_json")
        try:
            transfer = self.desk.send(request)
        except ReplayError as error:
            return _plain(self.desk.refusal(error, 400 if request.creates else 404))
        return await self._forward(request, body, transfer) if isinstance(transfer, Recorder) else self._reply(transfer)

    def _reply(self, player: Player) -> Reply:
        async def body() -> AsyncIterator[bytes]:
            for action in chain(player.before_head(), player.body()):
                if isinstance(action, bytes):
                    yield action
                elif isinstance(action, Pause):
                    await anyio.sleep(action.seconds)
                elif isinstance(action, Break):
                    if action is Break.stall:
                        # This is cancelled when the client hangs up.
                        await anyio.sleep(self.desk.stall_limit or math.inf)
                        self.desk.on_silence()
                    raise _Drop

        return StreamingResponse(body(), player.response.status or 200, _end_to_end(player.response.headers))

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_keepalive_connections=0)
        )

    async def _forward(self, request: Request, content: bytes, recorder: Recorder) -> Reply:
        outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=content)
        outgoing.extensions["timeout"] = self._http.timeout.as_dict()
        try:
            with active.forwarding(), recorder.watching():
                real = await self._http.send(outgoing, stream=True)
        except httpx.TransportError as error:
            self.desk.observe(request, error)
            return _refusal(502, f"respkit could not reach {request.host}: {error}")
        recorder.head(real.status_code, dict(real.headers.items()))

        async def body() -> AsyncIterator[bytes]:
            try:
                async for chunk in recorder.atee(real.aiter_bytes()):
                    yield chunk
            except httpx.HTTPError:
                raise _Drop from None
            finally:
                recorder.end("abandoned")
                self.desk.note_recorded(recorder)
                with anyio.CancelScope(shield=True):
                    await real.aclose()

        return StreamingResponse(body(), real.status_code, _end_to_end(real.headers))


async def _read_body(incoming: Incoming) -> bytes | None:
    """None if it is over the limit."""
    if int(incoming.headers.get("content-length", 0)) > MAX_BODY:
        return None
    body = bytearray()
    async for chunk in incoming.stream():
        body += chunk
        if len(body) > MAX_BODY:
            return None
    return bytes(body)
