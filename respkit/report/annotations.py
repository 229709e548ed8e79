"""Results as the commands that GitHub Actions shows in a pull request."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from respkit.fuzz.watching.codebase import install_folders
from respkit.portable import relative_path
from respkit.protocol.values import counted, printable
from respkit.report.results import RunResult
from respkit.review.diff import by_places, lines_of, shorten


def annotation(level: str, file: str, line: int, title: str, message: str) -> str:
    def escaped(text: str, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", printable(text))

    # GitHub wants a path from the root of the repository.
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        file = relative_path(Path(file).absolute(), Path(workspace))
    return f"::{level} file={escaped(file, ':,')},line={line},title={escaped(title, ':,')}::{escaped(message)}"


def of_run(run: RunResult) -> Iterator[str]:
    tests = {each.test: each for each in run.tests}
    for hits in run.distinct_bugs():
        name, bug = next(iter(hits.items()))
        is_ours = (
            bool(bug.file) and Path(bug.file).is_relative_to(Path.cwd()) and not bug.file.startswith(install_folders())
        )
        file, line = (
            (relative_path(Path(bug.file), Path.cwd()), bug.line) if is_ours else (tests[name].file, tests[name].line)
        )
        message = "\n".join([*bug.server, f"It {bug.client}", bug.should, bug.command])
        yield annotation("warning" if bug.known else "error", file, line, f"The client {bug.title}", message)
    for names, hunks in by_places(run.changes()).items():
        first, title = tests[names[0]], f"The requests of {counted(len(names), 'test')} have changed"
        message = "\n".join([*shorten(lines_of(hunks)), f"To approve it, run `{run.approve_command}`."])
        yield annotation("error", first.file, first.line, title, message)
