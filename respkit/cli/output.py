"""What the commands share: printing, bad input, finding files, and the project's settings."""

import configparser
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from respkit.protocol.values import dumps, printable
from respkit.review.mask import Mask

SUFFIXES = (".json", ".yaml", ".yml", ".sse")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a program to read.")
existing = click.Path(exists=True, path_type=Path)


class BadInput(click.ClickException):
    exit_code = 2

    def format_message(self) -> str:
        return printable(self.message)


def say(text: str, color: str | None = None, *, err: bool = False) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.secho(printable(text).encode(encoding, "backslashreplace").decode(encoding), fg=color, err=err)


def say_json(value: Any) -> None:
    click.echo(printable(msgspec.json.format(dumps(value), indent=2).decode()).encode())


def walk(paths: Iterable[Path], suffixes: tuple[str, ...] = SUFFIXES) -> Iterator[tuple[Path, Path]]:
    """(what was named, file) pairs. A folder gives its files, without hidden ones and set-aside recordings."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            hidden = any(part.startswith(".") or part == "node_modules" for part in file.relative_to(path).parts)
            if file == path or (
                file.suffix in suffixes and file.is_file() and not hidden and ".failed." not in file.name
            ):
                yield path, file


def project_setting(name: str) -> list[str]:
    """One of the plugin's lists, from pytest.ini or pyproject.toml in the current folder."""
    value: Any = []
    if Path("pytest.ini").exists():
        ini = configparser.ConfigParser(interpolation=None)
        ini.read("pytest.ini", encoding="utf-8-sig")
        value = ini.get("pytest", name, fallback="")
    elif Path("pyproject.toml").exists():
        table = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig")).get("tool", {}).get("pytest", {})
        value = table.get("ini_options", table).get(name, [])
    return [line.strip() for line in (value.splitlines() if isinstance(value, str) else value) if line.strip()]


def project_mask(*ignore: str) -> Mask:
    return Mask([*ignore, *project_setting("respkit_ignore")], project_setting("respkit_hide"))
