"""One edit may fail many tests. The terminal then shows it once, in the summary."""

from pathlib import PurePath
from typing import Any

import pytest

from respkit.portable import command_line
from respkit.report import RunResult

_MOST_ARGUMENTS = 5
_SHORT = "The requests have changed, as the respkit summary shows."


def shorten_failures(config: pytest.Config, run: RunResult) -> None:
    """JUnit and other reporters have had each failure whole by now."""
    terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
    changed = {each.test for each in run.changed}
    if terminal is None or len(changed) < 2:
        return
    for report in terminal.stats.get("failed", []):
        if report.nodeid in changed and report.when == "call":
            report.longrepr, report.sections = _SHORT, []


def command_for(flag: str, run: RunResult, tests: list[str]) -> str:
    """The narrowest command of a readable length that covers these tests."""
    wanted = set(tests)
    results = [each for each in run.tests if each.test in wanted and each.file]
    by_test = [f"{each.file}::{each.test.partition('::')[2]}" for each in results]
    by_file = list(dict.fromkeys(each.file for each in results))
    by_folder = list(dict.fromkeys(str(PurePath(file).parent) for file in by_file))
    arguments = next((each for each in (by_test, by_file, by_folder) if len(each) <= _MOST_ARGUMENTS), [])
    return command_line(["pytest", *arguments, flag])
