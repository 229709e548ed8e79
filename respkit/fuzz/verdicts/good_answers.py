"""Verdicts on a client that got each answer whole: in a variation, or after a fault that it recovered from."""

from respkit.fuzz.trial import Again, Call, Ending, Observation, Trial
from respkit.fuzz.verdicts import requests
from respkit.fuzz.verdicts.evidence import Evidence, Observe, Undecided, Verdict, Wrong, cause_at, client_of
from respkit.fuzz.verdicts.observations import as_far_as, shows_any, shows_it_growing, squeezed, strings
from respkit.protocol.grammar import message_text
from respkit.protocol.values import brief, counted, strings_in, try_loads

_MUST_PASS = "If its assertions are to hold there too, name the quirk in `must_pass`."
_EDITS_PARTS = Undecided(
    "the client edits an answer before it sends that back, and it edited one in two parts otherwise",
    "Script that answer in a test of its own, with `answer(..., quirks=[...])`, and read the snapshot.",
)


def _got_each_answer(evidence: Evidence) -> bool:
    trial = evidence.trial
    return trial.unrecovered is None and not any(map(evidence.stops_early, trial.altered))


def _fell_back(trial: Trial) -> bool:
    return any(call.again is Again.changed for call in trial.calls)


def _wrong(trial: Trial, did: str) -> Wrong:
    """No one line is at fault, so one bug is told from another by the client and by what it was sent."""
    client = client_of(trial.altered[0])
    if trial.faulted:
        return Wrong("went wrong after it recovered", did, cause=client)
    names = sorted(set(trial.quirks))
    return Wrong("misread a good stream", did, cause=f"{'+'.join(names)} {client}")


def gave_up(evidence: Evidence) -> Verdict | None:
    trial, outcome = evidence.trial, evidence.trial.outcome
    if outcome.ending is not Ending.raised or trial.unanswered or not _got_each_answer(evidence):
        return None
    if trial.faulted:
        return Undecided("the client tried again, got its answer, and raised all the same", _MUST_PASS)
    return Wrong("gave up on a good stream", f"raised {outcome.text}", outcome.frames, cause_at(outcome.frames))


def changed_later_request(evidence: Evidence) -> Verdict | None:
    trial, baseline = evidence.trial, evidence.baseline
    if not _got_each_answer(evidence):
        return None
    if any("blob-from-added" in call.warnings for call in trial.clients_calls):
        if not any("blob-from-added" in call.warnings for call in baseline.calls):
            return _wrong(trial, "sent back the provisional blob from `output_item.added`")
    repeats = {call.number: call for call in evidence.repeat.calls}
    usual = {call.number: call for call in baseline.calls}
    for number, call in {call.number: call for call in trial.clients_calls if not call.warms_up}.items():
        if number in usual and (change := _change(trial, call, usual[number], repeats.get(number, usual[number]))):
            edits_parts = "message_parts" in trial.quirks and _edits_answers(baseline)
            return _EDITS_PARTS if edits_parts else _wrong(trial, change)
    # A test that failed may not have come to its later requests.
    is_short = trial.requests < baseline.requests and trial.passed
    if not trial.faulted and (is_short or trial.requests > baseline.requests):
        return _wrong(trial, f"sent {counted(trial.requests, 'request')} in place of {baseline.requests}")
    return None


def _edits_answers(untouched: Trial) -> bool:
    """Whether a text goes back as the model's that neither the model said, nor the test gave at the start."""
    calls = untouched.calls
    known = squeezed(text for call in calls for text in (*call.said, "".join(call.said)))
    sent = [squeezed(message_text(item) for item in call.history if item.get("role") == "assistant") for call in calls]
    return any(texts - known - sent[0] for texts in sent)


def _change(trial: Trial, call: Call, untouched: Call, repeat: Call) -> str | None:
    if _fell_back(trial):
        return requests.repeated_item(call, untouched)
    return requests.changed_history(call, untouched, repeat) or requests.changed_setting(call, untouched, repeat)


def misread(evidence: Evidence) -> Verdict | None:
    """The test failed. It may have pinned the very thing that the quirk changes, and then that proves nothing."""
    trial = evidence.trial
    if trial.outcome.ending is not Ending.rejected or trial.unanswered or not _got_each_answer(evidence):
        return None
    seen, usual = trial.observation, evidence.baseline.observation
    if seen is None or usual is None:
        return Observe()
    usual = as_far_as(usual, seen)
    if not _lost_text(trial, seen, usual):
        if seen.reads_traffic or _fell_back(trial) or _shows_the_wire(trial, seen, usual):
            return Undecided("the test failed, but it looks at the form of the traffic, which had changed", _MUST_PASS)
    return _wrong(trial, f"made the test fail: {trial.outcome.text}")


def printed_no_answer(evidence: Evidence) -> Verdict | None:
    trial, baseline = evidence.trial, evidence.baseline
    if evidence.policy.has_assertions or not trial.passed or trial.unanswered or not _got_each_answer(evidence):
        return None
    now, usual = _printed(trial), _printed(baseline)
    for said in (text for call in baseline.calls for text in call.said):
        wanted = "".join(said.split())
        # It may print something of its own between two deltas.
        letters = iter(now)
        if wanted in usual and not all(letter in letters for letter in wanted):
            return _wrong(trial, f"exited with 0, and did not print {brief(said)}")
    return None


def _printed(trial: Trial) -> str:
    leaves = trial.observation.leaves if trial.observation else {}
    return "".join("".join(map(str, leaves.values())).split())


def _lost_text(trial: Trial, seen: Observation, usual: Observation) -> bool:
    now, before = squeezed(strings(seen)), squeezed(strings(usual))
    for call in trial.altered:
        assert call.alteration
        in_other_parts = not call.alteration.fault and squeezed(call.alteration.said) <= now
        lost = [text for text in call.said if squeezed([text]) & (before - now) and not _is_there_parsed(text, now)]
        if lost and not in_other_parts:
            return True
    return False


def _is_there_parsed(text: str, seen: set[str]) -> bool:
    """An observation holds JSON by its parts, unless it came in pieces."""
    value = try_loads(text)
    return isinstance(value, dict | list) and squeezed(strings_in(value)) <= seen


def _shows_the_wire(trial: Trial, seen: Observation, usual: Observation) -> bool:
    now, before = strings(seen), strings(usual)
    for call in trial.altered:
        assert call.alteration
        sees_deltas = len(call.deltas & before) > max(2 * len(call.deltas) // 3, 1)
        if sees_deltas or shows_it_growing(usual, call.streamed):
            return True
        if call.event_types & before or shows_any(now ^ before, call.alteration.shows_as):
            return True
    return False
