"""Results as text for a terminal."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from respkit.checks import Finding
from respkit.fuzz.results import Bug, FuzzResult, OpenQuestion
from respkit.protocol.values import counted, printable
from respkit.report.results import RunResult
from respkit.review.diff import by_places, lines_of, shorten

_MOST_TESTS = 10


def _rows(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"  {label:<11} {text}".replace("\n", " ") for label, text in rows if text]
    return printable("\n".join([heading, *lines]))


def _heading(bug: Bug) -> str:
    return f"The client {bug.title}  [{bug.case}]"


def bug_entry(bug: Bug) -> str:
    rows = [
        *(("server", line) for line in bug.server),
        ("sent by", bug.sent_by),
        ("client", bug.client),
        *(("at", frame) for frame in bug.frames),
        ("should", bug.should),
        ("saved as", bug.saved),
        ("run it", bug.command),
    ]
    return _rows(_heading(bug), rows)


def fuzz_failure(result: FuzzResult) -> str:
    """Short, since each bug has been printed in full when it was first found."""
    lines = [f"Fuzzing found {counted(len(result.new_bugs), 'bug')} in {counted(result.examples, 'example')}."]
    for bug in result.new_bugs:
        lines.append(printable(f"It {bug.title}: {bug.client}  [{bug.case}]".replace("\n", " ")))
        lines.append(printable(f"  {bug.command}"))
    return "\n".join(lines)


def open_questions(questions: Iterable[tuple[str, OpenQuestion]]) -> Iterator[str]:
    """Each comes with its test."""
    by_reason: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for test, question in questions:
        by_reason[question.reason, question.remedy] += [(test, case) for case in question.cases]
    for (reason, remedy), cases in by_reason.items():
        test, case = cases[0]
        yield printable(f"  undecided, {counted(len(cases), 'example')}: {reason}. {remedy}")
        yield printable(f"    such as {case} in {test}")


def program_summary(name: str, result: FuzzResult) -> Iterator[str]:
    yield from open_questions((name, question) for question in result.undecided)
    known = len(result.bugs) - len(result.new_bugs)
    undecided = sum(len(question.cases) for question in result.undecided)
    yield f"Examples: {result.examples}. Bugs: {len(result.new_bugs)}. Known: {known}. Undecided: {undecided}."
    if result.out_of_time:
        yield "The time ran out."


def summary(run: RunResult) -> list[str]:
    sections = (_checked, _adoption, _migration, _changes, _stale, _files, _warnings, _fuzzed, _bugs, _undecided)
    return [*_lines(run, *sections, _drift, _spending, _notes), *run.reports]


def headlines(run: RunResult) -> list[str]:
    return _lines(run, _checked, _adoption, _stale, _fuzzed, _spending)


def remarks(run: RunResult) -> list[str]:
    """All that is neither a headline, nor a change or a finding."""
    return _lines(run, _migration, _files, _warnings, _undecided, _drift, _notes)


def _lines(run: RunResult, *sections: Callable[[RunResult], Iterator[str]]) -> list[str]:
    return [line for section in sections for line in section(run)]


def _checked(run: RunResult) -> Iterator[str]:
    tests = [each for each in run.tests if each.is_test]
    requests = sum(each.requests for each in run.tests)
    line = f"respkit checked {counted(requests, 'request')} in {counted(len(tests), 'test')}"
    if silent := sum(not each.requests and not each.failure for each in tests):
        line += f", of which {silent:,} sent none"
    if tests or requests or run.adopting:
        yield line


def _adoption(run: RunResult) -> Iterator[str]:
    adoptions = [(each, each.adoption) for each in run.tests if each.adoption]
    if adoptions or run.adopting:
        adopted = [each for each, adoption in adoptions if not adoption.not_adopted]
        tests, requests = sum(each.is_test for each in adopted), sum(each.requests for each in adopted)
        yield f"Adopted {counted(tests, 'test')} of another recorder's, with {counted(requests, 'request')}"
        yield from _reasons("not adopted", ((each.test, adoption.not_adopted) for each, adoption in adoptions))


def _migration(run: RunResult) -> Iterator[str]:
    if not run.migrating:
        return
    adoptions = [(each, each.adoption) for each in run.tests if each.adoption]
    yield f"Migrated {counted(sum(each.is_test and adoption.is_migrated for each, adoption in adoptions), 'test')}"
    yield from _reasons("not migrated", ((each.test, adoption.not_migrated) for each, adoption in adoptions))
    places: dict[str, set[str]] = defaultdict(set)
    for _, adoption in adoptions:
        for edit in adoption.edits:
            places[edit.what].add(edit.where)
    for what, where in places.items():
        yield f"Left to edit, {counted(len(where), 'place')}: {what}"
        yield from (printable(f"  {each}") for each in sorted(where, key=_numbers_in_order))


def _numbers_in_order(text: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), text)


def _reasons(heading: str, reasons: Iterable[tuple[str, str]]) -> Iterator[str]:
    tests = defaultdict(list)
    for test, reason in reasons:
        if reason:
            tests[reason].append(test)
    yield from (printable(f"  {heading}: {reason} ({_first_of(names)})") for reason, names in tests.items())


def _changes(run: RunResult) -> Iterator[str]:
    if len(run.changed) < 2:
        return
    for tests, hunks in by_places(run.changes()).items():
        yield f"This changed in {counted(len(tests), 'test')}:"
        yield from shorten(lines_of(hunks))
        yield from _listed(list(tests))
    yield from dict.fromkeys(each.volatile for each in run.changed if each.volatile)
    yield f"To approve it, run `{run.approve_command}`. To get new answers too, use --respkit-record=new."


def _stale(run: RunResult) -> Iterator[str]:
    if stale := [each.test for each in run.tests if each.is_stale]:
        yield printable(
            f"{counted(len(stale), 'stale recording')}: the approved requests differ from the recorded ones "
            f"({_first_of(stale)}). --respkit-record=new refreshes just those."
        )


def _listed(tests: list[str]) -> Iterator[str]:
    yield from (printable(f"    {test}") for test in tests[:_MOST_TESTS])
    if len(tests) > _MOST_TESTS:
        yield f"    and {len(tests) - _MOST_TESTS:,} more"


def _files(run: RunResult) -> Iterator[str]:
    if count := sum(each.was_moved for each in run.tests):
        yield f"{counted(count, 'cassette')} moved"
    if count := sum(each.cassettes_written for each in run.tests):
        yield f"{counted(count, 'cassette')} written"
    if count := sum(each.snapshots_written for each in run.tests):
        yield f"{counted(count, 'snapshot')} written"
    if run.unused is None:
        if run.pruning:
            yield "Nothing was pruned: that needs a full run in which no test fails."
        return
    action = "deleted" if run.pruning else "--respkit-prune deletes them"
    for paths, what in (
        (run.unused.gone, f"whose test is gone ({action})"),
        (run.unused.suspects, "that no test used here, but one may elsewhere (left alone)"),
    ):
        if paths:
            yield f"{counted(len(paths), 'file')} {what}:"
            yield from (f"  {path.removeprefix(os.getcwd() + os.sep)}" for path in sorted(paths))


def _warnings(run: RunResult) -> Iterator[str]:
    first: dict[str, Finding] = {}
    tests = defaultdict(list)
    for each in run.tests:
        for finding in each.warnings:
            first.setdefault(finding.rule, finding)
            tests[finding.rule].append(each.test)
    for rule, finding in first.items():
        yield f"{finding}\n  In {_first_of(tests[rule])}"


def _fuzzed(run: RunResult) -> Iterator[str]:
    results = list(run.fuzz_results().values())
    if results:
        examples, bugs = sum(each.examples for each in results), len(run.distinct_bugs())
        line = f"Fuzzed {counted(len(results), 'test')} with {counted(examples, 'example')}"
        line += f": {counted(bugs, 'distinct bug')}"
        undecided = sum(len(question.cases) for each in results for question in each.undecided)
        yield f"{line}, {undecided:,} undecided" if undecided else line
        line = f"  That took {counted(sum(each.runs + 1 for each in results), 'run')}."
        if left_out := sum(len(each.left_out) for each in results):
            line += f" {counted(left_out, 'example')} left out, as tried in another test on the same code."
            line += " --respkit-exhaustive tries everything."
        yield line
    elif run.fuzzing and (run.tests or run.adopting):
        yield "Nothing was fuzzed."
    elif run.fuzzing:
        yield "Nothing was fuzzed. That needs the respkit marker, or --respkit-adopt for tests that use vcrpy."


def _bugs(run: RunResult) -> Iterator[str]:
    for by_test in run.distinct_bugs():
        yield from _distinct_bug(by_test)


def _undecided(run: RunResult) -> Iterator[str]:
    results = run.fuzz_results()
    yield from open_questions((test, question) for test, result in results.items() for question in result.undecided)
    if not_played := sorted({name for result in results.values() for name in result.not_played}):
        yield f"  not tried where the connection could not carry them: {', '.join(not_played)}"


def _distinct_bug(by_test: dict[str, Bug]) -> Iterator[str]:
    bug = next(iter(by_test.values()))
    quirks = dict.fromkeys(name for each in by_test.values() for name in each.quirks)
    where = f", at {bug.frames[-1].partition(': ')[0]}" if bug.frames else ""
    known = "known: " if bug.known else ""
    yield printable(f"  {known}{bug.title} under {', '.join(quirks)}{where} ({counted(len(by_test), 'test')})")
    yield from _listed(list(by_test))


def _drift(run: RunResult) -> Iterator[str]:
    compared = [each for each in run.tests if each.drift is not None]
    tests = defaultdict(list)
    for each in compared:
        for line in each.drift or ():
            tests[line].append(each.test)
    if compared:
        legend = " (+ only live, - only recorded)" if tests else ""
        yield f"Drift in {counted(len(compared), 'test')}: {counted(len(tests), 'difference')}{legend}"
    yield from (f"  {line}  ({_first_of(names)})" for line, names in sorted(tests.items()))


def _spending(run: RunResult) -> Iterator[str]:
    if spending := run.spending:
        limit = f" of a budget of {spending.limit:,}" if spending.limit else ""
        yield f"{counted(spending.calls, 'real call')}, {spending.tokens:,} tokens{limit}, cost {spending.cost}"


def _notes(run: RunResult) -> Iterator[str]:
    tests = defaultdict(list)
    for each in run.tests:
        for note in dict.fromkeys(each.notes):
            tests[note].append(each.test)
    yield from (printable(f"{_first_of(names)}: {note}") for note, names in tests.items())


def _first_of(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"{tests[0]} and {len(tests) - 1:,} more"
