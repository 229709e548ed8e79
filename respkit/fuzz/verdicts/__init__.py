"""Judges a client's conduct. Each verdict is a pure function of trials."""

from respkit.fuzz.verdicts import conduct, failures, good_answers, tools
from respkit.fuzz.verdicts.evidence import Evidence, Observe, Policy, Undecided, Verdict, Wrong

VERDICTS = (
    tools.ran_cut_call,
    conduct.sent_refused_request,
    tools.ran_call_twice,
    conduct.never_stopped,
    conduct.crashed,
    conduct.failed_required_check,
    good_answers.gave_up,
    good_answers.changed_later_request,
    good_answers.misread,
    good_answers.printed_no_answer,
    failures.passed_off_failure,
    conduct.ran_out_of_answers,
)

__all__ = ["Evidence", "Observe", "Policy", "Undecided", "Verdict", "Wrong", "judge"]


def judge(evidence: Evidence) -> Verdict | None:
    """None if the client was right."""
    if not evidence.trial.altered:
        return None
    undecided = None
    for verdict in VERDICTS:
        found = verdict(evidence)
        if isinstance(found, Wrong | Observe):
            return found
        undecided = undecided or found
    return undecided
