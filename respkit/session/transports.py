"""Feeds httpx and httpx2 traffic to the session. Both have the same interface, so one adapter serves."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import anyio

from respkit.session import active
from respkit.session.engine import Session
from respkit.session.steps import Playback, Recording
from respkit.traffic import FRAMING, Request


def wrap(send: Callable[..., Any]) -> Callable[..., Any]:
    def handle_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        call = _Call.of(request)
        if call is None:
            return send(transport, request)
        step = call.begin(request.read())
        if isinstance(step, Playback):
            return call.play(step)
        with active.passing(), call.watching(step):
            return call.record(step, send(transport, request))

    return handle_request


def wrap_async(send: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    async def handle_async_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True
        call = _Call.of(request)
        if call is None:
            return await send(transport, request)
        step = call.begin(await request.aread())
        if isinstance(step, Playback):
            # A real request lets other tasks run.
            await anyio.sleep(0 if step.exchange.response.status else _patience(step))
            return call.play(step)
        with active.passing(), call.watching(step):
            return call.record(step, await send(transport, request))

    return handle_async_request


def wrap_websocket(parse_uri: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(uri: str) -> Any:
        session, request = active.current(), Request("GET", uri, {"upgrade": "websocket"})
        if session and not session.settings.live and session.wants(request):
            session.begin(request)
        return parse_uri(uri)

    return checked


class _Call:
    def __init__(self, session: Session, request: Any, head: Request) -> None:
        self.session, self.request, self.head = session, request, head
        self.httpx = sys.modules[type(request).__module__.partition(".")[0]]

    @classmethod
    def of(cls, request: Any) -> "_Call | None":
        session = active.current()
        if session is None:
            return None
        head = Request(request.method, str(request.url), _headers(request))
        return cls(session, request, head) if session.wants(head) else None

    def begin(self, body: bytes) -> Playback | Recording:
        __tracebackhide__ = True
        return self.session.begin(Request.from_wire(self.head.method, self.head.url, self.head.headers, body))

    def play(self, step: Playback) -> Any:
        response = step.exchange.response
        if not response.status:
            self.break_off(step)
        return self.httpx.Response(
            response.status, headers=response.headers, stream=_streams(self.httpx)[0](self, step)
        )

    def break_off(self, step: Playback) -> None:
        """End as the recording did."""
        response = step.exchange.response
        if response.ending == "abandoned" and response.status:
            self.session.overran()
        if response.ending in ("stalled", "abandoned"):
            self.session.stalled(self.request.extensions.get("timeout", {}).get("read") is not None or _has_deadline())
            raise self.httpx.ReadTimeout("The read operation timed out", request=self.request)
        if not response.status:
            raise self.httpx.ConnectError("Connection refused", request=self.request)
        if response.ending == "dropped":
            message = "peer closed connection without sending complete message body"
            raise self.httpx.RemoteProtocolError(message, request=self.request)

    def record(self, step: Recording, real: Any) -> Any:
        real.request = self.request
        step.start(real.status_code, dict(real.headers.items()))
        # The client gets decoded bytes, as it will on replay.
        headers = [pair for pair in real.headers.raw if pair[0].lower().decode() not in FRAMING]
        stream = _streams(self.httpx)[1](self, step, real)
        return self.httpx.Response(real.status_code, headers=headers, stream=stream, extensions=real.extensions)

    @contextmanager
    def watching(self, step: Recording) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            step.broke(error)
            raise


def _patience(step: Playback) -> float:
    """The seconds to wait for a client that was cancelled here when recording to be cancelled again."""
    response = step.exchange.response
    return sum(response.times) / 1000 + 1 if response.ending == "abandoned" else 0


def _has_deadline() -> bool:
    """Whether `asyncio.timeout`, `wait_for` or anyio would end the wait. asyncio has no public way to ask."""
    try:
        timers = getattr(asyncio.get_running_loop(), "_scheduled", ())
    except RuntimeError:
        return False
    names = [getattr(timer._callback, "__name__", "") for timer in timers if not timer.cancelled()]
    return any("timeout" in name or name == "_release_waiter" for name in names)


def _headers(request: Any) -> dict[str, str]:
    return {name.decode().lower(): value.decode("latin-1") for name, value in request.headers.raw}


class _Played:
    def __init__(self, call: _Call, step: Playback) -> None:
        self.call, self.step = call, step
        self.paced = call.session.settings.delivery == "paced"
        self.chunks = step.chunks(call.session.settings.delivery)

    def __iter__(self) -> Iterator[bytes]:
        if self.paced:
            for chunk, delay in zip(self.chunks, self.step.delays(), strict=False):
                time.sleep(delay)
                yield chunk
        yield from self.chunks
        self.call.break_off(self.step)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk, delay in zip(self.chunks, self.step.delays(), strict=False):
            if self.paced:
                await anyio.sleep(delay)
            yield chunk
        if patience := _patience(self.step):
            await anyio.sleep(patience)
        self.call.break_off(self.step)


class _Recorded:
    def __init__(self, call: _Call, step: Recording, real: Any) -> None:
        self.call, self.step, self.real = call, step, real

    def __iter__(self) -> Iterator[bytes]:
        with self.call.watching(self.step):
            yield from map(self.step.feed, self.real.iter_bytes())
        self.step.end("closed")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self.call.watching(self.step):
            async for chunk in self.real.aiter_bytes():
                yield self.step.feed(chunk)
        self.step.end("closed")

    def close(self) -> None:
        self.step.end("abandoned")
        self.real.close()

    async def aclose(self) -> None:
        self.step.end("abandoned")
        await self.real.aclose()


@cache
def _streams(httpx: Any) -> list[type]:
    """Each of the two packages accepts only streams of its own classes."""
    return [
        type(kind.__name__, (kind, httpx.SyncByteStream, httpx.AsyncByteStream), {}) for kind in (_Played, _Recorded)
    ]
