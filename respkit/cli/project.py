"""The project's own settings, quirks and rules, for commands that run without pytest."""

import configparser
import importlib
import runpy
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from respkit import catalogue
from respkit.checks.rulebook import Rulebook, parse_levels
from respkit.cli.output import BadInput
from respkit.protocol.values import as_dict
from respkit.review.mask import Mask
lazy from respkit.modes import Settings


def _load(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> None:
    context.meta["respkit.loaded"] = names
    for name in names:
        is_file = name.endswith(".py")
        # It may import the modules beside it, as it does under pytest.
        sys.path.insert(0, str(Path(name).absolute().parent if is_file else Path.cwd()))
        try:
            if is_file:
                runpy.run_path(str(Path(name).absolute()))
            else:
                importlib.import_module(name)
        except Exception as error:
            raise BadInput(f"Cannot load {name}: {type(error).__name__}: {error}") from None


load_option = click.option(
    "--load",
    multiple=True,
    metavar="FILE.py|MODULE",
    callback=_load,
    expose_value=False,
    help="Add the quirks and rules that it declares, such as those of conftest.py.",
)


ignore_option = click.option("--ignore", multiple=True, metavar="PATH", help="A path in requests that may differ.")
hide_option = click.option("--hide", multiple=True, metavar="REGEX", help="Text in requests that may differ.")


def loaded() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta.get("respkit.loaded", ()))


def setting(name: str) -> list[str]:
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


def mask(ignore: Iterable[str] = (), hide: Iterable[str] = ()) -> Mask:
    return Mask([*ignore, *setting("respkit_ignore")], [*hide, *setting("respkit_hide")])


def rulebook(more: Iterable[str] = ()) -> Rulebook:
    try:
        return catalogue.in_force().rulebook(parse_levels([*setting("respkit_rules"), *more]))
    except ValueError as error:
        raise BadInput(f"{error} A rule of the project's own needs --load, as in `--load conftest.py`.") from None


def server_settings(ignore: Iterable[str], hide: Iterable[str], delivery: str = "events") -> Settings:

    hint = "run `respkit serve CASSETTE --upstream URL`"
    # One recording answers a request that streams, waits or polls.
    lenient = mask(["stream", "background", *ignore], hide)
    return Settings(rulebook(), lenient, delivery=delivery, hints=lambda _: hint)
