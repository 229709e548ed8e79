"""The pytest plugin. This module is loaded in every run, so it imports the rest only when a test needs it."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, cast

import pytest

from respkit.plugin.options import MARKERS, add_options, base_url, is_live, is_marked

if TYPE_CHECKING:
    from respkit.session import Session


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    asked = any(value for name, value in vars(config.option).items() if name.startswith("respkit_"))
    # An xdist controller collects nothing, but it writes the summary.
    if asked or getattr(config.option, "dist", "no") != "no":
        _start(config)


def _start(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("respkit-summary"):
        from respkit.plugin.summary import Summary

        config.pluginmanager.register(Summary(config), "respkit-summary")


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, Any, Any]:
    option = session.config.option
    with pytest.MonkeyPatch.context() as patch:
        if (url := base_url(session.config)) and (option.respkit_live or option.respkit_record in ("once", "all")):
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
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, Any, Any]:
    # Other hooks may deselect tests, and may add our markers.
    collected = list(items)
    result = yield
    ours = [item for item in dict.fromkeys(collected + items) if is_marked(item) or is_live(item)]
    if ours or config.option.respkit_prune:
        from respkit.plugin.running import Runner

        _start(config)
        runner = Runner(session, ours, collected if len(items) == len(collected) else None)
        config.pluginmanager.register(runner, "respkit-runner")
    return result


class _Current:
    """Stands for the running test's session. Hypothesis objects to a fixture that is made for each test."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def __getattr__(self, name: str) -> Any:
        runner = self._config.pluginmanager.get_plugin("respkit-runner")
        if name.startswith("_") or not runner or not runner.session:
            raise AttributeError(f"respkit_session has no {name}: it works within a test that has the respkit marker.")
        return getattr(runner.session, name)


@pytest.fixture(scope="session")
def respkit_session(pytestconfig: pytest.Config) -> "Session":
    """The running test's traffic: `requests`, `turns`, `findings`, `quirks` and `script`."""
    return cast("Session", _Current(pytestconfig))


@pytest.fixture(scope="session")
def respkit_model(pytestconfig: pytest.Config) -> str:
    """The id of the model for live tests."""
    return str(pytestconfig.option.respkit_model or os.environ.get("RESPKIT_MODEL") or "gpt-6-luna")


@pytest.fixture
def respkit_server(pytestconfig: pytest.Config) -> Iterator[str]:
    """The base URL of a loopback server that plays, or records, the running test's cassette."""
    from respkit.server import serving_session

    runner: Any = pytestconfig.pluginmanager.get_plugin("respkit-runner")
    with serving_session(runner.session) as url:
        yield url
