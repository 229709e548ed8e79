"""`Client` and `AsyncClient`: the same core on two kinds of I/O."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from respkit.client.core import Core, Listener
from respkit.client.endpoint import Endpoint
from respkit.client.history import Conversation, History
from respkit.client.io import AsyncIO, SyncIO
from respkit.client.tools import Tool
from respkit.protocol import Model, Turn


def _now[T](steps: Coroutine[Any, Any, T]) -> T:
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
        websocket: bool = False,
    ) -> None:
        """`timeout` is the longest silence, in seconds, before a request counts as stalled."""
        endpoint = Endpoint(base_url, api_key, organization, project, headers or {})
        self._io = type(self)._make_io()
        self._core = Core(self._io, model, endpoint, timeout, max_retries, websocket)


class Client(_Front):
    _make_io = SyncIO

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
        _now(self._core.close_sockets())
        self._io.http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Front):
    """As `Client`. Tools and listeners may be async."""

    _make_io = AsyncIO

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
        await self._core.close_sockets()
        await self._io.http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
