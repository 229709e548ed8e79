"""What a test's markers, the ini file and the command line come to."""

import os
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from respkit.cassette.files import portable_name, snapshot_path
from respkit.checks.rulebook import parse_levels
from respkit.protocol.values import listed, unknown_name
from respkit.review.mask import Mask
from respkit.session.budget import Budget
from respkit.session.settings import Settings

_FROM_INI = ("ignore", "hide", "record_hosts", "ignore_hosts", "known")
_LISTS = (*_FROM_INI, "must_pass", "watch")
_SINGLE = ("cassette", "delivery", "returns_errors", "fuzz")


@cache
def module_folder(config: pytest.Config, module: Path) -> Path:
    if shared := config.getini("respkit_cassette_dir"):
        inside = module.is_relative_to(config.rootpath)
        relative = module.relative_to(config.rootpath) if inside else Path(portable_name(str(module)))
        return config.rootpath / str(shared) / relative.with_suffix("")
    return module.parent / "cassettes" / module.stem


@cache
def own_cassette(item: pytest.Item) -> Path:
    classes = [node for node in item.listchain() if isinstance(node, pytest.Class)]
    # Some file systems ignore case, so a name that could have a twin in another case gets a hash.
    twins = any(
        name != node.name and name.lower() == node.name.lower()
        for node in classes
        for name in dir(getattr(node.parent, "obj", None))
    )
    name = ".".join([*(node.name for node in classes), item.name])
    return (
        module_folder(item.config, item.path)
        / f"{portable_name(name, mark=twins or item.name != item.name.lower())}.json"
    )


def command(item: pytest.Item, *flags: str) -> str:
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    return shlex.join(["pytest", f"{file}::{item.nodeid.partition('::')[2]}", *flags])


class Marks:
    """Lists add up, from the ini file to the nearest marker. For other settings the nearest wins."""

    def __init__(self, item: pytest.Item) -> None:
        self.item = item
        ini = item.config.getini
        self.values: dict[str, Any] = {
            name: list(ini(f"respkit_{name}")) if name in _FROM_INI else [] for name in _LISTS
        }
        self.values |= {"delivery": ini("respkit_delivery"), "rules": parse_levels(ini("respkit_rules"))}
        for marker in reversed(list(item.iter_markers("respkit"))):
            for name, value in (dict(zip(["cassette"], marker.args, strict=False)) | dict(marker.kwargs)).items():
                if name in _LISTS:
                    self.values[name] += listed(value)
                elif name == "rules":
                    self.values[name] |= value if isinstance(value, dict) else parse_levels(listed(value))
                elif name in _SINGLE:
                    self.values[name] = value
                else:
                    raise unknown_name("setting", name, (*_LISTS, *_SINGLE, "rules"))
        own = own_cassette(item)
        named = self.values.get("cassette")
        self.cassette = Path(os.path.normpath(own.parent / named)) if named else own
        self.cassette = self.cassette if self.cassette.suffix else self.cassette.with_suffix(".json")
        self.generated = hasattr(getattr(item, "obj", None), "hypothesis")
        # Each example of a Hypothesis test may send something else.
        self.snapshot = None if self.generated else snapshot_path(own)

    def settings(self, *, live: bool = False, budget: Budget | None = None) -> Settings:
        option, values = self.item.config.option, self.values
        missing = getattr(option, "update_new_snapshots_only", False) and self.snapshot and not self.snapshot.exists()
        return Settings(
            option.respkit_record or "none",
            Mask(values["ignore"], values["hide"]),
            values["rules"],
            values["record_hosts"],
            values["ignore_hosts"],
            values["delivery"],
            live=live,
            update=bool(self.snapshot and (getattr(option, "update_snapshots", False) or missing)),
            budget=budget,
            hint=self._hint,
        )

    def _hint(self, action: str) -> str:
        flag = "--snapshot-update" if action == "approve" else f"--respkit-record={action}"
        return f"run `{command(self.item, flag)}`"
