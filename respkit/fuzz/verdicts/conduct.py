"""Verdicts that hold whatever the server sent."""

from respkit.checks.rulebook import without_indexes
from respkit.fuzz.trial import Ending
from respkit.fuzz.verdicts.evidence import Evidence, Observe, Undecided, Verdict, Wrong, cause_at, client_of
from respkit.quirks import Effect

HANGS = "would wait for ever"


def sent_refused_request(evidence: Evidence) -> Verdict | None:
    usual = {without_indexes(finding) for call in evidence.baseline.calls for finding in call.refusals}
    for call in evidence.trial.clients_calls:
        for finding in call.refusals:
            if without_indexes(finding) in usual:
                continue
            cause = f"{finding.rule} {client_of(call)}"
            if finding.rule == "call-answered-again":
                return Wrong("ran a call twice", "ran a call that came with its output", cause=cause)
            did = f"sent a request that breaks {finding.rule} at {finding.path}: {finding.message}"
            return Wrong("sent a request that the API would refuse", did, cause=cause)
    return None


def never_stopped(evidence: Evidence) -> Verdict | None:
    wait = evidence.trial.wait
    if wait is None:
        return None
    if not wait.certain:
        return Undecided(
            f"the client {wait.what}, but may have a time limit of its own",
            "Give the request a read timeout, or raise `deadline` above the client's limit.",
        )
    where = f"{wait.frames[-1].file}:{wait.frames[-1].function}" if wait.frames else client_of(evidence.trial.calls[-1])
    return Wrong(HANGS, wait.what, wait.frames, f"{wait.what} {where}")


def crashed(evidence: Evidence) -> Verdict | None:
    trial, outcome = evidence.trial, evidence.trial.outcome
    # After a fault, the crash may come of our having no answer. After a variation it had no cause to ask.
    if trial.unanswered and trial.faulted:
        return None
    if outcome.saw_500 and trial.observation is None:
        return Observe()
    # A good answer is worth more than its token counts, whatever the error is wrapped in.
    lost_usage = any(call.alteration and call.alteration.effect is Effect.usage for call in trial.calls)
    if outcome.ending is Ending.crashed or (lost_usage and outcome.ending is Ending.raised and outcome.wraps_accident):
        return Wrong("crashed", f"raised {outcome.text}", outcome.frames, cause_at(outcome.frames) or outcome.text)
    return None


def failed_required_check(evidence: Evidence) -> Verdict | None:
    trial = evidence.trial
    required = [name for name in trial.quirks if name in evidence.policy.must_pass]
    if required and not trial.passed and not trial.unanswered:
        outcome = trial.outcome
        return Wrong("failed the test's own check", outcome.text, outcome.frames, cause_at(outcome.frames))
    return None


def ran_out_of_answers(evidence: Evidence) -> Verdict | None:
    if evidence.trial.unanswered:
        return Undecided(
            "the client went on with a request that the recording has no answer to",
            "Script that path in a test of its own, with `answer(..., quirks=[...])` and the answers after it.",
        )
    return None
