"""What the commands share: printing, bad input, finding files, and the project's settings."""

import configparser
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from respkit.cassette import files
from respkit.protocol.values import as_dict, dumps, printable
from respkit.review.mask import Mask

SUFFIXES = (".json", ".sse", *files.YAML)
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
                file.suffix in suffixes and file.is_file() and not hidden and not files.is_set_aside(file)
            ):
                yield path, file


def project_setting(name: str) -> list[str]:
    """One of the plugin's lists, from the nearest file that configures pytest."""
    names = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
    sections = (_pytest_section(folder / each) for folder in (Path.cwd(), *Path.cwd().parents) for each in names)
    value = as_dict(next((section for section in sections if section is not None), None)).get(name, [])
    return [line.strip() for line in (value.splitlines() if isinstance(value, str) else value) if line.strip()]


def _pytest_section(path: Path) -> Any:
    if not path.is_file():
        return None
    text = path.read_text("utf-8-sig")
    if path.suffix == ".toml":
        table = tomllib.loads(text)
        section = table.get("tool", table).get("pytest")
        return section and section.get("ini_options", section)
    ini = configparser.ConfigParser(interpolation=None, strict=False)
    ini.read_string(text)
    return next((dict(ini[name]) for name in ("pytest", "tool:pytest") if name in ini), None)


def project_mask(*ignore: str) -> Mask:
    return Mask([*ignore, *project_setting("respkit_ignore")], project_setting("respkit_hide"))
