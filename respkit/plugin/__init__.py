"""The pytest plugin. This module is loaded in every run, so it imports the rest only when a test needs it.

Those imports cannot be `lazy` ones: pytest reads each name of a plugin, which would load them.
"""

# pytest 8 evaluates the annotations of a fixture.
from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, cast

import pytest

from respkit.plugin.options import (
    MARKERS,
    add_options,
    base_url,
    goes_online,
    is_adopting,
    is_fuzzing,
    is_live,
    is_marked,
)

if TYPE_CHECKING:
    from respkit.modes import Mode, SessionView
    from respkit.plugin.runner import Runner
    from respkit.plugin.summary import Summary


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    asked = any(value for name, value in vars(config.option).items() if name.startswith("respkit_"))
    # An xdist controller collects nothing, but it writes the summary.
    if asked or getattr(config.option, "dist", "no") != "no":
        _start(config)


def _start(config: pytest.Config) -> Summary:
    from respkit.plugin.summary import Summary

    if not config.pluginmanager.has_plugin("respkit-summary"):
        config.pluginmanager.register(Summary(config), "respkit-summary")
    return cast(Summary, config.pluginmanager.get_plugin("respkit-summary"))


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, Any, Any]:
    with pytest.MonkeyPatch.context() as patch:
        if (url := base_url(session.config)) and goes_online(session.config):
            # For a client that is built on import.
            patch.setenv("OPENAI_BASE_URL", url)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    report = yield
    if report.failed and isinstance(collector, pytest.Module):
        from respkit.plugin.importing import with_dummy_keys

        return with_dummy_keys(collector, report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, Any, Any]:
    # Other hooks may deselect tests, and may add our markers.
    collected = list(items)
    result = yield
    ours = [
        item for item in dict.fromkeys(collected + items) if is_adopting(config) or is_marked(item) or is_live(item)
    ]
    if ours or config.option.respkit_prune:
        from respkit.plugin.runner import Runner

        summary = _start(config)
        summary.all_items = collected if len(items) == len(collected) else None
        runner = Runner(config, summary, ours, collected)
        config.pluginmanager.register(runner, "respkit-runner")
        if is_fuzzing(config):
            _start_fuzzing(config, runner)
    return result


def _start_fuzzing(config: pytest.Config, runner: Runner) -> None:
    from respkit.plugin.fuzzing import Fuzzer, read_options

    # Only now, since any conftest.py may add quirks. In an xdist worker, each test says it instead.
    if not hasattr(config, "workerinput"):
        try:
            read_options(config)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Fuzzer(config, runner), "respkit-fuzzer")


def _current_mode(config: pytest.Config) -> Mode:
    runner = cast("Runner | None", config.pluginmanager.get_plugin("respkit-runner"))
    if runner is None or runner.opener.current is None:
        raise AttributeError("respkit_session works within a test that has the respkit marker.")
    return runner.opener.current


# Hypothesis objects to a fixture that is made for each test.
@pytest.fixture(scope="session")
def respkit_session(pytestconfig: pytest.Config) -> SessionView:
    """The running test's traffic: `requests`, `turns`, `findings`, `quirks` and `script`."""
    from respkit.modes import SessionView

    return SessionView(lambda: _current_mode(pytestconfig))


@pytest.fixture(scope="session")
def respkit_model(pytestconfig: pytest.Config) -> str:
    """The id of the model for live tests."""
    return str(pytestconfig.option.respkit_model or os.environ.get("RESPKIT_MODEL") or "gpt-6-luna")


@pytest.fixture
def respkit_server(pytestconfig: pytest.Config) -> Iterator[str]:
    """The base URL of a loopback server that plays, or records, the running test's cassette."""
    from respkit.server import serving

    with serving(_current_mode(pytestconfig)) as url:
        yield url
