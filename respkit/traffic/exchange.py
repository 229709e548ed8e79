"""A request with its answer."""

from dataclasses import dataclass, field

from respkit.protocol import ProviderError, Turn
from respkit.protocol.grammar import UNFINISHED
from respkit.protocol.models import origin_of
from respkit.protocol.parser import read
from respkit.protocol.values import Json
from respkit.traffic.messages import as_http_error
from respkit.traffic.request import Request
from respkit.traffic.response import Response


@dataclass(frozen=True)
class Concurrency:
    """Says that a request was under way together with others."""

    group: int
    """Requests of one group may come in another order."""
    sender: int
    """The thread or task that sent it. Its own requests keep their order."""
    arrival: int


@dataclass
class Exchange:
    request: Request
    response: Response
    teardown: bool = False
    """Made after the test's body had ended."""
    source: str = ""
    """The URL that gave the response, if it is replayed to a request for another."""
    concurrency: Concurrency | None = None
    _parsed_by: Exchange | None = field(default=None, init=False, repr=False, compare=False)
    """One with the same response, so that it is parsed once however often it is played."""
    _parsed: tuple[Turn, Json, ProviderError | None] | None = field(default=None, init=False, repr=False, compare=False)

    def _parse(self) -> tuple[Turn, Json, ProviderError | None]:
        if self._parsed is None:
            twin = self._parsed_by
            self._parsed = twin._parse() if twin else read(self.response.body, origin_of(self.answered_at))
        return self._parsed

    @property
    def answered_at(self) -> str:
        return self.source or self.request.url

    @property
    def turn(self) -> Turn:
        """The parsed response, partial if it failed."""
        return self._parse()[0]

    @property
    def result(self) -> Json:
        """The response object, with the turn's items as its output."""
        return self._parse()[1]

    @property
    def error(self) -> ProviderError | None:
        return self._parse()[2]

    @property
    def has_turn(self) -> bool:
        """Whether the answer is a response object."""
        return self.response.ok and bool(self.request.route) and bool(self.turn.id or self.turn.items)

    @property
    def opened_socket(self) -> bool:
        """A handshake that went well says nothing that the requests on its connection do not."""
        return self.request.opens_socket and self.response.status == 101

    @property
    def finished(self) -> bool:
        """Whether the answer is a response that is no longer queued or in progress."""
        return self.has_turn and self.turn.status not in UNFINISHED

    def answering(self, request: Request, *, teardown: bool | None = None) -> Exchange:
        """This answer to another request, streamed or not as that one asks."""
        response = self.response
        if request.creates and request.streams != self.request.streams and self.finished:
            response = Response.of(self.result, stream=request.streams)
        elif self.request.on_socket and not request.on_socket:
            response = as_http_error(response) or response
        teardown = self.teardown if teardown is None else teardown
        answer = Exchange(request, response, teardown, self.answered_at, self.concurrency)
        if response is self.response:
            answer._parsed_by = self
        return answer
