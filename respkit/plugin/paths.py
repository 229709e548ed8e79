"""Where the files of a test, or of a fixture of wider scope, are kept."""

import inspect
import os
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from respkit.cassette.files import portable_name
from respkit.fuzz.watching.codebase import install_folders
from respkit.plugin import internals

FIXTURE_PREFIX = "fixture."


@cache
def cassette_root(config: pytest.Config, module: Path) -> Path:
    shared = config.getini("respkit_cassette_dir")
    return config.rootpath / str(shared) if shared else module.parent / "cassettes"


@cache
def module_folder(config: pytest.Config, module: Path) -> Path:
    if not config.getini("respkit_cassette_dir"):
        return cassette_root(config, module) / module.stem
    inside = module.is_relative_to(config.rootpath)
    relative = module.relative_to(config.rootpath) if inside else Path(portable_name(str(module)))
    return cassette_root(config, module) / relative.with_suffix("")


@cache
def own_cassette(item: pytest.Item) -> Path:
    classes = [node for node in item.listchain() if isinstance(node, pytest.Class)]
    # Some file systems ignore case, so a name that could have a twin in another case gets a hash.
    has_twin = any(
        name != node.name and name.lower() == node.name.lower()
        for node in classes
        for name in dir(getattr(node.parent, "obj", None))
    )
    name = ".".join([*(node.name for node in classes), item.name])
    file = portable_name(name, force_hash=has_twin or item.name != item.name.lower())
    return module_folder(item.config, item.path) / f"{file}.json"


@cache
def named_cassette(item: pytest.Item, name: str | os.PathLike[str]) -> Path:
    path = Path(os.path.normpath(own_cassette(item).parent / name))
    return path if path.suffix else path.with_suffix(".json")


def fixture_cassette(item: pytest.Item, fixture: pytest.FixtureDef[Any]) -> Path:
    """One for each time that it is set up. It lies with its module's or class's tests, or where it is defined."""
    config, name = item.config, fixture.argname
    if fixture.scope in ("module", "class"):
        module = item.path
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        name = ".".join([*classes, name]) if fixture.scope == "class" else name
    else:
        module = Path(inspect.getfile(inspect.unwrap(fixture.func)))
        if not module.is_relative_to(config.rootpath) or str(module).startswith(install_folders()):
            module = config.rootpath / "plugins.py"
    if callspec := getattr(item, "callspec", None):
        varied = sorted(internals.fixtures_behind(item, fixture) & callspec.params.keys())
        if ids := [_parameter_id(callspec.params[each], callspec.indices[each]) for each in varied]:
            name += f"[{'-'.join(ids)}]"
    file = portable_name(FIXTURE_PREFIX + name, force_hash=name != name.lower())
    return module_folder(config, module) / f"{file}.json"


def _parameter_id(value: object, index: int) -> str:
    return str(value if value is None or isinstance(value, str | int | float) else index)
