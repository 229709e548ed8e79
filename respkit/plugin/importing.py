"""Lets a marked module build its client on import, where there is no key."""

import re
import sys

import pytest

from respkit.adapters.intercepting import remove_dummy_keys, set_dummy_keys
from respkit.plugin import internals
from respkit.protocol.models import KEY_VARIABLE

_OURS = re.compile(rb"mark\.respkit|respkit_session|respkit_server")
_WANTS_KEY = re.compile(r"api.?key|credentials", re.I)


def with_dummy_keys(module: pytest.Module, failed: pytest.CollectReport) -> pytest.CollectReport:
    """Import it again. A dummy that was there from the start would fool `skipif`, dotenv and a choice of provider."""
    if not _OURS.search(module.path.read_bytes()):
        return failed
    for names in ([KEY_VARIABLE["openai"]], KEY_VARIABLE.values()):
        if failed.failed and _WANTS_KEY.search(failed.longreprtext):
            # One of pytest's import modes leaves the half-run module behind.
            for name, loaded in list(sys.modules.items()):
                if getattr(loaded, "__dict__", {}).get("__file__") == str(module.path):
                    del sys.modules[name]
            unset = set_dummy_keys(names)
            try:
                failed = internals.collect_again(module)
            finally:
                remove_dummy_keys(unset)
    return failed
