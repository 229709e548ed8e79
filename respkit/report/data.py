"""A run as JSON. The page is drawn from the same data."""

from typing import Any

import msgspec

from respkit.fuzz.results import Bug, FuzzResult
from respkit.quirks.plan import quirk_name
from respkit.report import terminal
from respkit.report.results import RunResult, TestResult
from respkit.review.diff import by_places, lines_of

VERSION = 1


def of_run(run: RunResult) -> dict[str, Any]:
    bugs = run.distinct_bugs()
    numbers = {next(iter(hits.values())).key: number for number, hits in enumerate(bugs)}
    return {
        "respkit_report": VERSION,
        "summary": terminal.headlines(run),
        "notes": terminal.remarks(run),
        "changes": [
            {"lines": lines_of(hunks), "tests": list(places)} for places, hunks in by_places(run.changes()).items()
        ],
        "approve": run.approve_command if run.changed else "",
        "findings": [_finding(hits) for hits in bugs],
        "tests": [_test(each, numbers) for each in sorted(run.tests, key=lambda each: each.test) if _is_shown(each)],
    }


def _is_shown(result: TestResult) -> bool:
    return bool(result.requests or result.failure or result.fuzz or result.conversation or result.hunks)


def _finding(hits: dict[str, Bug]) -> dict[str, Any]:
    shown = ("title", "case", "server", "sent_by", "client", "frames", "should", "command", "known", "streams")
    bug = next(iter(hits.values()))
    quirks = list(dict.fromkeys(name for each in hits.values() for name in each.quirks))
    return {name: msgspec.to_builtins(getattr(bug, name)) for name in shown} | {"quirks": quirks, "tests": sorted(hits)}


def _test(result: TestResult, numbers: dict[Any, int]) -> dict[str, Any]:
    return {
        "name": result.test,
        "requests": result.requests,
        "failure": result.failure,
        "stale": result.is_stale,
        "warnings": msgspec.to_builtins(result.warnings),
        "quirks": _outcomes(result.fuzz, numbers) if result.fuzz else {},
        "conversation": msgspec.to_builtins(result.conversation),
    }


def _outcomes(result: FuzzResult, numbers: dict[Any, int]) -> dict[str, int | str]:
    """For each quirk that applies: a finding's number, `ok`, `undecided` or why it was not tried."""
    outcomes: dict[str, int | str] = dict.fromkeys(result.not_played, "not tried")
    outcomes |= dict.fromkeys(map(quirk_name, result.left_out), "tried elsewhere")
    outcomes |= dict.fromkeys(result.tried, "ok")
    cases = (case for question in result.undecided for case in question.cases if "+" not in case)
    outcomes |= {quirk_name(case): "undecided" for case in cases if case}
    return outcomes | {name: numbers[bug.key] for bug in result.bugs for name in bug.quirks}
