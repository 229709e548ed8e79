"""The engine over real HTTP, and the probe for other servers."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

from respkit.modes import Mode
from respkit.protocol.models import OPENAI_URL


def require_extra() -> None:
    try:
        importlib.import_module("respkit.server.app")
    except ModuleNotFoundError as error:
        raise ImportError(f"This needs respkit's `server` extra, since {error.name} is not installed.") from None


@contextmanager
def serving(mode: Mode) -> Iterator[str]:
    """Gives the base URL of a server for a test's own session."""
    require_extra()
    from respkit.server.app import Front
    from respkit.server.desk import Desk

    with Front(Desk(mode, os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)).serving() as url:
        mode.session.scope.let_through(url)
        yield url
