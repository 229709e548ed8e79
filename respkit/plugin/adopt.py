"""Which tests keep their own recorder, what became of each, and what is left to edit after a migration."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from respkit.modes import Adopted
from respkit.modes.migrating import migrate
from respkit.plugin import internals
from respkit.plugin.attempt import note_saved
from respkit.plugin.marks import Marks, is_generated
from respkit.plugin.options import is_adopting, is_live, is_marked, is_recording, uses_our_fixtures
from respkit.portable import relative_path
from respkit.report import Adoption, Edit, TestResult

_OPENS_CASSETTE = re.compile(r"(?<!respkit\.)\buse_cassette\b|\bVCR(?:TestCase|Mixin)\b")
_READS_CASSETTE = re.compile(r"(?<![\w.])(?:vcr|vcr_cassette)\b(?!\.use_cassette|\.VCR)|\bcass(?:ette)?\.\w")
_ADD_MARKER = "add `@pytest.mark.respkit`"
_MARK_USERS = "add `@pytest.mark.respkit` to each test that uses this fixture"
_USE_SESSION = "it reads the old cassette. Use `respkit_session.requests` before you delete that"


@cache
def keeps_its_recorder(item: pytest.Item) -> bool:
    """With our marker as well as the other's, it does until it has files of ours."""
    adopting = is_adopting(item.config)
    if not (adopting or has_vcr_marker(item)) or is_live(item):
        return False
    if not is_marked(item):
        return adopting
    if not (has_vcr_marker(item) or any(map(_opens_cassette, _functions(item)))):
        return False
    if not adopting and (uses_our_fixtures(item) or is_recording(item.config)):
        return False
    with suppress(ValueError):
        files = Marks.of(item).files(item)
        return not any(map(os.path.lexists, (files.cassette, files.snapshot)))
    return True


def has_vcr_marker(item: pytest.Item) -> bool:
    return item.get_closest_marker("vcr") is not None


def may_open_cassette(item: pytest.Item) -> bool:
    """Going by its source, since to find out the fuzzer would have to run every test of the suite twice."""
    if has_vcr_marker(item) or any(map(_opens_cassette, _functions(item))):
        return True
    return _module_opens_cassette(getattr(item, "module", None), item.config.rootpath)


def _functions(item: pytest.Item) -> list[Callable[..., Any]]:
    return [item.function, *internals.fixture_functions(item)] if isinstance(item, pytest.Function) else []


def _source(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except OSError, TypeError:
        return ""


@cache
def _opens_cassette(code: Any) -> bool:
    # These plugins' own fixtures do nothing without the marker.
    is_plugins = getattr(code, "__module__", "").startswith(("pytest_recording", "pytest_vcr", "cassetter"))
    return not is_plugins and bool(_OPENS_CASSETTE.search(_source(code)))


@cache
def _module_opens_cassette(module: Any, root: Path) -> bool:
    """The module itself, or a helper of the project's that it has imported."""
    values = getattr(module, "__dict__", {}).values()
    imported = {value if inspect.ismodule(value) else _home_of(value) for value in values}
    helpers = [each for each in imported if str(getattr(each, "__file__", "")).startswith(str(root))]
    return any(map(_opens_cassette, [module, *helpers]))


def _home_of(value: object) -> object:
    return sys.modules.get(value.__module__) if inspect.isfunction(value) or inspect.isclass(value) else None


def why_not_adopted(run: Adopted) -> str:
    if run.checked:
        return ""
    if run.unreadable:
        return f"its cassette cannot be read: {run.unreadable}"
    if not run.has_cassette and not run.played:
        return "no cassette of vcrpy's or cassetter's was opened for it"
    if run.may_record and not run.played:
        return "it has no recording yet, or is being recorded"
    return "its cassette played it no call to the Responses API"


def note_test(item: pytest.Item, run: Adopted, result: TestResult, *, ran: bool, passed: bool) -> None:
    result.is_test = bool(run.checked)
    if not (run.has_cassette or run.played or has_vcr_marker(item)):
        return
    reason = why_not_adopted(run) if ran or run.checked else "it was skipped, or its set-up failed"
    result.adoption = Adoption(reason)
    if item.config.option.respkit_migrate and not reason:
        blocked = "it is a Hypothesis test" if is_generated(item) else ""
        if _migrated(run, result, blocked if passed else "it fails as it is"):
            result.adoption.edits += _edits(item)


def note_fixture(item: pytest.Item, function: Any, run: Adopted, result: TestResult, *, passed: bool) -> None:
    result.adoption = Adoption()
    if item.config.option.respkit_migrate and _migrated(run, result, "" if passed else "it fails as it is"):
        result.adoption.edits.append(Edit(_MARK_USERS, _location(item, function)))


def _migrated(run: Adopted, result: TestResult, blocked: str) -> bool:
    assert result.adoption
    if run.unreadable:
        blocked = f"its cassette cannot be read: {run.unreadable}"
    elif run.may_record:
        blocked = blocked or "its cassette is open for recording"
    result.adoption.not_migrated = blocked
    if not blocked and not os.path.lexists(run.files.cassette):
        note_saved(result, migrate(run))
    result.adoption.is_migrated = not blocked
    return not blocked


def _edits(item: pytest.Item) -> Iterator[Edit]:
    function = getattr(item, "function", None)
    if not is_marked(item):
        yield Edit(_ADD_MARKER, _location(item, function))
    if _READS_CASSETTE.search(_source(function).partition("def ")[2]):
        yield Edit(_USE_SESSION, _location(item, function))


def _location(item: pytest.Item, function: Any) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return item.nodeid
    file = relative_path(Path(code.co_filename), item.config.invocation_params.dir)
    return f"{file}:{code.co_firstlineno} {code.co_name}"
