"""Turns what arrives on a connection into an answer."""

import time
from bisect import bisect_left
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, count, pairwise

from respkit.protocol import Parser
from respkit.traffic import FRAMING, Close, Ending, Exchange, Request, Response

# A test may freeze the clock, so the order of things comes from a counter.
tick = count().__next__
_MAX_MILLISECONDS = 3_600_000


class Recorder:
    def __init__(self, request: Request, on_end: Callable[[Exchange], None] = lambda exchange: None) -> None:
        self.began = self.last_heard = tick()
        self._request, self._on_end = request, on_end
        self._status, self._headers = 0, dict[str, str]()
        self._chunks: list[bytes] = []
        self._sent_at = time.monotonic()
        self._arrivals: list[float] = []
        self._parser = Parser()
        self._exchange: Exchange | None = None
        self._so_far: Exchange | None = None
        self._gaps: list[int] = []
        self._close: Close | None = None

    @property
    def ended(self) -> bool:
        return self._exchange is not None

    @property
    def complete(self) -> bool:
        """Nothing more that matters can come, although the connection may still be open."""
        return self.ended or self._parser.done

    @property
    def exchange(self) -> Exchange:
        if not self._exchange and not (self._so_far and self._parser.done):
            self._so_far = self._build("abandoned")
        exchange = self._exchange or self._so_far
        assert exchange
        return exchange

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An error within it is how the answer ended."""
        try:
            yield
        except Exception as error:
            # Each HTTP library has timeouts of its own.
            self.end("stalled" if "Timeout" in type(error).__name__ else "dropped")
            raise
        except BaseException:
            # The reader was cancelled or closed.
            self.end("abandoned")
            raise

    def head(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        self._headers = {name: value for name, value in headers.items() if name not in FRAMING}
        self.last_heard = tick()

    def tee(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Passes each decoded chunk on as it arrives."""
        with self.watching():
            yield from map(self._take, chunks)
        self.end("closed")

    async def atee(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        with self.watching():
            async for chunk in chunks:
                yield self._take(chunk)
        self.end("closed")

    def take_message(self, frame: bytes, gap: int) -> None:
        """A WebSocket may bring more after the terminal event, but the answer is paid for then."""
        was_complete = self.complete
        self._gaps.append(gap)
        self._take(frame)
        self._so_far = None
        if self.complete and not was_complete:
            on_end, self._on_end = self._on_end, lambda exchange: None
            on_end(self.exchange)

    def end(self, ending: Ending, close: Close | None = None) -> None:
        if self._exchange is None:
            self._close = close
            if not self._status:
                self.last_heard = tick()
            self._exchange = self._build(ending)
            self._chunks = []
            self._on_end(self._exchange)

    def _take(self, chunk: bytes) -> bytes:
        self.last_heard = tick()
        self._arrivals.append(time.monotonic())
        self._chunks.append(chunk)
        if self._request.route:
            self._parser.feed(chunk)
        return chunk

    def _build(self, ending: Ending) -> Exchange:
        # Clients hang up after the terminal event. That is a whole stream.
        has_no_terminal = self._request.on_socket and not self._request.creates and self._status
        if ending == "abandoned" and (self._parser.done or has_no_terminal):
            ending = "closed"
        # Another thread may be adding to them.
        chunks = self._chunks[:]
        response = Response.from_body(self._status, self._headers, b"".join(chunks), ending)
        response.gaps, response.close = self._gaps[: len(chunks)] if any(self._gaps) else [], self._close
        ends = list(accumulate(map(len, chunks)))
        moments = [self._arrivals[bisect_left(ends, end)] for end in accumulate(map(len, response.frames))]
        if ending == "abandoned":
            moments.append(time.monotonic())
        clock = [round(1000 * (moment - self._sent_at)) for moment in moments]
        waits = (later - earlier for earlier, later in pairwise([0, *clock]))
        # A clock that is frozen or let go in mid-stream jumps by years.
        response.times = [wait if 0 <= wait <= _MAX_MILLISECONDS else 0 for wait in waits]
        return Exchange(self._request, response)
