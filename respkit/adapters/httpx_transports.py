"""httpx and httpx2. Both have the same interface, so one adapter serves."""

import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from http.client import responses
from typing import Any

import anyio
from msgspec import Struct

from respkit.adapters import active, sending
from respkit.session import Reach, Session
from respkit.traffic import FRAMING, Request
from respkit.traffic.request import is_handshake
from respkit.wire import Action, AwaitCancel, Break, Pause, Player, Recorder

OTHER_RECORDER = (
    "Another recorder or mock, such as vcrpy, took this test's request to {}, so respkit could not check it. "
    "Take that one off this test, or check its cassettes with --respkit-adopt."
)
_RECORDERS = ("vcr.", "cassetter.")
_awaited: set[Any] = set()
"""The requests that a client is sending, until they reach the patch on the transport."""


def wrap(send: Callable[..., Any]) -> Callable[..., Any]:
    def handle_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if _is_upgrade(request):
            from respkit.adapters import httpx_upgrades as upgrades

            if end := upgrades.begin(transport, request, headers := _headers(request)):
                return upgrades.response_for(end, _package(request), request, headers, upgrades.SyncStream(end))
        call = _Call.of(request, request.read()) if _may_be_ours(request) else None
        if call is None:
            with active.setting(active.vetted):
                return send(transport, request)
        if isinstance(call.transfer, Player):
            list(call.perform(call.transfer.before_head()))
            return call.played(call.transfer)
        with active.forwarding(), call.transfer.watching():
            return call.recorded(call.transfer, send(transport, request))

    return handle_request


