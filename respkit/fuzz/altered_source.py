"""A source with quirks. It also answers what a client asks when it recovers: a retry, a fallback or a new start."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass

from respkit.checks.rulebook import Checked, Precedent
from respkit.fuzz.course import Course
from respkit.fuzz.fresh_ids import with_fresh_ids, with_recorded_ids
from respkit.fuzz.questions import Questions
from respkit.fuzz.trial import Again
from respkit.fuzz.twins import Twin, twin_of
from respkit.protocol.grammar import input_items, message_text
from respkit.quirks import Effect, Over
from respkit.quirks.altering import Altered, Original, can_alter
from respkit.quirks.plan import Plan, Use
from respkit.review.mask import Mask
from respkit.sources import Answer, Miss, Position, Reply, Source
from respkit.sources.likeness import Comparable
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.messages import TRANSPORT_FIELDS

MAX_POLLS = 10
_OUTAGE_TRIES = 20
_MAX_REPEATS = 40
_NO_ANSWER = Miss("The recording has no answer to this request.")


@dataclass(frozen=True)
class Served:
    """One request, with the ids as they were recorded."""

    request: Request
    question: bytes = b""
    number: int = 0
    untouched: Answer | None = None
    altered: Altered | None = None
    again: Again | None = None

    @property
    def fault(self) -> Use | None:
        return next((use for use in self.altered.uses if use.is_fault), None) if self.altered else None

    @property
    def has_failed(self) -> bool:
        return self.fault is not None and self.fault.quirk.effect is Effect.failure

    @property
    def is_pending(self) -> bool:
        """The client will have to poll."""
        if not self.untouched or self.request.streams:
            return False
        return self.untouched.exchange.has_turn and not self.untouched.exchange.finished

    @property
    def is_stored(self) -> bool:
        """A response that was retrieved whole stays as it is, however often the client asks."""
        if not self.altered or not self.request.only_reads:
            return False
        return self.altered.response.ending == "closed" and Exchange(self.request, self.altered.response).has_turn


@dataclass(frozen=True)
class Changes:
    plan: Plan = ()
    twin: tuple[int, Twin] | None = None
    """The response that is to end well after all."""
    fresh_ids: bool = True
    baseline: Sequence[tuple[Request, Checked]] = ()
    """The requests of the baseline, with the ids as they were recorded, and what the rules said of each."""


def _is_same(request: Request, earlier: Request) -> bool:
    """A WebSocket has a state of its own, which the rules read too."""
    return not request.on_socket and request.url == earlier.url and request.json == earlier.json


class WithQuirks:
    def __init__(
        self, source: Source, course: Course, changes: Changes, mask: Mask, on_served: Callable[[Served], None]
    ) -> None:
        self._source, self._course, self._changes, self._mask = source, course, changes, mask
        self._on_served, self._questions = on_served, Questions(mask)
        self._served: list[Served] = []
        self._plays: Counter[Position] = Counter()
        self._upgrades = 0
        self._ahead = iter(changes.baseline)

    def answer(self, sent: Request) -> Reply:
        request = with_recorded_ids(sent)
        if request.opens_socket and (refused := self._refused_upgrade(request)):
            return refused
        if not request.route:
            self._on_served(Served(request))
            reply = self._source.answer(request)
            if isinstance(reply, Answer):
                return replace(reply, exchange=reply.exchange.answering(sent))
            return reply
        question = self._questions.of(request)
        served = self._again(request, question) or self._first_time(request, question)
        self._served.append(served)
        self._on_served(served)
        if served.untouched is None:
            return replace(_NO_ANSWER, answered_at=self._last_answered_at())
        exchange = served.untouched.exchange
        response = served.altered.response if served.altered else exchange.response
        if self._changes.fresh_ids:
            response = with_fresh_ids(response, sent)
        quirks = tuple(use.quirk.name for use in served.altered.uses) if served.altered else ()
        # The verdicts judge the request, with the untouched run as their evidence.
        played = Exchange(sent, response, source=exchange.source)
        precedent, checked = Precedent(sent.fields), self._known_findings(served)
        return replace(served.untouched, exchange=played, quirks=quirks, precedent=precedent, checked=checked)

    def _known_findings(self, served: Served) -> Checked | None:
        """Until the first quirk a run repeats the baseline, and that is most of a long conversation."""
        usual, checked = next(self._ahead, (None, None))
        is_repeat = usual is not None and _is_same(served.request, usual)
        if served.altered or not is_repeat:
            self._ahead = iter(())
        return checked if is_repeat else None

    @property
    def _handshake_uses(self) -> list[Use]:
        return [use for use in self._changes.plan if use.quirk.over is Over.handshake][:1]

    def _refused_upgrade(self, request: Request) -> Answer | None:
        """It counts as a failure of the response that the client is about to ask for."""
        uses, originals = self._handshake_uses, self._course.originals
        had = {each.number for each in self._served if each.untouched and not each.request.warms_up}
        wanted = [n for n, each in sorted(originals.items()) if n not in had and not each.exchange.request.warms_up]
        if not uses or not wanted or self._changes.twin or self._upgrades >= _OUTAGE_TRIES:
            return None
        self._upgrades += 1
        altered = originals[uses[0].number].alter(uses)
        self._on_served(Served(request, b"", wanted[0], Answer(Exchange(request, Response(101))), altered))
        return Answer(Exchange(request, altered.response), quirks=(uses[0].quirk.name,))

    def _last_answered_at(self) -> str:
        return next((each.untouched.exchange.answered_at for each in reversed(self._served) if each.untouched), "")

    def _first_time(self, request: Request, question: bytes) -> Served:
        reply = self._source.answer(request)
        if not isinstance(reply, Answer):
            return Served(request, question)
        position = reply.position
        self._plays[position] += 1
        if self._changes.plan and self._plays[position] > self._course.plays[position] and not request.warms_up:
            # A lenient source would give one answer to any number of new requests.
            return Served(request, question)
        number = self._course.numbers.get(position, 0)
        altered = self._alter(reply.exchange, number) if self._plays[position] == 1 else None
        return Served(request, question, number, reply, altered)

    def _alter(self, exchange: Exchange, number: int) -> Altered | None:
        uses = [use for use in self._changes.plan if use.number == number and use.quirk.over is not Over.handshake]
        if self._changes.twin and self._changes.twin[0] == number:
            uses += self._handshake_uses
        if not uses or not can_alter(exchange):
            return None
        original = self._course.originals[number]
        if (
            original.exchange.response.frames != exchange.response.frames
            or exchange.request.on_socket != original.exchange.request.on_socket
        ):
            original = Original(exchange, original.quirks)
        altered = original.alter(uses)
        if self._changes.twin and self._changes.twin[0] == number:
            twin = twin_of(Exchange(exchange.request, altered.response), exchange, self._changes.twin[1])
            return replace(altered, response=twin, uses=tuple(use for use in altered.uses if not use.is_fault))
        return altered if altered.uses else None

    def _again(self, request: Request, question: bytes) -> Served | None:
        """What to serve if this request asks again for an answer that it has had."""
        asked = [each for each in self._served if each.question == question and each.untouched]
        last_of = {each.number: each for each in self._served}
        failed = [each for each in last_of.values() if each.has_failed]
        # A test may ask the same thing twice on purpose.
        is_expected = sum(each.again is None for each in asked) < self._course.questions[question]
        if earlier := next((each for each in failed if each.question == question), None):
            is_same = not is_expected and self._settings(request) == self._settings(earlier.request)
            return self._serve_again(earlier, request, question, Again.same if is_same else Again.changed)
        if is_expected or not self._changes.plan:
            return None
        if asked:
            # After a cut or a refusal, a client may rightly ask for more tokens or for another model.
            has_met_fault = any(each.fault for each in asked)
            has_adapted = has_met_fault and self._settings(request) != self._settings(asked[0].request)
            return self._serve_again(asked[-1], request, question, Again.changed if has_adapted else Again.same)
        if earlier := next((each for each in failed if self._rewords(request, each.request)), None):
            return self._serve_again(earlier, request, question, Again.changed)
        return None

    def _settings(self, request: Request) -> object:
        return {k: v for k, v in self._mask.apply(request.fields).items() if k not in ("input", *TRANSPORT_FIELDS)}

    def _rewords(self, request: Request, failed: Request) -> bool:
        """It stands at the same point of the conversation, and the user has said nothing new."""

        def said(each: Request) -> set[str]:
            history = [*(each.inherited or []), *input_items(each.json)]
            return {message_text(item) for item in history if item.get("role") == "user"}

        at_same_point = Comparable(request, self._mask).follows == Comparable(failed, self._mask).follows
        return (
            request.creates
            and not request.warms_up
            and failed.creates
            and at_same_point
            and said(request) <= said(failed)
        )

    def _serve_again(self, earlier: Served, request: Request, question: bytes, again: Again) -> Served:
        assert earlier.untouched
        tries = sum(each.number == earlier.number for each in self._served)
        if tries > (MAX_POLLS if earlier.is_stored else _MAX_REPEATS):
            return Served(request, question, altered=earlier.altered if earlier.is_stored else None)
        same_model = request.fields.get("model") == earlier.request.fields.get("model")
        lasts = earlier.fault is not None and earlier.fault.quirk.lasts and same_model and tries < _OUTAGE_TRIES
        untouched = replace(earlier.untouched, exchange=earlier.untouched.exchange.answering(request))
        altered = earlier.altered if lasts or earlier.is_stored else None
        if altered and earlier.fault and earlier.fault.quirk.over is not Over.anything:
            # It lasts only while its cause does, such as the parent or the transport.
            altered = Original(untouched.exchange, self._course.originals[earlier.number].quirks).alter([earlier.fault])
            altered = altered if altered.uses else None
        return Served(request, question, earlier.number, untouched, altered, again)
