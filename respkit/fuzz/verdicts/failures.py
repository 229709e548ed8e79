"""The verdict on a client that returned from a failed answer: could its caller tell?"""

from respkit.fuzz.trial import Call, Ending, Observation, Trial
from respkit.fuzz.verdicts.evidence import Evidence, Observe, Undecided, Verdict, Wrong, client_of
from respkit.fuzz.verdicts.observations import Noise, squeezed, strings
from respkit.quirks import Effect

_SETTLE = "Assert on how the app reports success, or pass `returns_errors=True` if it reports failure elsewhere."
_WENT_ON = Undecided(
    "the client left the connection that failed, and went on from the items that were finished",
    "That is right unless more calls were to come. Script that path in a test of its own.",
)


def passed_off_failure(evidence: Evidence) -> Verdict | None:
    trial, call = evidence.trial, evidence.trial.unrecovered
    if call is None or call.alteration is None or call.alteration.effect is not Effect.failure:
        return None
    if trial.outcome.ending not in (Ending.passed, Ending.rejected) or trial.unanswered:
        return None
    if evidence.stops_early(call):
        return None
    if call.connection and trial.calls[-1].connection != call.connection and trial.passed:
        return _WENT_ON
    if evidence.partial_twin is None or evidence.empty_twin is None:
        return Observe()
    verdict = _by_twins(evidence, call, evidence.partial_twin, evidence.empty_twin)
    return None if isinstance(verdict, Undecided) and evidence.policy.returns_errors else verdict


def _seen(trial: Trial) -> Observation:
    return trial.observation or Observation(is_partial=True)


def _by_twins(evidence: Evidence, call: Call, partial: Trial, empty: Trial) -> Verdict | None:
    assert call.alteration
    seen, usual = _seen(evidence.trial), _seen(evidence.baseline)
    noise = Noise(usual, _seen(evidence.repeat))
    twins = [twin for twin in (evidence.baseline, partial, empty) if noise.alike(seen, _seen(twin))]
    twins = [twin for twin in twins if twin.outcome.ending is evidence.trial.outcome.ending]
    if not twins:
        return None
    if seen.is_partial or noise.hides(call.said):
        return Undecided("the client returned after a failure, and not all that it told the test can be seen", _SETTLE)
    sees_no_answer = empty.passed and noise.alike(usual, _seen(empty))
    if sees_no_answer and evidence.policy.returns_errors:
        return None
    if not evidence.trial.passed and not (partial in twins and _hands_out_a_part(call, seen, usual, noise)):
        return Undecided(
            "the client returns the same for a failure as for an empty or cut answer", _SETTLE, depends_on_test=True
        )
    title = "took an unfinished response for a whole one" if call.alteration.is_unfinished else "ignored an error"
    return Wrong(title, "returned just what it returns when the same content ends well", cause=client_of(call))


def _hands_out_a_part(call: Call, seen: Observation, usual: Observation, noise: Noise) -> bool:
    """All is as after a success, but for the text, which is the part that got through."""
    assert call.alteration
    parts = squeezed(call.alteration.said) - squeezed(call.said)
    if not parts & squeezed(strings(seen)):
        return False
    for path in noise.differences(seen, usual):
        if path in seen.leaves and path in usual.leaves and not squeezed([str(seen.leaves[path])]) <= parts:
            return False
    return True
