"""What a test's markers, the ini file and the command line come to."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pytest
from msgspec import Struct

from respkit import catalogue
from respkit.cassette.files import snapshot_path
from respkit.checks.rulebook import parse_levels
from respkit.modes import Files, Settings
from respkit.plugin import paths
from respkit.portable import command_line, relative_path
from respkit.protocol.values import listed, unknown_name
from respkit.review.mask import Mask
from respkit.sources import Remedy
from respkit.sources.budget import Budget


class Marks(Struct, frozen=True):
    """Lists add up, from the ini file to the nearest marker. For other settings the nearest wins."""

    rules: dict[str, str]
    delivery: str
    fuzz: bool
    returns_errors: bool
    deadline: float | None
    ignore: Sequence[str]
    hide: Sequence[str]
    record_hosts: Sequence[str]
    ignore_hosts: Sequence[str]
    per_process: Sequence[str]
    known: Sequence[str]
    watch: Sequence[object]
    must_pass: Sequence[str | bool]
    """Names of quirks. True stands for all, and False takes back what comes before it."""
    cassette: str | None = None

    @classmethod
    def of(cls, item: pytest.Item) -> Marks:
        values = dict(_project_marks(item.config))
        for marker in reversed(list(item.iter_markers("respkit"))):
            for name, value in (dict(zip(["cassette"], marker.args, strict=False)) | dict(marker.kwargs)).items():
                if name not in _NAMES:
                    raise unknown_name("setting", name, _NAMES)
                if name == "rules":
                    values[name] = values[name] | (value if isinstance(value, dict) else parse_levels(listed(value)))
                elif isinstance(values.get(name), list):
                    values[name] = [*values[name], *listed(value)]
                else:
                    values[name] = value
        return cls(**values)

    def files(self, item: pytest.Item) -> Files:
        own = paths.own_cassette(item)
        cassette = paths.named_cassette(item, self.cassette) if self.cassette else own
        # Each example of a Hypothesis test may send something else.
        snapshot = None if is_generated(item) else snapshot_path(own)
        return Files(cassette, snapshot, paths.cassette_root(item.config, item.path))

    def settings(self, item: pytest.Item, files: Files, budget: Budget | None) -> Settings:
        option, snapshot = item.config.option, files.own_snapshot
        update = getattr(option, "update_snapshots", False)
        if getattr(option, "update_new_snapshots_only", False) and snapshot and not snapshot.exists():
            update = True
        return Settings(
            catalogue.in_force().rulebook(self.rules),
            Mask(self.ignore, self.hide),
            option.respkit_record or "none",
            self.record_hosts,
            self.ignore_hosts,
            self.per_process,
            self.delivery,
            update=bool(snapshot and update),
            budget=budget,
            hints=partial(_hint, item),
        )


_NAMES = list(Marks.__struct_fields__)


@cache
def _project_marks(config: pytest.Config) -> dict[str, Any]:
    values = {name: config.getini(f"respkit_{name}") for name in _NAMES if name != "cassette"}
    values["rules"] = parse_levels(values["rules"])
    values["deadline"] = float(values["deadline"]) if values["deadline"] else None
    values["must_pass"] = [True if name.lower() == "true" else name for name in values["must_pass"]]
    return values


def is_generated(item: pytest.Item) -> bool:
    return hasattr(getattr(item, "obj", None), "hypothesis")


def command(item: pytest.Item, *flags: str) -> str:
    file = relative_path(item.path, item.config.invocation_params.dir)
    return command_line(["pytest", f"{file}::{item.nodeid.partition('::')[2]}", *flags])


def _hint(item: pytest.Item, remedy: Remedy) -> str:
    flag = "--snapshot-update" if remedy is Remedy.approve else f"--respkit-record={remedy.value}"
    return f"run `{command(item, flag)}`"
