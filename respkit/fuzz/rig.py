"""The apparatus for one trial. It alters the answers, and turns what it has gathered into plain data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import replace
from dataclasses import dataclass, field
from typing import Protocol

from respkit.fuzz.altered_source import Changes, Served, WithQuirks
from respkit.fuzz.course import Course, tool_call
from respkit.fuzz.fresh_ids import as_recorded
from respkit.fuzz.trial import Alteration, Call, Frame, Observation, Outcome, ToolCall, Trial, Wait
from respkit.fuzz.watching.codebase import Codebase, Stack
from respkit.fuzz.watching.escapes import Escapes
from respkit.fuzz.watching.sleeps import Sleeps
from respkit.fuzz.watching.waits import Waits
from respkit.modes import Settings
from respkit.protocol import StreamEnded, sse
from respkit.protocol.grammar import input_items, message_text, open_calls, parts_of
from respkit.protocol.values import as_str
from respkit.quirks import Effect
from respkit.quirks.plan import write_plan
from respkit.review.mask import Mask
from respkit.session import Session, Step
from respkit.session.errors import OurFault
from respkit.sources import Source
from respkit.traffic import Exchange, Response
from respkit.traffic.conversation import Moment, walk
from respkit.traffic.messages import TRANSPORT_FIELDS

# The history stands for a chain, and the rules judge it.
_NO_SETTINGS = ("input", *TRANSPORT_FIELDS)


class Executor(Protocol):
    """Runs a test, or a program, once."""

    def execute(self, rig: Rig) -> Trial: ...


@dataclass(frozen=True)
class _Sent:
    served: Served
    sent_from: tuple[Frame, ...]
    retried_in: tuple[Frame, ...]
    built_by_test: bool


@dataclass
class Rig:
    course: Course
    codebase: Codebase
    changes: Changes
    deadline: float
    observes: bool = False
    session: Session | None = None
    _sent: list[_Sent] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.waits = Waits(self.codebase)
        self.escapes: Escapes | None = None
        self._sleeps = Sleeps(self.codebase)
        self._met_fault: Stack = []

    def adapt(self, settings: Settings) -> Settings:
        def with_quirks(source: Source) -> WithQuirks:
            return WithQuirks(source, self.course, self.changes, settings.mask, self._note)

        return replace(
            settings, record="none", update=False, delivery="events", wrap_source=with_quirks, stalls=self.waits
        )

    @contextmanager
    def in_process(self) -> Iterator[None]:
        escapes = self.escapes.watching() if self.escapes else nullcontext()
        with self.waits.timers.tracking(), self._sleeps.allowed(), escapes:
            yield

    @property
    def requests_so_far(self) -> int:
        return len(self._sent)

    def _note(self, served: Served) -> None:
        # With this very frame in it, the stack would be a cycle that holds each request.
        stack = self.codebase.stack_from_test(sys._getframe(1))
        sent_from = self.codebase.note_request(stack)
        built_by_test = self.codebase.passed_its_own_input(stack, len(input_items(served.request.json)))
        retried_in = self.codebase.deepest_shared(self._met_fault, stack)
        self._met_fault = stack if served.fault else []
        self._sent.append(_Sent(served, sent_from, retried_in, built_by_test))
        self._sleeps.note_answer(stack, is_fault=bool(served.fault), is_pending=served.is_pending)
        if served.altered and not served.untouched:
            self.waits.note(Wait("kept polling a response that had ended", frames=sent_from[-1:]))

    def trial(self, session: Session, outcome: Outcome, observation: Observation | None = None) -> Trial:
        self.session, self._met_fault = session, []
        for failure in session.failures:
            if isinstance(failure, OurFault):
                raise failure
        steps = [step for step in session.trace if step.exchange.request.route or (step.answer and step.answer.quirks)]
        sent = [each for each in self._sent if each.served.request.route or each.served.altered]
        moments = walk(_untouched(each.served) for each in sent)
        calls = [self._call(*parts, session.setup.mask) for parts in zip(sent, steps, moments, strict=False)]
        unanswered = any(failure.finding is None for failure in session.failures)
        outcome = replace(outcome, text=as_recorded(outcome.text))
        return Trial(
            write_plan(self.changes.plan), tuple(calls), outcome, (), self.waits.found, unanswered, observation
        )

    def _call(self, sent: _Sent, step: Step, moment: Moment, mask: Mask) -> Call:
        served, checked, untouched = sent.served, step.checked, moment.exchange
        call = Call(
            served.number,
            settings={
                key: value for key, value in mask.apply(served.request.fields).items() if key not in _NO_SETTINGS
            },
            connection=served.request.connection,
            is_chained=bool(served.request.fields.get("previous_response_id")),
            history=tuple(mask.apply({"input": moment.history}).get("input", [])),
            sent_from=sent.sent_from,
            retried_in=sent.retried_in,
            built_by_test=sent.built_by_test,
            warms_up=served.request.warms_up,
            again=served.again,
            alteration=self._alteration(served, untouched) if served.altered and served.untouched else None,
            said=_said(untouched),
            tool_calls=_whole_calls(served, untouched),
            read_to_end=step.read_to_end,
            refusals=tuple(replace(each, message=as_recorded(each.message)) for each in checked.refusals),
            warnings=frozenset(each.rule for each in checked.findings if each.severity == "warning"),
        )
        if not self.observes:
            return call
        events = sse.events(untouched.response.body)
        deltas = [as_str(event.get("delta")) for event in events]
        types = frozenset(event["type"] for event in events)
        return replace(call, event_types=types, deltas=frozenset(deltas) - {"", *call.said}, streamed="".join(deltas))

    def _alteration(self, served: Served, untouched: Exchange) -> Alteration:
        assert served.altered
        alteration = Alteration(tuple(use.quirk.name for use in served.altered.uses))
        if fault := served.fault:
            cut = {item.get("call_id") for item in served.altered.cut_calls}
            cut_calls = tuple(
                tool_call(item) for item in open_calls(untouched.turn.items) if item.get("call_id") in cut
            )
            is_unfinished = fault.quirk.error is StreamEnded and served.altered.response.ok
            alteration = Alteration(alteration.quirks, fault.quirk.effect, fault.quirk.name, is_unfinished, cut_calls)
        if not self.observes:
            return alteration
        altered = Exchange(served.request, served.altered.response)
        shows_as = (_strings(altered.response) ^ _strings(untouched.response)) - set(_said(untouched))
        if altered.response.status > 299:
            shows_as.add(str(altered.response.status))
        has_output = altered.has_turn and bool(altered.turn.items)
        return replace(alteration, said=_said(altered), shows_as=frozenset(shows_as), has_output=has_output)


def _untouched(served: Served) -> Exchange:
    return served.untouched.exchange if served.untouched else Exchange(served.request, Response(0))


def _whole_calls(served: Served, untouched: Exchange) -> tuple[ToolCall, ...]:
    calls = open_calls(untouched.turn.items) if untouched.has_turn else []
    if calls and served.altered and served.fault and served.fault.quirk.effect is not Effect.usage:
        cut = {item.get("call_id") for item in served.altered.cut_calls}
        calls = open_calls(Exchange(served.request, served.altered.response).turn.items)
        calls = [item for item in calls if item.get("call_id") not in cut]
    return tuple(map(tool_call, calls))


def _said(exchange: Exchange) -> tuple[str, ...]:
    messages = [item for item in exchange.turn.items if item.get("type") == "message"]
    parts = [message_text({"content": [part]}) for item in messages for part in parts_of(item)]
    return tuple(filter(None, parts))


def _strings(response: Response) -> set[str]:
    """All that is on the wire, with the names of fields."""
    events = sse.events(response.body) or sse.events(b"data: " + response.body.replace(b"\n", b" ") + b"\n\n")
    return set(_strings_in(events))


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings_in([*value, *value.values()])
    elif isinstance(value, list):
        for each in value:
            yield from _strings_in(each)
