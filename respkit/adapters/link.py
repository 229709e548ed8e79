"""The server's end of one WebSocket. It hands each message to a session, and plays or relays the answer.

What the client writes is taken in at once, in the client's own thread or task, as an HTTP request is. A thread of
the link's does what has to wait.
"""

import selectors
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count

from wsproto import ConnectionType

from respkit.adapters.relay import Relay, Route
from respkit.protocol.errors import error_body
from respkit.protocol.values import dumps
from respkit.session import ReplayError
from respkit.traffic import Close, Request, Response
from respkit.traffic.bodies import MAX_BYTES
from respkit.traffic.framing import Framing, Malformed
from respkit.traffic.messages import Message, request_of
from respkit.traffic.response import DROPPED
from respkit.wire import AwaitCancel, Break, Pause, Player, Recorder
from respkit.wire.socket_player import AwaitClient, SocketPlayer

# The seconds for which an answer waits for a message that came before it when recording.
_PATIENCE = 2.0
# The seconds that a client has to answer our close.
_CLOSING = 1.0
_connections = count(1)


class Host(ABC):
    """What stands behind a link."""

    @abstractmethod
    def send(self, request: Request) -> Player | Recorder:
        """Raises ReplayError."""

    def refusal(self, error: ReplayError) -> Response:
        return Response.of(error_body(str(error), "respkit_refused"), 400)

    def note_malformed(self, reason: str) -> None:
        return None

    def note_recorded(self, recorder: Recorder) -> None:
        return None

    def silence_limit(self, link: Link) -> float | None:
        """The seconds after which a link that is silent calls `end_silence`."""
        return None

    def end_silence(self, link: Link) -> bool:
        """Whether to drop the connection."""
        return True


