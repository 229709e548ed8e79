"""What the commands share: printing, bad input and finding files."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from respkit.cassette import files
from respkit.protocol.values import dumps, encodable, printable
lazy from respkit.report import RunResult, writing

SUFFIXES = (".json", ".sse", ".har", *files.YAML)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a program to read.")
report_option = click.option(
    "--report",
    type=click.Path(path_type=Path),
    callback=lambda context, parameter, path: path and _checked_report(path),
    help="Also write a report: .html, .md or .json.",
)
a_file = click.Path(path_type=Path, dir_okay=False)
existing = click.Path(exists=True, path_type=Path)


class BadInput(click.ClickException):
    exit_code = 2

    def format_message(self) -> str:
        return printable(self.message)


def _checked_report(path: Path) -> Path:

    writing.check_path(path)
    return path


def write_report(path: Path, run: RunResult) -> None:

    writing.write(run, path)


def say(text: str, color: str | None = None, *, err: bool = False) -> None:
    click.secho(encodable(printable(text), sys.stdout), fg=color, err=err)


def tell(text: str) -> None:
    say(text, err=True)


def say_json(value: Any) -> None:
    click.echo(printable(msgspec.json.format(dumps(value), indent=2).decode()).encode())


def walk(paths: Iterable[Path], suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[tuple[Path, Path]]:
    """(what was named, file) pairs. A folder gives its files, without hidden ones and set-aside recordings."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            hidden = any(part.startswith(".") or part == "node_modules" for part in file.relative_to(path).parts)
            if file == path or (
                file.suffix in suffixes and file.is_file() and not hidden and not files.is_set_aside(file)
            ):
                yield path, file


def base_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise BadInput(f"{url!r} is no base URL. It looks like https://api.openai.com/v1")
    return url.rstrip("/").removesuffix("/responses")
