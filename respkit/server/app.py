"""An ASGI front for a session."""

import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import urlsplit

import anyio
import httpx
import uvicorn
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.responses import JSONResponse, StreamingResponse
from starlette.responses import Response as Reply
from starlette.types import Receive, Scope, Send

from respkit.cassette import CassetteError
from respkit.checks import REQUEST_RULES
from respkit.protocol.errors import error_body
from respkit.protocol.models import is_loopback
from respkit.server.store import Store
from respkit.session import ReplayError, Session, active
from respkit.session.steps import Playback, Recording
from respkit.traffic import FRAMING, Request, Response

MAX_BODY = 64 * 2**20
_HOP = (
    *FRAMING,
    "host",
    "connection",
    "keep-alive",
    "accept-encoding",
    "upgrade",
    "te",
    "expect",
    "date",
    "server",
)


class _Drop(Exception):
    """Raised in mid-body, it makes uvicorn close the socket."""


def _refusal(status: int, message: str, code: str | None = None, param: str | None = None) -> Reply:
    return JSONResponse(error_body(message, code, param, status), status, {"x-should-retry": "false"})


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _HOP}


class Front:
    def __init__(self, session: Session, upstream: str | None) -> None:
        self.upstream = upstream
        self.stall_limit = float("inf")
        self.observe: Callable[[Request, Playback | Recording | Exception], None] = lambda request, result: None
        self.use(session)

    def use(self, session: Session) -> None:
        self.session, self._store = session, Store(session.recorded.exchanges)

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
        foreign = origin not in (None, f"http://{host}") or headers.get("sec-fetch-site", "none") not in (
            "none",
            "same-origin",
        )
        if not is_loopback(name) or foreign:
            return _refusal(403, "respkit answers only local programs, and this request has a foreign Host or Origin.")
        if "upgrade" in headers and headers["upgrade"].lower() == "websocket":
            return _refusal(426, "respkit does not serve WebSockets. Use HTTP.")
        return None

    async def _answer(self, incoming: Incoming) -> Reply:
        body = await _read_body(incoming)
        if body is None:
            return _refusal(413, f"The request is over the limit of {MAX_BODY >> 20} MiB.", "request_too_large")
        headers = _end_to_end(incoming.headers)
        request = Request.from_wire(incoming.method, self._url(incoming.scope), headers, body)
        if request.creates and not isinstance(request.json, dict):
            return _refusal(400, "The body of your request is not a JSON object.", "invalid_json")
        session = self.session
        if not session.online and not session.router.expects(request) and (known := self._store.answer(request)):
            return self._reply(known)
        try:
            step = session.begin(request)
        except (ReplayError, CassetteError) as error:
            self.observe(request, error)
            if finding := getattr(error, "finding", None):
                rule = REQUEST_RULES[finding.rule]
                return _refusal(rule.status, finding.message, rule.code, finding.path)
            return _refusal(400 if request.creates else 404, str(error), "respkit_no_match")
        if isinstance(step, Recording):
            return await self._forward(step, body)
        self.observe(request, step)
        if queued := self._store.keep(step.exchange):
            return self._reply(queued)
        return self._reply(step.exchange.response, step)

    def _url(self, scope: Scope) -> str:
        """The URL that this request stands for: at the upstream, or at the host of the recording."""
        query = scope["query_string"].decode("latin-1")
        path = "/" + scope["raw_path"].decode("latin-1").lstrip("/")
        tail = path.removeprefix("/v1") if path.startswith("/v1/") else path
        if self.session.online and self.upstream:
            base = urlsplit(self.upstream)
            return base._replace(
                path=base.path.rstrip("/") + tail, query="&".join(filter(None, [base.query, query]))
            ).geturl()
        return self._store.recorded_url(tail, query) or f"http://127.0.0.1{path}?{query}".rstrip("?")

    def _reply(self, response: Response, step: Playback | None = None) -> Reply:
        session = self.session

        async def body() -> AsyncIterator[bytes]:
            paced = step.delays() if step and session.settings.delivery == "paced" else None
            for chunk in step.chunks(session.settings.delivery) if step else response.chunks():
                if paced:
                    await anyio.sleep(next(paced))
                yield chunk
            if response.ending == "stalled":
                # This is cancelled when the client hangs up.
                await anyio.sleep(self.stall_limit)
                session.stalled(has_timeout=False)
            if response.ending != "closed" or not response.status:
                raise _Drop

        return StreamingResponse(body(), response.status or 200, _end_to_end(response.headers))

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_keepalive_connections=0)
        )

    async def _forward(self, step: Recording, content: bytes) -> Reply:
        request = step.sent
        try:
            with active.passing():
                outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=content)
                outgoing.extensions["timeout"] = self._http.timeout.as_dict()
                real = await self._http.send(outgoing, stream=True)
        except httpx.TransportError as error:
            step.broke(error)
            self.observe(request, error)
            return _refusal(502, f"respkit could not reach {request.host}: {error}")
        step.start(real.status_code, dict(real.headers.items()))

        async def body() -> AsyncIterator[bytes]:
            try:
                async for chunk in real.aiter_bytes():
                    yield step.feed(chunk)
                step.end("closed")
            except httpx.HTTPError as error:
                step.broke(error)
                raise _Drop from None
            finally:
                step.end("abandoned")
                self.observe(request, step)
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