class Link:
    def __init__(self, end: socket.socket, host: Host, route: Route, limit: int = MAX_BYTES) -> None:
        self.lock = threading.RLock()
        self.player = SocketPlayer()
        self.answer: Future[Response] = Future()
        """To the handshake."""
        self.failure: ReplayError | None = None
        self.silence: Break | AwaitCancel | None = None
        """Why nothing more comes, in mid-answer."""
        self.is_relaying = False
        self.on_bytes: Callable[[bytes], None] = self.take_frames
        self._end, self._host, self._route = end, host, route
        self._framing = Framing(ConnectionType.SERVER, limit)
        self._handshake = Request("GET", "")
        self._relay: Relay | None = None
        self._is_ending = self._is_paused = False
        self._alarm: tuple[float, Callable[[], None]] | None = None
        self._wakes, self._waker = socket.socketpair()
        for each in (end, self._waker):
            each.setblocking(False)
        self.thread = threading.Thread(target=self._run, name="respkit-websocket", daemon=True)

    @property
    def is_quiet(self) -> bool:
        """The client has had all that will come, unless it says more."""
        is_waiting = self._alarm is not None and self.silence is None
        is_open = self._framing.is_open and not (self._is_ending or self.is_relaying or is_waiting)
        return is_open and self.player.received >= self.player.delivered

    @property
    def is_stalled(self) -> bool:
        return self.silence is Break.stall and not self._framing.outgoing

    def open(self, url: str, headers: dict[str, str]) -> None:
        with self.lock:
            self._handshake = Request("GET", url, headers, connection=next(_connections))
            self._answer_handshake()
            self._flush()

    def _answer_handshake(self) -> None:
        try:
            transfer = self._host.send(self._handshake)
        except ReplayError as error:
            self.failure = error
            self.refuse(self._host.refusal(error))
            return
        if isinstance(transfer, Recorder):
            self._relayed(transfer)
        elif transfer.response.status != 101:
            self.refuse(transfer.response)
        else:
            self.answer.set_result(transfer.response)
            self.player.add(self._handshake, transfer)
            self._play()

    def refuse(self, response: Response) -> None:
        with self.lock:
            if not self.answer.done():
                self.answer.set_result(response)
            if response.status or response.ending != "stalled":
                self.hang_up()

    def take(self, data: bytes) -> None:
        """No bytes mean that the client has gone."""
        with self.lock:
            if data:
                self.on_bytes(data)
            else:
                self._framing.outgoing.clear()
                self.hang_up()
            self._flush()

    def write(self, data: bytes) -> None:
        self._framing.outgoing += data

    def take_frames(self, data: bytes) -> None:
        for each in self._framing.feed(data):
            if isinstance(each, Message):
                self._take_message(each)
            elif isinstance(each, Malformed):
                self._host.note_malformed(each.close.reason)
                self._set_alarm(_CLOSING, self.hang_up)
                self.on_bytes = lambda data: None
        if self._framing.is_closed:
            self.hang_up()

    def pass_on(self, what: Message | Close) -> None:
        """From the real server."""
        with self.lock:
            self._emit(what)
            self._flush()

    def hang_up(self) -> None:
        """After all that has been written."""
        self._is_ending = True
        if self._relay:
            self._relay.leave()
        self._wake()

    def _take_message(self, message: Message) -> None:
        if self._is_ending or not self._framing.is_open:
            return
        request = request_of(self._handshake, message)
        self.silence = None
        try:
            transfer = self._host.send(request)
        except ReplayError as error:
            self.failure = error
            transfer = Player(self._host.refusal(error))
        if isinstance(transfer, Recorder):
            self._relayed(None).forward(request, message, transfer)
            return
        self.player.add(request, transfer)
        if not self._is_paused:
            self._play()

    def _relayed(self, handshake: Recorder | None) -> Relay:
        """A link that began with recorded answers connects when it first needs the real server."""
        if self._relay is None:
            self.is_relaying = True
            self._relay = Relay(self._handshake, handshake, self._route, self, self._host.note_recorded)
        return self._relay

    def upgraded(self, response: Response) -> None:
        """The real server has answered the handshake."""
        with self.lock:
            if response.status != 101 and self.answer.done():
                refusal = error_body(f"The server answered the upgrade with HTTP {response.status}.")
                self._emit(Message(dumps({"type": "error", "status": response.status} | refusal)))
            if response.status != 101:
                self.refuse(response)
            elif not self.answer.done():
                self.answer.set_result(response)
            self._flush()

    def _play(self) -> None:
        self._alarm, self._is_paused = None, False
        for action in self.player.actions():
            if isinstance(action, Message | Close):
                self._emit(action)
            elif isinstance(action, Pause):
                self._is_paused = True
                self._set_alarm(action.seconds, self._play)
                return
            elif isinstance(action, AwaitClient):
                self._set_alarm(_PATIENCE, self._stop_waiting)
            else:
                self.silence = action
                self._watch_silence()

    def _emit(self, what: Message | Close) -> None:
        if self._is_ending:
            return
        if what == DROPPED:
            self.hang_up()
            return
        self._framing.send(what)
        if isinstance(what, Close):
            self._set_alarm(_CLOSING, self.hang_up)

    def _stop_waiting(self) -> None:
        self.player.stop_waiting()
        self._play()

    def _watch_silence(self) -> None:
        def ring() -> None:
            if self.silence and self._host.end_silence(self):
                self.hang_up()
            elif self.silence:
                self._watch_silence()

        if (seconds := self._host.silence_limit(self)) is not None:
            self._set_alarm(seconds, ring)

    def _set_alarm(self, seconds: float, ring: Callable[[], None]) -> None:
        self._alarm = seconds, ring
        self._wake()

    def _wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b".")

    def _flush(self) -> None:
        outgoing = self._framing.outgoing
        try:
            if outgoing:
                del outgoing[: self._end.send(outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            outgoing.clear()
            self.hang_up()
        if outgoing and threading.current_thread() is not self.thread:
            self._wake()

    def _run(self) -> None:
        with selectors.DefaultSelector() as selector, self._end, self._wakes, self._waker:
            selector.register(self._wakes, selectors.EVENT_READ)
            selector.register(self._end, selectors.EVENT_READ)
            while not (self._is_ending and self._is_flushed()):
                self._wait(selector)

    def _is_flushed(self) -> bool:
        with self.lock:
            self._flush()
            return not self._framing.outgoing

    def _wait(self, selector: selectors.BaseSelector) -> None:
        with self.lock:
            alarm, writes = self._alarm, selectors.EVENT_WRITE if self._framing.outgoing else 0
        selector.modify(self._end, selectors.EVENT_READ | writes)
        # It goes by the selector's clock alone, since a test may freeze Python's.
        ready = selector.select(alarm[0] if alarm else None)
        for key, events in ready:
            if key.fileobj is self._wakes:
                self._wakes.recv(4096)
            elif events & selectors.EVENT_READ:
                self._read()
        with self.lock:
            if not ready and alarm and alarm is self._alarm:
                self._alarm = None
                alarm[1]()
            self._flush()

    def _read(self) -> None:
        try:
            data = self._end.recv(2**18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.take(data)
