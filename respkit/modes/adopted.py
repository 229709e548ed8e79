"""A test whose own recorder plays its answers. respkit checks each request, and changes nothing."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from respkit.cassette import Cassette
from respkit.checks.rulebook import Precedent
from respkit.modes.mode import Lenient, Mode
from respkit.modes.settings import Files, Settings
from respkit.session import Reach
from respkit.sources import Answer, Reply, Source
from respkit.traffic import Exchange, Request


@dataclass(frozen=True)
class Played:
    request: Request
    recorded: Exchange
    path: str
    index: int
    """Where it stands in the recorder's own cassette."""


class Adopted(Mode):
    def __init__(self, files: Files, settings: Settings) -> None:
        super().__init__(settings, self, handles=frozenset())
        self.files = files
        self.played: list[Played] = []
        self.has_cassette = self.may_record = False
        self.unreadable = ""
        """Why one of the answers could not be read."""
        self._lock = threading.Lock()

    def note_opened(self, cassette: Any, may_record: bool) -> None:
        self.has_cassette = True
        self.may_record = self.may_record or may_record

    def note_played(self, request: Request, recorded: Exchange, path: str, index: int) -> None:
        __tracebackhide__ = True
        if request.creates and not request.body:
            # With no body to check, the test must not count as checked.
            self.note_unreadable("the recorder has kept no body of a request")
        elif self.session.scope.reach(request) is not Reach.telemetry:
            with self._lock:
                self.played.append(Played(request, recorded, path, index))
                self.session.send(request)

    def note_unreadable(self, cause: str) -> None:
        self.unreadable = cause

    def answer(self, request: Request) -> Reply:
        recorded = self.played[-1].recorded
        exchange = Exchange(request, recorded.response, source=recorded.request.url)
        return Answer(exchange, self._last_checked(request), precedent=Precedent(recorded.request.fields))

    def _last_checked(self, request: Request) -> int | None:
        """Where it will stand in the cassette of a stand-in."""
        return len(self.checked) - 1 if request.route else None

    @property
    def checked(self) -> list[Played]:
        return [each for each in self.played if each.request.route]

    @cached_property
    def as_played(self) -> Cassette:
        """Once the run is over."""
        return Cassette([Exchange(each.request, each.recorded.response) for each in self.checked])


class StandIn(Lenient):
    """For the fuzzer. It plays the Responses calls of an adopted run again, and leaves all else to the recorder."""

    def __init__(self, run: Adopted, settings: Settings) -> None:
        played = run.checked
        self._opened: dict[str, Any] = {}
        handles = frozenset({Reach.responses})
        super().__init__(
            settings,
            Path(played[0].path),
            run.as_played,
            handles,
            lambda source: _Counted(source, played, self._opened),
        )

    def note_opened(self, cassette: Any, may_record: bool) -> None:
        self._opened[str(cassette._path)] = cassette

    def note_played(self, request: Request, recorded: Exchange, path: str, index: int) -> None: ...

    def note_unreadable(self, cause: str) -> None: ...


@dataclass(frozen=True)
class _Counted:
    """Tests assert on their recorder's `play_count` and `all_played`."""

    source: Source
    played: list[Played]
    opened: dict[str, Any]

    def answer(self, request: Request) -> Reply:
        reply = self.source.answer(request)
        if isinstance(reply, Answer) and reply.index is not None:
            played = self.played[reply.index]
            _count_as_played(self.opened.get(played.path), played.index, request)
        return reply


def _count_as_played(cassette: Any, index: int, request: Request) -> None:
    if hasattr(cassette, "rewound"):
        cassette.play_counts[index] += 1
    elif hasattr(cassette, "_play_counter"):
        # cassetter gives out only a copy of its counts.
        cassette._play_counter[index] += 1
        cassette._inner.mark_played(index)
        headers = {name: [value] for name, value in request.headers.items()}
        cassette.note_sent_request(request.method, request.url, headers, request.body)
