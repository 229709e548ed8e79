"""Keeps the fuzzer's runs out of pytest's reports, and out of other plugins."""

import copy
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from respkit.plugin import internals

# A subtest reports by itself, and not through the runner.
_SILENCED_HOOKS = ("pytest_runtest_logreport", "pytest_exception_interact")


@contextmanager
def unnoticed(item: pytest.Item) -> Iterator[None]:
    config, manager = item.config, item.config.pluginmanager
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in _SILENCED_HOOKS:
            patch.setattr(config.hook, name, manager.subset_hook_caller(name, manager.get_plugins()))
        patch.setattr(item, "user_properties", [])
        stack.enter_context(internals.subtests_uncounted(config))
        stack.enter_context(warnings.catch_warnings(record=True))
        # A suite may make errors of warnings. To the client's users they are still only warnings.
        warnings.simplefilter("ignore")
        # syrupy counts each assertion, and under --snapshot-update it would write what a fault gave.
        if syrupy := getattr(config, "_syrupy", None):
            for name, value in vars(syrupy).items():
                if isinstance(value, list | dict) and "items" not in name:
                    patch.setattr(syrupy, name, _emptied(value))
        # inline-snapshot does the same. Turned off, it only compares.
        if inline := sys.modules.get("inline_snapshot._global_state"):
            stack.enter_context(inline.snapshot_env()).active = False
        yield


def _emptied(value: list[object] | dict[object, object]) -> object:
    fresh = copy.copy(value)
    fresh.clear()
    return fresh
