"""One request and its answer, while the answer is being played or recorded."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Literal

from respkit.checks import Finding
from respkit.protocol import Parser
from respkit.review.transcript import conversation_key
from respkit.traffic import Ending, Exchange, Request, Response


class Playback:
    """`index` is the answer's place in the cassette or script. `sent` is the request before scrubbing."""

    ready = True

    def __init__(self, sent: Request, exchange: Exchange, index: int, exact: bool) -> None:
        self.sent, self.exchange, self.index, self.exact = sent, exchange, index, exact
        self.findings: list[Finding] = []
        self.progress: Literal["begun", "last chunk", "end"] = "begun"

    def chunks(self, delivery: str) -> Iterator[bytes]:
        response = self.exchange.response
        chunks = [response.body] if delivery == "whole" and response.cuts is None else response.chunks()
        yield from chunks[:-1]
        self.progress = "last chunk"
        yield from chunks[-1:]
        self.progress = "end"

    def delays(self) -> Iterator[float]:
        """The seconds to wait before each chunk, to keep the recorded pace."""
        yield from (milliseconds / 1000 for milliseconds in self.exchange.response.times)
        while True:
            yield 0


class Recording:
    def __init__(self, sent: Request, teardown: bool, settled: Callable[[Exchange], None]) -> None:
        self.sent, self._teardown, self._settled = sent, teardown, settled
        self.findings: list[Finding] = []
        self.started = self.ended = time.monotonic()
        self._status, self._headers = 0, dict[str, str]()
        self._chunks: list[bytes] = []
        self._arrivals: list[float] = []
        self._parser = Parser()
        self._exchange: Exchange | None = None

    @property
    def finished(self) -> bool:
        return self._exchange is not None

    @property
    def ready(self) -> bool:
        return self.finished or self._parser.done

    @property
    def exchange(self) -> Exchange:
        return self._exchange or self._build("abandoned")

    def start(self, status: int, headers: dict[str, str]) -> None:
        self._status, self._headers = status, headers

    def feed(self, chunk: bytes) -> bytes:
        self.ended = time.monotonic()
        self._chunks.append(chunk)
        self._arrivals.append(self.ended)
        if self.sent.route:
            self._parser.feed(chunk)
        return chunk

    def end(self, ending: Ending) -> None:
        if self._exchange is None:
            self._exchange = self._build(ending)
            self._chunks = []
            self._settled(self._exchange)

    def broke(self, error: BaseException) -> None:
        # Each HTTP library has timeouts of its own. What is no Exception is a cancelled or closed reader.
        stalled = "Timeout" in type(error).__name__
        self.end("abandoned" if not isinstance(error, Exception) else "stalled" if stalled else "dropped")

    def _build(self, ending: Ending) -> Exchange:
        # Clients hang up after the terminal event. That is a whole stream.
        if ending == "abandoned" and self._parser.done:
            ending = "closed"
        response = Response.from_body(self._status, self._headers, b"".join(self._chunks), ending)
        ends = list(accumulate(map(len, self._chunks)))
        arrived = [self._arrivals[bisect_left(ends, end)] for end in accumulate(map(len, response.frames))]
        clock = [round(1000 * (moment - self.started)) for moment in arrived]
        response.times = [later - earlier for earlier, later in pairwise([0, *clock])]
        if ending == "abandoned":
            response.times.append(round(1000 * (time.monotonic() - self.ended)))
        return Exchange(self.sent, response, self._teardown)


def stable_order(recordings: list[Recording]) -> list[Recording]:
    """As they began, but conversations that ran at the same time are sorted, so that a race changes no file."""
    keys = [conversation_key(recording.sent.json) for recording in recordings]
    racing: set[bytes] = set()
    latest = 0
    for position, recording in enumerate(recordings[1:], 1):
        if recording.started < recordings[latest].ended:
            racing |= {keys[latest], keys[position]}
        if recording.ended > recordings[latest].ended:
            latest = position
    places = [position for position, key in enumerate(keys) if key in racing and recordings[position].sent.creates]
    moved = dict(zip(places, sorted(places, key=keys.__getitem__), strict=True))
    return [recordings[moved.get(position, position)] for position in range(len(recordings))]
