"""One end of a WebSocket, from bytes to messages and back, with no I/O."""

from dataclasses import dataclass

from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState
from wsproto.utilities import generate_nonce

from respkit.traffic.bodies import MAX_BYTES
from respkit.traffic.messages import Message
from respkit.traffic.response import DROPPED, Close

_MOST_REASON = 120


@dataclass(frozen=True)
class Malformed:
    """The other end broke the protocol, and has been sent this."""

    close: Close


def upgrade_headers() -> dict[str, str]:
    key = generate_nonce().decode()
    return {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13", "sec-websocket-key": key}


class Framing:
    def __init__(self, side: ConnectionType, limit: int = MAX_BYTES) -> None:
        self.outgoing = bytearray()
        self._connection, self._limit = Connection(side), limit
        self._pieces = bytearray()

    @property
    def is_open(self) -> bool:
        return self._connection.state is ConnectionState.OPEN

    @property
    def is_closed(self) -> bool:
        return self._connection.state is ConnectionState.CLOSED

    def feed(self, data: bytes) -> list[Message | Close | Malformed]:
        """No bytes stand for the end of the connection. Pings and the other end's close are answered."""
        if self.is_closed:
            return []
        was_open = self.is_open
        self._connection.receive_data(data or None)
        if not data:
            return [DROPPED] if was_open else []
        found: list[Message | Close | Malformed] = []
        for event in self._connection.events():
            if (each := self._take(event)) is not None:
                found.append(each)
            if isinstance(each, Malformed):
                break
        return found

    def send(self, what: Message | Close) -> None:
        if not self.is_open:
            return
        if isinstance(what, Close):
            self._write(events.CloseConnection(what.code, what.reason[:_MOST_REASON]))
        elif what.is_binary:
            self._write(events.BytesMessage(what.data))
        else:
            self._write(events.TextMessage(what.data.decode(errors="replace")))

    def take_outgoing(self) -> bytes:
        data = bytes(self.outgoing)
        self.outgoing.clear()
        return data

    def _take(self, event: events.Event) -> Message | Close | Malformed | None:
        if isinstance(event, events.CloseConnection):
            close = Close(int(event.code), event.reason or "")
            if self.is_open:
                # This is how wsproto reports a frame that it cannot parse.
                return self._refuse(Close(close.code, f"A frame is malformed: {close.reason}"))
            if self._connection.state is ConnectionState.REMOTE_CLOSING:
                self._write(event.response())
                return close
        elif isinstance(event, events.Ping) and self.is_open:
            self._write(event.response())
        elif isinstance(event, events.Message) and self.is_open:
            self._pieces += event.data.encode() if isinstance(event.data, str) else event.data
            if len(self._pieces) > self._limit:
                return self._refuse(Close(1009, f"A message is over the limit of {self._limit >> 20} MiB."))
            if event.message_finished:
                message = Message(bytes(self._pieces), isinstance(event, events.BytesMessage))
                self._pieces.clear()
                return message
        return None

    def _refuse(self, close: Close) -> Malformed:
        self.send(close)
        self._pieces.clear()
        return Malformed(close)

    def _write(self, event: events.Event) -> None:
        self.outgoing += self._connection.send(event)
