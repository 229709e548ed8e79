"""A session takes each request to its source, checks it, and notes what happened."""

import datetime
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from msgspec import Struct

from respkit.checks import Finding
from respkit.checks.rulebook import Checked, Precedent, Rulebook
from respkit.protocol.values import printable
from respkit.review.days import Day, dates_today
from respkit.review.mask import Mask
from respkit.scrubbing import Scrubber
from respkit.session.errors import OUR_FAULT, Hints, OurFault, ReplayError, advice, code_hints, describe_miss
from respkit.session.scope import Reach, Scope
from respkit.session.trace import Sender, Senders, Step
from respkit.sources import Answer, Forward, Miss, Remedy, Source
from respkit.traffic import Exchange, Kind, Request, Response
from respkit.traffic.conversation import Conversation
from respkit.wire import Abilities, Player, Recorder
from respkit.wire.recorder import tick

_MOST_ERRORS = 5
_FULL = Abilities()


class Stalls:
    """Told when an answer goes silent and the read has no timeout. The adapter then raises one all the same."""

    is_watched = False

    def met(self) -> None: ...

    async def met_async(self) -> None: ...


class Setup(Struct, frozen=True):
    """All that a session needs but its scope and its source."""

    rulebook: Rulebook
    mask: Mask
    label: Callable[[], str] = str
    """Starts each message: the cassette's path."""
    hints: Hints = code_hints
    delivery: str = "events"
    stalls: Stalls = Stalls()
    approved: Callable[[], str] = str
    """The snapshot, so that a miss is not blamed on an edit that has been approved."""


class _Entry(Struct, frozen=True):
    request: Request
    answer: Answer | None
    transfer: Player | Recorder | None
    sender: Sender
    teardown: bool
    checked: Checked
    abilities: Abilities
    sent_at: int

    @property
    def exchange(self) -> Exchange:
        if self.answer:
            exchange = self.answer.exchange
        elif isinstance(self.transfer, Recorder):
            exchange = self.transfer.exchange
        else:
            exchange = Exchange(self.request, Response(0))
        if exchange.teardown == self.teardown:
            return exchange
        return exchange.answering(self.request, teardown=self.teardown)

    def step(self) -> Step:
        transfer = self.transfer
        under_way = (transfer.began, transfer.last_heard) if isinstance(transfer, Recorder) else None
        read_to_end = transfer.read_to_end if isinstance(transfer, Player) else True
        return Step(
            self.exchange, self.answer, under_way, self.sender, self.checked, read_to_end, self.abilities, self.sent_at
        )


