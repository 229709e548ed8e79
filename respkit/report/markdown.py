"""Results as Markdown, for a pull request. Recorded text stands only in code spans and fences."""

import re
from collections.abc import Iterator, Sequence

from respkit.protocol.values import counted, printable
from respkit.report import terminal
from respkit.report.results import RunResult
from respkit.review.diff import Change, by_places, lines_of

_MOST_PLACES = 20


def code(text: str) -> str:
    text = printable(text).replace("\n", " ")
    ticks = _backticks(text, 1)
    return f"{ticks} {text} {ticks}"


def fenced(lines: Sequence[str], language: str = "text") -> str:
    body = printable("\n".join(lines))
    fence = _backticks(body, 3)
    return f"{fence}{language}\n{body}\n{fence}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])


def _places(names: Sequence[str]) -> str:
    more = [f"- and {len(names) - _MOST_PLACES:,} more"] if len(names) > _MOST_PLACES else []
    return "\n".join([*(f"- {code(name)}" for name in names[:_MOST_PLACES]), *more])


def of_changes(changes: list[Change], noun: str) -> Iterator[str]:
    for places, hunks in by_places(changes).items():
        if len(places) == 1:
            yield from (f"#### {code(places[0])}", fenced(lines_of(hunks), "diff"))
        else:
            yield from (f"#### In {counted(len(places), noun)}", fenced(lines_of(hunks), "diff"), _places(places))


def of_run(run: RunResult) -> str:
    sections = ["## respkit", fenced(terminal.headlines(run))]
    if run.changed:
        sections += ["### Changed requests", *of_changes(run.changes(), "test")]
        if run.approve_command:
            sections.append(f"To approve them, run {code(run.approve_command)}.")
    if bugs := run.distinct_bugs():
        sections.append("### Findings")
    for hits in bugs:
        sections += [fenced([terminal.bug_entry(next(iter(hits.values())))]), _places(list(hits))]
    failed = [each for each in run.tests if each.failure and not each.hunks]
    if others := [each for each in failed if not (each.fuzz and each.fuzz.new_bugs)]:
        sections.append("### Other failures")
    for each in others[:_MOST_PLACES]:
        sections += [f"#### {code(each.test)}", fenced([each.failure])]
    if remarks := terminal.remarks(run):
        sections += ["### Notes", fenced(remarks)]
    return "\n\n".join(sections) + "\n"
