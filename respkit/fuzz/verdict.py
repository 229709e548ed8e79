"""Judges a client's conduct under a plan, from the wire and from how its run ended."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from respkit.fuzz.outcome import Frame, Outcome
from respkit.fuzz.quirk import ADDED_MARK, Effect
from respkit.fuzz.session import Change, FuzzSession
from respkit.protocol import StreamEnded
from respkit.protocol.grammar import input_items, kind_of, message_text, new_items
from respkit.protocol.values import Json, as_str, brief, dumps, try_loads
from respkit.session import ReplayError
from respkit.session.steps import Playback

_LOOKS_LIKE_ERROR = re.compile(
    r"error|exception|invalid|fail|incomplete|truncat|\bcut\b|partial|malformed|pars(e|ing)|json|argument|"
    r"retry|try again|not (run|executed|called)|could ?n.?t|could not|unable|cancel|abort|reject|skipp",
    re.I,
)
_ITEMS = ("message", "reasoning", "function_call", "function_call_output")


@dataclass(frozen=True)
class Policy:
    """What a test says about its app."""

    returns_errors: bool = False
    must_pass: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()


class Run(NamedTuple):
    session: FuzzSession
    outcome: Outcome


class Verdict(NamedTuple):
    title: str
    did: str
    frames: tuple[Frame, ...] = ()
    cause: str = ""
    """With the title, it tells one bug from another."""


def meanings(session: FuzzSession) -> list[list[Any]]:
    """Each request, without what may differ between two runs that mean the same."""
    steps = [step for step in session.steps if isinstance(step, Playback) and step.sent.creates]
    bodies = [session.mask.apply(step.sent.fields) for step in sorted(steps, key=lambda step: step.index)]
    return [[_meaning(item) for item in input_items(body) if _counts(item)] for body in bodies]


def _counts(item: Json) -> bool:
    return kind_of(item) in _ITEMS and ADDED_MARK not in f"{item.get('id')} {item.get('encrypted_content')}"


def _meaning(item: Json) -> list[Any]:
    kind = kind_of(item)
    if kind == "message":
        return [item.get("role"), message_text(item), *filter(None, [item.get("phase")])]
    if kind == "function_call":
        arguments = as_str(item.get("arguments"))
        return [kind, item.get("name"), try_loads(arguments) or arguments]
    return [kind, "with its blob" if item.get("encrypted_content") else item.get("output") or ""]


class Judge:
    def __init__(self, baselines: list[Run], policy: Policy) -> None:
        self._policy = policy
        self._base = baselines[0].session
        self._meanings = [meanings(run.session) for run in baselines]
        self._usual = {finding.rule for finding in self._base.findings}
        self._progress = {step.index: step.progress for step in self._base.steps if isinstance(step, Playback)}

    def __call__(self, run: Run) -> Verdict | None:
        if not run.session.changes:
            return None
        fault = next((change for change in run.session.changes if change.fault), None)
        after = self._after_fault(run, fault) if fault else self._after_variation(run)
        return next(self._always(run, fault), None) or next(after, None)

    def _always(self, run: Run, fault: Change | None) -> Iterator[Verdict]:
        session, outcome = run
        last_sent = session.sent_from[id(session.steps[-1].sent)]
        if fault and (ran := self._ran_cut_call(session, fault)):
            yield Verdict("ran a tool on cut arguments", ran, last_sent)
        if isinstance(session.failure, ReplayError) and (finding := session.failure.finding):
            if finding.rule == "call-answered-again":
                yield Verdict("ran a call twice", "ran a call that came with its output", last_sent, finding.rule)
            did = f"sent a request that breaks {finding.rule} at {finding.path}: {finding.message}"
            yield Verdict("sent a request that the API would refuse", did, last_sent, finding.rule)
        if any(f.rule == "call-id-reused" and f.rule not in self._usual for f in session.findings):
            yield Verdict("ran a call twice", "sent the same call, or its output, twice", last_sent)
        elif self._surplus_runs(session):
            yield Verdict("ran a call twice", f"ran {session.tool_runs[-1]} {len(session.tool_runs)} times", last_sent)
        if session.hung:
            yield Verdict("would wait for ever", session.hung, last_sent, session.hung)
        if outcome.kind == "crashed" and not session.unanswered:
            yield Verdict("crashed", f"raised {outcome.text}", outcome.frames, outcome.place)

    def _after_variation(self, run: Run) -> Iterator[Verdict]:
        session, outcome = run
        last_sent = session.sent_from[id(session.steps[-1].sent)]
        names = "+".join(sorted(set(session.quirks)))
        if outcome.kind == "raised" and not session.unanswered:
            yield Verdict("gave up on a good stream", f"raised {outcome.text}", outcome.frames, outcome.place)
        if changed := self._changed_request(session):
            yield Verdict("misread a good stream", changed, last_sent, names)
        if outcome.kind == "rejected":
            yield Verdict("misread a good stream", f"made the test fail: {outcome.text}", outcome.frames, names)

    def _after_fault(self, run: Run, change: Change) -> Iterator[Verdict]:
        session, outcome = run
        assert change.fault
        quirk = change.fault.quirk
        if quirk.name in self._policy.must_pass and outcome.kind != "passed" and not session.unanswered:
            yield Verdict("failed the test's own check", outcome.text, outcome.frames, quirk.name)
        if quirk.effect is Effect.usage and outcome.kind == "raised" and outcome.wraps_accident:
            yield Verdict("crashed", f"raised {outcome.text}", outcome.frames, outcome.place)
        if quirk.effect is not Effect.failure or change.retried or self._policy.returns_errors:
            return
        # A client that never reads this far cannot know of the failure.
        if change.step.exchange.response.ok and "begun" in (
            change.step.progress,
            self._progress.get(change.step.index),
        ):
            return
        call_ids = {call.call_id for call in change.step.exchange.turn.function_calls}
        went_on = any(item.get("call_id") in call_ids for item in self._outputs_after(session, change))
        if went_on or (outcome.kind in ("passed", "rejected") and not session.unanswered):
            did = "went on to answer its calls" if went_on else "returned normally"
            title = "took an unfinished response for a whole one" if quirk.error is StreamEnded else "ignored an error"
            yield Verdict(title, f"{did}, with no exception and no retry", session.sent_from[id(change.step.sent)])

    def _outputs_after(self, session: FuzzSession, change: Change) -> Iterator[Json]:
        for step in session.steps[session.steps.index(change.step) + 1 :]:
            new = new_items(input_items(step.sent.json), input_items(change.step.sent.json))
            yield from (item for item in new if kind_of(item) == "function_call_output")

    def _ran_cut_call(self, session: FuzzSession, change: Change) -> str:
        for call in change.altered.cut_calls:
            if self._surplus_runs(session):
                return f"ran {session.tool_runs[-1]} although its arguments were cut"
            if call.get("name") in self._policy.watched or change.retried:
                continue
            usual = [item[1] for request in self._meanings[0] for item in request if item[0] == "function_call_output"]
            for item in self._outputs_after(session, change):
                output = item.get("output")
                normal = output in usual or not _LOOKS_LIKE_ERROR.search(dumps(output).decode())
                if item.get("call_id") == call.get("call_id") and normal:
                    return f"answered the cut call to {call.get('name')} with a normal result: {brief(output)}"
        return ""

    def _surplus_runs(self, session: FuzzSession) -> bool:
        """Whether the watched tools ran more often, against the whole calls served, than in the untouched run."""

        def surplus(each: FuzzSession) -> int:
            calls = {
                (step.index, call.call_id, call.name)
                for step in each.steps
                if isinstance(step, Playback) and step.sent.route
                for call in step.exchange.turn.function_calls
                if not call.partial and call.output is None
            }
            named = [call for call in calls if call[2] in self._policy.watched]
            return len(each.tool_runs) - len(named or calls)

        return bool(session.tool_runs) and surplus(session) > max(surplus(self._base), 0)

    def _changed_request(self, session: FuzzSession) -> str:
        if any(f.rule == "blob-from-added" and f.rule not in self._usual for f in session.findings):
            return "sent back the provisional blob from `output_item.added`"
        (usual, again), sent = self._meanings, meanings(session)
        for number, (before, repeat, now) in enumerate(zip(usual, again, sent, strict=False), 1):
            # What differs between two untouched runs, such as a clock, is no quirk's doing.
            steady = [(old, new) for old, twin, new in zip(before, repeat, now, strict=False) if old == twin]
            if wrong := next(((old, new) for old, new in steady if old != new), None):
                return f"sent {brief(wrong[1])} in request {number}, in place of {brief(wrong[0])}"
            if len(now) != len(before):
                return f"sent {len(now)} input items in request {number}, in place of {len(before)}"
        return f"sent {len(sent)} requests in place of {len(usual)}" if len(sent) != len(usual) else ""