class Session:
    def __init__(self, scope: Scope, source: Source, setup: Setup) -> None:
        self.scope, self.setup = scope, setup
        self._source = source
        self._lock = threading.RLock()
        self._entries: list[_Entry] = []
        self._failures: list[ReplayError] = []
        self._senders = Senders()
        self._teardown = False
        self._dates: set[datetime.date] = set()
        self._conversation = Conversation()
        self._unheard: dict[int, _Entry] = {}
        """By number, the Responses requests whose answers the conversation does not have yet."""
        self._responses_requests = 0

    @property
    def trace(self) -> list[Step]:
        return [entry.step() for entry in list(self._entries)]

    @property
    def days(self) -> frozenset[Day]:
        """What the client's clock called today when it sent its requests."""
        return frozenset(date.isoformat() for date in list(self._dates))

    @property
    def failures(self) -> tuple[ReplayError, ...]:
        """Each is kept, so that the test fails even if the app catches it."""
        return tuple(self._failures)

    def handles(self, request: Request) -> bool:
        return self.scope.reach(request) in self.scope.handles

    def send(self, request: Request, abilities: Abilities = _FULL) -> Player | Recorder:
        """Raises ReplayError if there is no answer, or if the request breaks a rule."""
        __tracebackhide__ = True
        try:
            return self._send(request, abilities)
        except ReplayError:
            raise
        except AssertionError as error:
            # A scripted answer that does not fit its request.
            self.refuse(str(error))
        except Exception:
            self._failures.append(OurFault(f"{OUR_FAULT}\n{traceback.format_exc()}"))
            raise self._failures[-1] from None

    def _send(self, request: Request, abilities: Abilities) -> Player | Recorder:
        __tracebackhide__ = True
        with self._lock:
            reach = self.scope.reach(request)
            if reach is Reach.telemetry:
                return Player(Response(204))
            if reach is Reach.foreign and reach in self.scope.handles:
                self.refuse_host(request.host)
            if request.on_socket and reach is not Reach.responses:
                self.refuse(
                    f"respkit records a WebSocket only to the Responses API, and this one is to {request.host}"
                    f"{request.parts.path}. Add that host to `respkit_ignore_hosts` to let it through."
                )
            has_input = request.kind in (Kind.create, Kind.compact)
            if has_input:
                self._hear_answers()
                request.inherited = self._conversation.inherited(request.fields)
            reply = self._source.answer(request)
            checked = self._check(request, reply) if has_input else Checked()
            if isinstance(reply, Miss):
                self._append(request, None, None, checked, abilities)
                setup, mask = self.setup, self.setup.mask.on_days(self.days | reply.days)
                self.refuse(describe_miss(reply, request, mask, setup.hints, self.scrubber(), setup.approved()))
            if isinstance(reply, Answer):
                answer: Answer | None = reply
                transfer: Player | Recorder = Player(reply.exchange.response, self.setup.delivery)
            else:
                answer, transfer = None, Recorder(request, reply.on_end)
            errors = checked.errors
            self._append(request, answer, None if errors else transfer, checked, abilities)
            if errors:
                lines = "\n".join(map(str, errors[:_MOST_ERRORS]))
                cause = "would be refused, or breaks a rule that is raised to error"
                self.refuse(f"request {self._responses_requests} {cause}.\n{lines}", errors[0])
            return transfer

    def step_of(self, transfer: Player | Recorder) -> Step:
        for entry in reversed(self._entries):
            if entry.transfer is transfer:
                return entry.step()
        # Telemetry leaves no entry.
        return Step(Exchange(Request("POST", ""), Response(204)))

    def begin_teardown(self) -> None:
        self._teardown = True

    def close(self) -> None:
        """End the answers that the client left open."""
        for entry in list(self._entries):
            if isinstance(entry.transfer, Recorder):
                entry.transfer.end("abandoned")

    def refuse(self, message: str, finding: Finding | None = None) -> NoReturn:
        __tracebackhide__ = True
        raise self.note_failure(message, finding)

    def note_failure(self, message: str, finding: Finding | None = None) -> ReplayError:
        error = self.error(message)
        error.finding = finding
        self._failures.append(error)
        return error

    def refuse_host(self, host: str) -> NoReturn:
        self.refuse(
            f"The test called {host}, which is not the API's host. Add it to `respkit_record_hosts` "
            "to record it, or to `respkit_ignore_hosts` to let it through."
        )

    def refuse_overrun(self) -> NoReturn:
        again = advice(Remedy.record_again, self.setup.hints)
        self.refuse(f"The client read on past the point where it stopped when recording. {again}")

    def error(self, message: str) -> ReplayError:
        if label := self.setup.label():
            message = f"{label}: {message}"
        return ReplayError(self.fit_to_show(message))

    def fit_to_show(self, text: str) -> str:
        """With no secret, and nothing that a terminal would act on."""
        return printable(self.scrubber().text(text))

    def scrubber(self) -> Scrubber:
        """One that knows each secret of the environment and of the requests so far."""
        scrubber = Scrubber.of_environment()
        for entry in list(self._entries):
            scrubber.request(entry.request)
            scrubber.learn_headers(entry.exchange.response.headers)
        return scrubber

    def _append(
        self,
        request: Request,
        answer: Answer | None,
        transfer: Player | Recorder | None,
        checked: Checked,
        abilities: Abilities,
    ) -> None:
        entry = _Entry(request, answer, transfer, self._senders.current(), self._teardown, checked, abilities, tick())
        self._entries.append(entry)
        self._dates.update(dates_today())
        if request.route:
            self._responses_requests += 1
            self._unheard[self._responses_requests] = entry

    def _hear_answers(self) -> None:
        """An answer is parsed only when a later request needs it, which the last one of a test never is."""
        for number, entry in list(self._unheard.items()):
            if not isinstance(entry.transfer, Recorder) or entry.transfer.complete:
                self._conversation.add(entry.exchange, number)
                del self._unheard[number]

    def _check(self, request: Request, reply: Answer | Forward | Miss) -> Checked:
        if isinstance(reply, Answer) and reply.checked:
            return reply.checked
        url, precedent = request.url, None
        if isinstance(reply, Answer):
            url, precedent = reply.exchange.answered_at, reply.precedent
        elif isinstance(reply, Forward):
            # The real server is about to give its own verdict.
            precedent = Precedent(request.fields)
        else:
            url = reply.answered_at or url
        carrier = self._conversation.carrier(request)
        return self.setup.rulebook.check(request.fields, url, self._conversation.ledger, carrier, precedent)
