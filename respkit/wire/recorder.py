"""Turns what arrives on a connection into an answer."""

import time
from bisect import bisect_left
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, count, pairwise

from respkit.protocol import Parser
from respkit.traffic import FRAMING, Ending, Exchange, Request, Response

# A test may freeze the clock, so the order of things comes from a counter.
_ticks = count()
_MAX_MILLISECONDS = 3_600_000


class Recorder:
    def __init__(self, request: Request, on_end: Callable[[Exchange], None] = lambda exchange: None) -> None:
        self.began = self.last_heard = next(_ticks)
        self._request, self._on_end = request, on_end
        self._status, self._headers = 0, dict[str, str]()
        self._chunks: list[bytes] = []
        self._sent_at = time.monotonic()
        self._arrivals: list[float] = []
        self._parser = Parser()
        self._exchange: Exchange | None = None

    @property
    def ended(self) -> bool:
        return self._exchange is not None

    @property
    def complete(self) -> bool:
        """Nothing more that matters can come, although the connection may still be open."""
        return self.ended or self._parser.done

    @property
    def exchange(self) -> Exchange:
        return self._exchange or self._build("abandoned")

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
        self.last_heard = next(_ticks)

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

    def end(self, ending: Ending) -> None:
        if self._exchange is None:
            if not self._status:
                self.last_heard = next(_ticks)
            self._exchange = self._build(ending)
            self._chunks = []
            self._on_end(self._exchange)

    def _take(self, chunk: bytes) -> bytes:
        self.last_heard = next(_ticks)
        self._chunks.append(chunk)
        self._arrivals.append(time.monotonic())
        if self._request.route:
            self._parser.feed(chunk)
        return chunk

    def _build(self, ending: Ending) -> Exchange:
        # Clients hang up after the terminal event. That is a whole stream.
        if ending == "abandoned" and self._parser.done:
            ending = "closed"
        response = Response.from_body(self._status, self._headers, b"".join(self._chunks), ending)
        ends = list(accumulate(map(len, self._chunks)))
        moments = [self._arrivals[bisect_left(ends, end)] for end in accumulate(map(len, response.frames))]
        if ending == "abandoned":
            moments.append(time.monotonic())
        clock = [round(1000 * (moment - self._sent_at)) for moment in moments]
        waits = (later - earlier for earlier, later in pairwise([0, *clock]))
        # A clock that is frozen or let go in mid-stream jumps by years.
        response.times = [wait if 0 <= wait <= _MAX_MILLISECONDS else 0 for wait in waits]
        return Exchange(self._request, response)
