"""`Client` and `AsyncClient`: the same core on two kinds of I/O."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

import anyio
import httpx

from respkit.client.core import Core, Listener
from respkit.client.endpoint import Endpoint
from respkit.client.history import Conversation, History
from respkit.client.tools import Tool
from respkit.protocol import Model, Turn

T = TypeVar("T")


class _SyncIO:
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


class _AsyncIO:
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


def _now(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        steps.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("The sync client met something that needs an event loop.")


class _Front:
    _io: Any
    _make_io: Callable[[], Any]

    def __init__(
        self,
        model: Model | str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        organization: str | None = None,
        project: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 300,
        max_retries: int = 4,
    ) -> None:
        """`timeout` is the longest silence, in seconds, before a request counts as stalled."""
        endpoint = Endpoint(base_url, api_key, organization, project, headers or {})
        self._io = type(self)._make_io()
        self._core = Core(self._io, model, endpoint, timeout, max_retries)


class Client(_Front):
    _make_io = _SyncIO

    def respond(self, history: History | str, *, listener: Listener | None = None, **options: Any) -> Turn:
        """One turn. `options` are `build_request`'s. With `stream=False` or `background=True` it creates and waits."""
        return _now(self._core.respond(history, listener, options))

    def run(
        self,
        history: History | str,
        tools: Sequence[Tool] = (),
        *,
        listener: Listener | None = None,
        max_turns: int = 20,
        **options: Any,
    ) -> Conversation:
        """The tool loop. Returns the whole history, in which each call has its result, or raises."""
        return _now(self._core.run(history, tools, listener, max_turns, options))

    def retrieve(self, response_id: str, *, wait: bool = True) -> Turn:
        return _now(self._core.retrieve(response_id, wait))

    def close(self) -> None:
        self._io.http.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Front):
    """As `Client`. Tools and listeners may be async."""

    _make_io = _AsyncIO

    async def respond(self, history: History | str, *, listener: Listener | None = None, **options: Any) -> Turn:
        return await self._core.respond(history, listener, options)

    async def run(
        self,
        history: History | str,
        tools: Sequence[Tool] = (),
        *,
        listener: Listener | None = None,
        max_turns: int = 20,
        **options: Any,
    ) -> Conversation:
        return await self._core.run(history, tools, listener, max_turns, options)

    async def retrieve(self, response_id: str, *, wait: bool = True) -> Turn:
        return await self._core.retrieve(response_id, wait)

    async def aclose(self) -> None:
        await self._io.http.aclose()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
