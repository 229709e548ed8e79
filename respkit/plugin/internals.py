"""Every private name of pytest's that respkit uses."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pytest
from _pytest import runner


def collect_again(module: pytest.Module) -> pytest.CollectReport:
    return runner.pytest_make_collect_report(module)


def run_unreported(item: pytest.Item) -> None:
    """With fresh function fixtures. Those of wider scope stay up, because the parent stands in for the next test."""
    parent: Any = item.parent
    runner.runtestprotocol(item, log=False, nextitem=parent)
    item._report_sections.clear()
    if vars(item).pop("_instance", None) is not None:
        # A method gets a fresh instance too.
        vars(item)["_obj"] = None


@contextmanager
def subtests_uncounted(config: pytest.Config) -> Iterator[None]:
    """pytest 9 fails a test if any subtest with its id has ever failed."""
    try:
        from _pytest.subtests import failed_subtests_key
    except ImportError:
        yield
        return
    counts: dict[Any, int] = config.stash.get(failed_subtests_key, {})
    before = dict(counts)
    try:
        yield
    finally:
        counts.clear()
        counts.update(before)


def fixtures_behind(item: pytest.Item, fixture: pytest.FixtureDef[Any]) -> set[str]:
    """Its own name, and those of all the fixtures that it needs."""
    definitions = item._fixtureinfo.name2fixturedefs if isinstance(item, pytest.Function) else {}
    names, waiting = {fixture.argname}, list(fixture.argnames)
    while waiting:
        if (name := waiting.pop()) not in names:
            names.add(name)
            waiting += [needed for each in definitions.get(name, ()) for needed in each.argnames]
    return names


def fixture_functions(item: pytest.Function) -> list[Any]:
    return [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]


def leave_for(session: pytest.Session, node: Any) -> None:
    """Tears down the fixtures that `node` does not share. One that fails will do so again in the reported run."""
    with suppress(Exception, pytest.fail.Exception, BaseExceptionGroup):
        session._setupstate.teardown_exact(node)
