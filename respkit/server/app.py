"""An ASGI front for a session."""

import math
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from urllib.parse import urlsplit

import anyio
import httpx
import uvicorn
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.responses import JSONResponse, StreamingResponse
from starlette.responses import Response as Reply
from starlette.types import Receive, Scope, Send

from respkit.adapters import active
from respkit.modes import Mode
from respkit.protocol.errors import error_body
from respkit.protocol.models import is_loopback
from respkit.server.store import Store
from respkit.session import ReplayError, Step
from respkit.traffic import FRAMING, Request
from respkit.wire import Abilities, Break, Pause, Player, Recorder

MAX_BODY = 64 * 2**20
_HOP: tuple[str, ...] = (
    "content-length",
    "transfer-encoding",
    "host",
    "connection",
    "keep-alive",
    "accept-encoding",
    "upgrade",
    "te",
)
_HOP += ("expect", "date", "server")


class _Drop(Exception):
    """Raised in mid-body, it makes uvicorn close the socket."""


def _refusal(status: int, message: str, code: str | None = None, param: str | None = None) -> Reply:
    return JSONResponse(error_body(message, code, param, status), status, {"x-should-retry": "false"})


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    """An answer goes back decoded."""
    return {name: value for name, value in headers.items() if name not in (*_HOP, *FRAMING)}


class Front:
    def __init__(self, mode: Mode, upstream: str | None = None, stall_limit: float | None = None) -> None:
        """A client's timeout cannot be seen from here. `stall_limit` is the time in which it is to give up."""
        self._upstream, self._stall_limit = upstream, stall_limit
        self.observe: Callable[[Request, Step | Exception], None] = lambda request, result: None
        self.on_silence: Callable[[], None] = lambda: None
        self.use(mode)

    def use(self, mode: Mode) -> None:
        self._mode, self._store = mode, Store(mode.recorded.exchanges)

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[str]:
        """Listen on loopback, in a thread. Gives the base URL."""
        config = uvicorn.Config(
            self,
            log_config=None,
            log_level="critical",
            ws="none",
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Incoming(scope, receive)
        try:
            reply = self._screen(incoming) or await self._answer(incoming)
        except ClientDisconnect:
            return
        except Exception as error:
            reply = _refusal(500, f"respkit could not answer: {type(error).__name__}: {error}")
        await reply(scope, receive, send)

    def _screen(self, incoming: Incoming) -> Reply | None:
        headers = incoming.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        name = host.rpartition(":")[0].strip("[]") if ":" in host else host
        from_another_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        foreign = origin not in (None, f"http://{host}") or from_another_site
        if not is_loopback(name) or foreign:
            return _refusal(403, "respkit answers only local programs, and this request has a foreign Host or Origin.")
        if "upgrade" in headers and headers["upgrade"].lower() == "websocket":
            return _refusal(426, "respkit does not serve WebSockets. Use HTTP.")
        return None

    async def _answer(self, incoming: Incoming) -> Reply:
        body = await _read_body(incoming)
        if body is None:
            return _refusal(413, f"The request is over the limit of {MAX_BODY >> 20} MiB.", "request_too_large")
        headers = {name: value for name, value in incoming.headers.items() if name not in _HOP}
        try:
            request = Request.from_wire(incoming.method, self._url(incoming.scope), headers, body)
        except ValueError as error:
            return _refusal(400, f"The body of your request cannot be read: {error}.", "invalid_body")
        if request.creates and not isinstance(request.json, dict):
            return _refusal(400, "The body of your request is not a JSON object.", "invalid_json")
        mode = self._mode
        if not mode.online and not mode.has_recorded(request) and (known := self._store.answer(request)):
            return self._reply(Player(known))
        try:
            transfer = mode.session.send(request, Abilities(sees_timeouts=self._stall_limit is not None))
        except ReplayError as error:
            self.observe(request, error)
            if error.finding:
                rule = mode.settings.rulebook.rules[error.finding.rule]
                return _refusal(rule.status, error.finding.message, rule.code, error.finding.path)
            return _refusal(400 if request.creates else 404, str(error), "respkit_no_match")
        if isinstance(transfer, Recorder):
            return await self._forward(request, body, transfer)
        step = mode.session.step_of(transfer)
        self.observe(request, step)
        queued = self._store.keep(step.exchange)
        return self._reply(Player(queued) if queued else transfer)

    def _url(self, scope: Scope) -> str:
        """The URL that this request stands for: at the upstream, or at the host of the recording."""
        query = scope["query_string"].decode("latin-1")
        path = "/" + scope["raw_path"].decode("latin-1").lstrip("/")
        tail = path.removeprefix("/v1") if path.startswith("/v1/") else path
        if self._mode.online and self._upstream:
            base = urlsplit(self._upstream)
            query = "&".join(filter(None, [base.query, query]))
            return base._replace(path=base.path.rstrip("/") + tail, query=query).geturl()
        return self._store.recorded_url(tail, query) or f"http://127.0.0.1{path}?{query}".rstrip("?")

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
                        await anyio.sleep(self._stall_limit or math.inf)
                        self.on_silence()
                    raise _Drop

        return StreamingResponse(body(), player.response.status or 200, _end_to_end(player.response.headers))

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_keepalive_connections=0)
        )

    async def _forward(self, request: Request, content: bytes, recorder: Recorder) -> Reply:
        session = self._mode.session
        outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=content)
        outgoing.extensions["timeout"] = self._http.timeout.as_dict()
        try:
            with active.forwarding(), recorder.watching():
                real = await self._http.send(outgoing, stream=True)
        except httpx.TransportError as error:
            self.observe(request, error)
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
                self.observe(request, session.step_of(recorder))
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
