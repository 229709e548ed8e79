"""The two kinds of I/O that the core runs on."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

import anyio
import httpx


class IO(Protocol):
    async def send(self, request: httpx.Request) -> httpx.Response: ...
    def reader(self, response: httpx.Response) -> Callable[[], Any]:
        """A coroutine function that gives the next chunk, or None at the end."""

    async def close(self, response: httpx.Response) -> None: ...
    async def sleep(self, seconds: float) -> None: ...
    async def settle(self, pending: Any) -> Any:
        """The value of an awaitable that a tool or a listener returned."""

    async def result(self, returned: Any) -> Any:
        """Of a call to a network stream."""

    async def close_stream(self, stream: Any) -> None: ...


class SyncIO:
    def __init__(self) -> None:
        self.http = httpx.Client()

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request, stream=True)

    def reader(self, response: httpx.Response) -> Callable[[], Any]:
        chunks = response.iter_bytes()

        async def read() -> bytes | None:
            return next(chunks, None)

        return read

    async def close(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def settle(self, pending: Any) -> Any:
        return asyncio.run(pending)

    async def result(self, returned: Any) -> Any:
        return returned

    async def close_stream(self, stream: Any) -> None:
        stream.close()


class AsyncIO:
    def __init__(self) -> None:
        self.http = httpx.AsyncClient()

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request, stream=True)

    def reader(self, response: httpx.Response) -> Callable[[], Any]:
        chunks = response.aiter_bytes()
        return lambda: anext(chunks, None)

    async def close(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def settle(self, pending: Any) -> Any:
        return await pending

    async def result(self, returned: Any) -> Any:
        return await returned

    async def close_stream(self, stream: Any) -> None:
        await stream.aclose()
