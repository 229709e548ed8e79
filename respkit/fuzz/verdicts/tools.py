"""Verdicts on which tools ran."""

from collections import Counter
from itertools import pairwise

from respkit.fuzz.trial import Frame, ToolCall, ToolRun, Trial
from respkit.fuzz.verdicts.evidence import Evidence, Undecided, Verdict, Wrong, cause_at, client_of
from respkit.protocol.grammar import RESULTS, call_key, kind_of
from respkit.protocol.values import brief

_CUT = "ran a tool on cut arguments"
_TWICE = "ran a call twice"
_ONCE = "Run each call once. After a failure, send again only the request that failed."


def _runs(trial: Trial, tool: str) -> list[ToolRun]:
    return [run for run in trial.tool_runs if run.tool == tool]


def _whole_calls(trial: Trial, tool: str) -> list[ToolCall]:
    return [each for call in trial.calls for each in call.tool_calls if each.tool == tool]


def _outputs(trial: Trial, call_id: str) -> list[object]:
    items = (item for call in trial.clients_calls for item in call.history)
    results = (item for item in items if kind_of(item) in RESULTS and call_key(item) == call_id)
    return [{key: item.get(key) for key in ("output", "status") if item.get(key)} for item in results]


def _started_over_in(trial: Trial) -> tuple[Frame, ...]:
    restarts = (call.retried_in for before, call in pairwise(trial.calls) if 0 < call.number < before.number)
    return next(restarts, ())


def _unwatched(tool: str, reason: str) -> Undecided:
    return Undecided(f"{reason}, and the function behind `{tool}` was not found", "Name it with `watch=[...]`.")


def ran_cut_call(evidence: Evidence) -> Verdict | None:
    """The tool did not run on less than the model meant. The wording of its result is never read."""
    trial, baseline = evidence.trial, evidence.baseline
    for call in trial.altered:
        assert call.alteration
        # A tool that takes nothing loses nothing.
        for cut in [each for each in call.alteration.cut_calls if each.values]:
            if usual := _runs(baseline, cut.tool):
                runs = _runs(trial, cut.tool)
                runs_each = max(len(usual) // max(len(_whole_calls(baseline, cut.tool)), 1), 1)
                short = [run for run in runs if not cut.values <= run.values]
                if short and len(runs) > runs_each * len(_whole_calls(trial, cut.tool)):
                    did = f"ran {cut.tool} although its input was cut short"
                    return Wrong(_CUT, did, short[-1].caller, cause_at(short[-1].caller))
            elif call is trial.unrecovered and (outputs := _outputs(trial, cut.call_id)):
                if outputs[0] in _outputs(baseline, cut.call_id):
                    did = f"answered the cut call to {cut.tool} as it answers the whole one: {brief(outputs[0])}"
                    return Wrong(_CUT, did, cause=client_of(call))
                return _unwatched(cut.tool, "the client answered a cut call")
    return None


def ran_call_twice(evidence: Evidence) -> Verdict | None:
    trial, baseline = evidence.trial, evidence.baseline
    for call in trial.clients_calls:
        if "call-id-reused" in call.warnings and not any("call-id-reused" in c.warnings for c in baseline.calls):
            return Wrong(_TWICE, "sent the same call, or its output, twice", cause=client_of(call), should=_ONCE)
    usual = Counter(run.tool for run in baseline.tool_runs) | Counter(run.tool for run in evidence.repeat.tool_runs)
    for tool, count in Counter(run.tool for run in trial.tool_runs).items():
        recorded = {each.call_id for each in _whole_calls(baseline, tool)}
        added = {each.call_id for each in _whole_calls(trial, tool)} - recorded
        if usual[tool] and count > usual[tool] * (1 + len(added)):
            did, restart = f"ran {tool} {count} times in place of {usual[tool]}", _started_over_in(trial)
            return Wrong(_TWICE, did, restart, cause_at(restart or _runs(trial, tool)[-1].caller), _ONCE)
    given = Counter(each for call in trial.calls if not call.alteration for each in call.tool_calls)
    for each, count in given.items():
        if count > _whole_calls(baseline, each.tool).count(each) > 0 and not usual[each.tool]:
            return _unwatched(each.tool, "the client started over after a call")
    return None
