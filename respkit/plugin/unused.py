"""Finds cassettes that no test uses. A file may be deleted only if its test is gone from the source."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pytest

from respkit.cassette import Cassette, CassetteError, files
from respkit.cassette.store import is_native
from respkit.modes.renamed import Orphan
from respkit.plugin import paths
from respkit.report import Unused
from respkit.review.snapshot import Snapshot

_NARROWING = ("keyword", "markexpr", "lf", "deselect", "ignore", "ignore_glob", "stepwise", "collectonly", "setuponly")
_MAKES_NAMES = re.compile(r"\b(?:globals|locals|vars|exec)\(|(?<!\.)\bsetattr\(")
_NAMES_FILES = re.compile(r"\buse_cassette\(|\bCassette\.load\(")


def is_full_run(config: pytest.Config) -> bool:
    if any(getattr(config.option, name, None) for name in _NARROWING):
        return False
    base = config.invocation_params.dir
    given = {(base / arg).resolve() for arg in config.option.file_or_dir or ["."]}
    wanted = {(config.rootpath / path).resolve() for path in config.getini("testpaths") or ["tests"]}
    return config.rootpath.resolve() in given or given >= wanted


def find_unused(config: pytest.Config, items: list[pytest.Item]) -> Unused:
    """Cassettes in our format and snapshots, that none of the items uses."""
    modules = {paths.module_folder(config, item.path): item.path for item in items}
    used = {str(path).rpartition(".")[0] for item in items for path in _cassettes_of(item)}
    read = cache(lambda file: file.read_text(errors="replace") if file.exists() else "")
    beside = cache(lambda folder: "\n".join(map(read, sorted(folder.glob("*.py")))))
    gone, suspects = set(), set()
    for root in {paths.cassette_root(config, module) for module in modules.values()}:
        for path in _our_files(root, used):
            module = modules.get(path.parent) or _uncollected_module(config, root, path.parent)
            if module is None or (path.name.startswith(paths.FIXTURE_PREFIX) and module.exists()):
                continue
            everywhere = "\n".join(beside(folder) for folder in {each.parent for each in modules.values()})
            # A test may name a file itself, and may have been skipped.
            if re.search(rf"""(?<!\w){re.escape(path.stem)}(\.json|["'])""", everywhere):
                continue
            if _NAMES_FILES.search(everywhere) and not files.snapshot_path(path).exists():
                # It has no snapshot, as the marker would have given it, so its name may be made at run time.
                if config.option.respkit_prune:
                    suspects.add(str(path))
            elif not module.exists() or _is_gone(config, path.stem, read(module), beside(module.parent)):
                gone.add(str(path))
            elif path.parent in modules:
                suspects.add(str(path))
    return Unused(frozenset(gone), frozenset(suspects))


def find_orphans(config: pytest.Config, items: list[pytest.Item]) -> list[Orphan]:
    unused = find_unused(config, items)
    # A run of one test says nothing of the other cases of its function.
    is_narrowed = any("::" in arg for arg in config.option.file_or_dir or ())
    orphans = []
    for name in sorted(unused.gone | (frozenset() if is_narrowed else unused.suspects)):
        if (path := Path(name)).suffix == ".json":
            with suppress(CassetteError):
                beside = files.snapshot_path(path)
                snapshot = Snapshot.read(beside).text if beside.exists() else ""
                orphans.append(Orphan(path, Cassette.load(path), snapshot, name in unused.gone))
    return orphans


def _cassettes_of(item: pytest.Item) -> Iterator[Path]:
    yield paths.own_cassette(item)
    for marker in item.iter_markers("respkit"):
        if name := marker.kwargs.get("cassette") or next(iter(marker.args), None):
            yield paths.named_cassette(item, name)


def _our_files(root: Path, used: set[str]) -> Iterator[Path]:
    for folder, _, names in os.walk(root):
        for name in names:
            stem, _, suffix = os.path.join(folder, name).rpartition(".")
            if stem in used or files.is_set_aside(path := Path(folder, name)):
                continue
            if (suffix == "json" and is_native(path)) or (
                suffix == "snap" and files.read_bytes(path).startswith(b"respkit snapshot")
            ):
                yield path


def _uncollected_module(config: pytest.Config, root: Path, folder: Path) -> Path | None:
    shared = config.getini("respkit_cassette_dir")
    named = config.rootpath / folder.relative_to(root) if shared else root.parent / folder.name
    module = named.with_name(f"{named.name}.py")
    is_test_module = any(fnmatch(module.name, pattern) for pattern in config.getini("python_files"))
    return module if is_test_module and not named.exists() else None


def _is_gone(config: pytest.Config, stem: str, source: str, sources_beside: str) -> bool:
    """A test that only does not run here, under this condition or with this parameter, is still in the source."""
    *classes, function = re.sub(r"-[0-9a-f]{10}$", "", stem).partition("[")[0].split(".")
    patterns = config.getini("python_functions")
    if _MAKES_NAMES.search(source) or not any(function.startswith(p) or fnmatch(function, p) for p in patterns):
        return False
    if "import *" in source:
        source = sources_beside
    if not all(_mentions(source, name) for name in classes):
        return True
    # A method may be inherited.
    return not _mentions(sources_beside if classes else source, function)


def _mentions(source: str, name: str) -> bool:
    # A file's name has `_` for each character that is not portable, and a long one is cut.
    pattern = re.escape(name).replace("_", r"\w") + (r"\b" if len(name) < 60 else "")
    return bool(re.search(rf"\b{pattern}", source))
