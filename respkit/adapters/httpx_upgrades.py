"""A WebSocket over httpx or httpx2: the transport answers 101, with a stream to talk on."""

import socket
from contextlib import suppress
from typing import Any

import anyio
import anyio.to_thread

from respkit.adapters.handshake import answer_headers
from respkit.adapters.relay import Route
from respkit.adapters.socket_pairs import ClientEnd, client_end
from respkit.traffic.request import with_transport


class _Stream:
    """What httpcore calls a network stream."""

    def __init__(self, end: ClientEnd) -> None:
        self._end = end

    def get_extra_info(self, name: str) -> Any:
        return self._end if name == "socket" else None

    def _time_out_if_silent(self, timeout: float | None) -> None:
        """A reader that passes no timeout is a library's own thread, and the library is watched elsewhere."""
        link = self._end.link
        with link.lock:
            if timeout is not None and link.failure:
                raise link.failure
            if timeout is not None and link.is_stalled and not self._has_bytes():
                raise self._timeout()

    def _has_bytes(self) -> bool:
        self._end.setblocking(False)
        try:
            return self._end.recv(1, socket.MSG_PEEK) is not None
        except BlockingIOError:
            return False

    def _timeout(self) -> Exception:
        import httpcore

        return httpcore.ReadTimeout("The read operation timed out")

    def _shut(self) -> None:
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)
        self._end.close()


class SyncStream(_Stream):
    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._time_out_if_silent(timeout)
        try:
            self._end.settimeout(timeout)
            return self._end.recv(max_bytes)
        except TimeoutError:
            raise self._timeout() from None
        except OSError:
            return b""

    def write(self, data: bytes, timeout: float | None = None) -> None:
        self._end.send(data)

    def close(self) -> None:
        self._shut()


class AsyncStream(_Stream):
    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._time_out_if_silent(timeout)
        try:
            with anyio.fail_after(timeout):
                await anyio.wait_readable(self._end)
            return self._end.recv(max_bytes)
        except TimeoutError:
            raise self._timeout() from None
        except OSError, ValueError, anyio.ClosedResourceError:
            return b""

    async def write(self, data: bytes, timeout: float | None = None) -> None:
        self._end.send(data)
        await anyio.sleep(0)

    async def aclose(self) -> None:
        if self._end.fileno() >= 0:
            anyio.notify_closing(self._end)
        self._shut()


def begin(transport: Any, request: Any, headers: dict[str, str]) -> ClientEnd | None:
    __tracebackhide__ = True
    url = with_transport(str(request.url), socket=True)
    end = client_end(url, Route(getattr(getattr(transport, "_pool", None), "_ssl_context", None)))
    if end:
        end.link.open(url, headers)
    return end


async def answered(end: ClientEnd) -> None:
    if not end.link.answer.done():
        await anyio.to_thread.run_sync(end.link.answer.result, abandon_on_cancel=True)


def response_for(end: ClientEnd, httpx: Any, request: Any, headers: dict[str, str], stream: _Stream) -> Any:
    __tracebackhide__ = True
    response = end.link.answer.result()
    if response.status == 101:
        extensions = {"network_stream": stream}
        return httpx.Response(101, headers=answer_headers(response, headers), extensions=extensions)
    end.close()
    if end.link.failure:
        raise end.link.failure
    if not response.status:
        raise (httpx.ReadTimeout if response.ending == "stalled" else httpx.ConnectError)("No answer", request=request)
    return httpx.Response(response.status, headers=answer_headers(response, headers), content=response.body)
