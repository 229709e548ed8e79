"""Finds cassettes that no test uses. When in doubt, a file counts as used."""

import os
import re
from pathlib import Path

import pytest

from respkit.cassette import files
from respkit.cassette.store import is_native
from respkit.plugin.marks import Marks, module_folder, own_cassette


def is_full_run(config: pytest.Config) -> bool:
    option = config.option
    narrowing = (
        "keyword",
        "markexpr",
        "lf",
        "deselect",
        "ignore",
        "ignore_glob",
        "stepwise",
        "collectonly",
        "setuponly",
    )
    if any(getattr(option, name, None) for name in narrowing):
        return False
    base = config.invocation_params.dir
    given = {(base / arg).resolve() for arg in option.file_or_dir or ["."]}
    wanted = {(config.rootpath / path).resolve() for path in config.getini("testpaths") or ["tests"]}
    return config.rootpath.resolve() in given or given >= wanted


def find_unused(config: pytest.Config, ours: list[pytest.Item], items: list[pytest.Item]) -> list[Path]:
    """Cassettes in our format and snapshots, in the folder of a module that was collected or is gone."""
    modules = {item.path for item in items}
    folders = {module_folder(config, module) for module in modules}
    shared = config.getini("respkit_cassette_dir")
    roots = {config.rootpath / shared} if shared else {folder.parent for folder in folders}
    used = files.opened | {files.stem(own_cassette(item)) for item in items}
    for item in ours:
        if any(marker.args or "cassette" in marker.kwargs for marker in item.iter_markers("respkit")):
            used.add(files.stem(Marks(item).cassette))
    # A test that has no parameters today is skipped, and may have them again.
    waiting = tuple(
        files.stem(own_cassette(item)).partition("[NOTSET]")[0] + "[" for item in ours if "[NOTSET]" in item.name
    )
    candidates = []
    for root in roots:
        names = (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
        for path in (Path(name) for name in sorted(names) if name.rpartition(".")[0] not in used):
            if path.suffix not in (".json", ".snap") or str(path).startswith(waiting) or files.is_set_aside(path):
                continue
            place = config.rootpath / path.parent.relative_to(root) if shared else root.parent / path.parent.name
            named = place.name.startswith("test_") or place.name.endswith("_test")
            gone = named and not place.exists() and not place.with_name(f"{place.name}.py").exists()
            if (path.parent in folders or gone) and _is_ours(path):
                candidates.append(path)
    # A test may name a file itself, as in `use_cassette`, and may have been skipped.
    beside = {file for folder in {module.parent for module in modules} for file in folder.glob("*.py")}
    sources = "".join(file.read_text(errors="replace") for file in beside) if candidates else ""
    return [path for path in candidates if not re.search(rf"""(?<!\w){re.escape(path.stem)}(\.json|["'])""", sources)]


def _is_ours(path: Path) -> bool:
    return is_native(path) if path.suffix == ".json" else path.read_bytes().startswith(b"respkit snapshot")