def wrap_async(send: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if _is_upgrade(request):
            from respkit.adapters import httpx_upgrades as upgrades

            if end := upgrades.begin(transport, request, headers := _headers(request)):
                await upgrades.answered(end)
                return upgrades.response_for(end, _package(request), request, headers, upgrades.AsyncStream(end))
        call = _Call.of(request, await request.aread()) if _may_be_ours(request) else None
        if call is None:
            with active.setting(active.vetted):
                return await send(transport, request)
        if isinstance(call.transfer, Player):
            # A real request lets other tasks run.
            await anyio.sleep(0)
            await anext(call.perform_async(call.transfer.before_head()), None)
            return call.played(call.transfer)
        with active.forwarding(), call.transfer.watching():
            return call.recorded(call.transfer, await send(transport, request))

    return handle_async_request


def _headers(request: Any) -> dict[str, str]:
    return {name.decode().lower(): value.decode("latin-1") for name, value in request.headers.raw}


def _is_upgrade(request: Any) -> bool:
    _awaited.discard(request)
    return request.method == "GET" and is_handshake(request.headers) and active.current() is not None


def _may_be_ours(request: Any) -> bool:
    """Before the body is read. Only the body tells a Responses route from an app's own."""
    if active.current() is None:
        return False
    url = str(request.url)
    return "/responses" in url or active.handling(Request(request.method, url, _headers(request))) is not None


def _package(request: Any) -> Any:
    return sys.modules[type(request).__module__.partition(".")[0]]


@cache
def _status_line(status: int) -> dict[str, bytes]:
    """As a real transport gives it."""
    return {"http_version": b"HTTP/1.1", "reason_phrase": responses.get(status, "").encode()}


class _Call:
    def __init__(self, session: Session, request: Any, transfer: Player | Recorder) -> None:
        self.session, self.request, self.transfer = session, request, transfer
        self.httpx = _package(request)

    @classmethod
    def of(cls, request: Any, body: bytes) -> _Call | None:
        __tracebackhide__ = True
        taken = sending.send(request.method, str(request.url), _headers(request), body)
        return cls(taken[0], request, taken[1]) if taken else None

    def played(self, player: Player) -> Any:
        stream = _stream_class(self.httpx)(self.perform(player.body()), self.perform_async(player.body()))
        status, headers = player.response.status, player.response.headers
        return self.httpx.Response(status, headers=headers, stream=stream, extensions=dict(_status_line(status)))

    def recorded(self, recorder: Recorder, real: Any) -> Any:
        real.request = self.request
        recorder.head(real.status_code, dict(real.headers.items()))
        # The client gets decoded bytes, as it will on replay.
        headers = [pair for pair in real.headers.raw if pair[0].lower().decode() not in FRAMING]
        chunks = recorder.tee(real.iter_bytes()), recorder.atee(real.aiter_bytes())
        stream = _stream_class(self.httpx)(*chunks, (recorder, real))
        return self.httpx.Response(real.status_code, headers=headers, stream=stream, extensions=real.extensions)

    def perform(self, actions: Iterator[Action]) -> Iterator[bytes]:
        for action in actions:
            if type(action) is bytes:
                yield action
            elif isinstance(action, Pause):
                time.sleep(action.seconds)
            elif isinstance(action, Break):
                if self._never_gives_up(action):
                    self.session.setup.stalls.met()
                raise self._error(action)

    async def perform_async(self, actions: Iterator[Action]) -> AsyncIterator[bytes]:
        for action in actions:
            if type(action) is bytes:
                yield action
            elif isinstance(action, Pause | AwaitCancel):
                await anyio.sleep(action.seconds)
            elif isinstance(action, Break):
                if self._never_gives_up(action):
                    await self.session.setup.stalls.met_async()
                raise self._error(action)

    def _never_gives_up(self, action: Break) -> bool:
        return action is Break.stall and self.request.extensions.get("timeout", {}).get("read") is None

    def _error(self, action: Break) -> Exception:
        if action is Break.overrun:
            self.session.refuse_overrun()
        kind, message = {
            Break.refuse: (self.httpx.ConnectError, "Connection refused"),
            Break.stall: (self.httpx.ReadTimeout, "The read operation timed out"),
            Break.drop: (
                self.httpx.RemoteProtocolError,
                "peer closed connection without sending complete message body",
            ),
        }[action]
        error: Exception = kind(message, request=self.request)
        return error


class _Stream:
    """The client reads one of the two iterators.

    The other is let go. A response of httpx's is in a cycle, and would keep the session until the collector runs.
    """

    def __init__(
        self, chunks: Iterator[bytes], async_chunks: AsyncIterator[bytes], real: tuple[Recorder, Any] | None = None
    ) -> None:
        self._chunks, self._async_chunks, self._real = chunks, async_chunks, real

    def __iter__(self) -> Iterator[bytes]:
        vars(self).pop("_async_chunks", None)
        return self._chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        vars(self).pop("_chunks", None)
        return self._async_chunks

    def close(self) -> None:
        if self._real:
            self._real[0].end("abandoned")
            self._real[1].close()

    async def aclose(self) -> None:
        if self._real:
            self._real[0].end("abandoned")
            await self._real[1].aclose()


@cache
def _stream_class(httpx: Any) -> type:
    """Each of the two packages accepts only streams of its own classes."""
    return type("Stream", (_Stream, httpx.SyncByteStream, httpx.AsyncByteStream), {})


def wrap_send(send: Callable[..., Any], patch_again: Callable[[], None]) -> Callable[..., Any]:
    def checked_send(client: Any, request: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        with _Expecting(client, request, "HTTPTransport", "handle_request", patch_again):
            return send(client, request, **options)

    return checked_send


def wrap_send_async(send: Callable[..., Awaitable[Any]], patch_again: Callable[[], None]) -> Callable[..., Any]:
    async def checked_send(client: Any, request: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        with _Expecting(client, request, "AsyncHTTPTransport", "handle_async_request", patch_again):
            return await send(client, request, **options)

    return checked_send


class _Expecting(Struct):
    """A request that was bound for the network has to reach the patch on the transport."""

    client: Any
    request: Any
    transport_class: str
    method: str
    patch_again: Callable[[], None]

    def __enter__(self) -> None:
        if _patched_by(self._transport, self.method).startswith(_RECORDERS):
            if (interception := active.current()) and not interception.online:
                self.patch_again()
        _awaited.add(self.request)

    def __exit__(self, *error: object) -> None:
        if self.request in _awaited:
            _awaited.discard(self.request)
            _notice_theft(self.client, self.request, self._transport, _patched_by(self._transport, self.method))

    @property
    def _transport(self) -> Any:
        return getattr(_package(self.request), self.transport_class)


def _patched_by(transport: type, method: str) -> str:
    return str(getattr(getattr(transport, method), "__globals__", {}).get("__name__", ""))


def _notice_theft(client: Any, request: Any, network_transport: type, patched_by: str) -> None:
    if active.current() is None:
        return
    # A mock or an in-process app is the user's own choice, and a hook or an auth flow may have raised.
    if patched_by == __name__ or not isinstance(client._transport_for_url(request.url), network_transport):
        return
    head = Request(request.method, str(request.url), _headers(request))
    session = active.handling(head)
    was_taken = patched_by.startswith(_RECORDERS) or sys.exc_info()[1] is None
    if session and was_taken and session.scope.reach(head) is not Reach.foreign:
        session.note_failure(OTHER_RECORDER.format(head.host))
