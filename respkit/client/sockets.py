"""The client's WebSockets. Each carries one request at a time, and one that has met a failure is closed."""

from contextlib import suppress
from typing import Any

import httpcore
import httpx
from wsproto import ConnectionType

from respkit.client.io import IO
from respkit.protocol.values import Json, as_dict, as_str, dumps
from respkit.traffic.framing import Framing, Malformed, upgrade_headers
from respkit.traffic.messages import CREATE, Message
from respkit.traffic.response import DROPPED, Close


class Closed(Exception):
    def __init__(self, close: Close) -> None:
        super().__init__(f"The WebSocket closed with code {close.code}. {close.reason}".strip())
        self.code = close.code


class Socket:
    def __init__(self, io: IO, response: httpx.Response, timeout: float) -> None:
        self._io, self._response, self._timeout = io, response, timeout
        self._stream: Any = response.extensions["network_stream"]
        self._framing = Framing(ConnectionType.CLIENT)
        self._arrived: list[Message | Close | Malformed] = []
        self._ended: set[str] = set()

    @classmethod
    async def open(cls, io: IO, url: httpx.URL, headers: dict[str, str], timeout: float) -> Socket | None:
        """None if the server takes no WebSocket."""
        limits = {"timeout": httpx.Timeout(timeout).as_dict()}
        try:
            response = await io.send(httpx.Request("GET", url, headers=headers | upgrade_headers(), extensions=limits))
        except httpx.TransportError:
            return None
        if response.status_code == 101:
            return cls(io, response, timeout)
        await io.close(response)
        return None

    async def ask(self, body: Json) -> None:
        self._framing.send(Message(dumps({"type": CREATE} | {k: v for k, v in body.items() if k != "stream"})))
        await self._flush()

    async def receive(self) -> Message:
        """Raises Closed or TimeoutError. What belongs to a response that has ended is passed over."""
        while True:
            while not self._arrived:
                self._arrived = self._framing.feed(await self._read())[::-1]
                await self._flush()
            arrived = self._arrived.pop()
            if not isinstance(arrived, Message):
                raise Closed(arrived.close if isinstance(arrived, Malformed) else arrived)
            if not self._ended or b'"response"' not in arrived.data or _response_id(arrived) not in self._ended:
                return arrived

    def note_ended(self, response_id: str) -> None:
        self._ended |= {response_id} - {""}

    async def close(self) -> None:
        self._framing.send(Close(1000))
        await self._flush()
        await self._io.close_stream(self._stream)
        await self._io.close(self._response)

    async def _read(self) -> bytes:
        if self._framing.is_closed:
            raise Closed(DROPPED)
        try:
            data: bytes = await self._io.result(self._stream.read(2**16, self._timeout))
        except httpcore.TimeoutException:
            raise TimeoutError(f"The server was silent for {self._timeout:g} seconds.") from None
        except httpcore.NetworkError:
            return b""
        return data

    async def _flush(self) -> None:
        """The next read reports a failure."""
        if data := self._framing.take_outgoing():
            with suppress(httpcore.NetworkError, httpcore.TimeoutException):
                await self._io.result(self._stream.write(data, self._timeout))


def _response_id(message: Message) -> str:
    return as_str(as_dict(message.event.get("response")).get("id"))
