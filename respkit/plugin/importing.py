"""Lets a marked module build its client on import, where there is no key."""

import re
import sys

import pytest
from _pytest.runner import pytest_make_collect_report

from respkit.session.hooks import KEY_VARIABLES, dummy_keys

_OURS = re.compile(rb"mark\.respkit|respkit_session|respkit_server")
_WANTS_KEY = re.compile(r"api.?key|credentials", re.I)


def with_dummy_keys(module: pytest.Module, failed: pytest.CollectReport) -> pytest.CollectReport:
    """Import it again. A dummy that was there from the start would fool `skipif`, dotenv and a choice of provider."""
    source = module.path.read_bytes()
    if not (_OURS.search(source) or (module.config.option.respkit_adopt and b"mark.vcr" in source)):
        return failed
    for names in (KEY_VARIABLES[:1], KEY_VARIABLES):
        if failed.failed and _WANTS_KEY.search(failed.longreprtext):
            # One of pytest's import modes leaves the half-run module behind.
            for name, loaded in list(sys.modules.items()):
                if getattr(loaded, "__dict__", {}).get("__file__") == str(module.path):
                    del sys.modules[name]
            with dummy_keys(names):
                failed = pytest_make_collect_report(module)
    return failed
