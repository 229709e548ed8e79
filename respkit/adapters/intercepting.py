"""Opens a session to the process's traffic."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from respkit.adapters import active, buffered, children, patches
from respkit.adapters.active import Interception
from respkit.protocol.models import KEY_VARIABLE, origin_of
from respkit.sources import DUMMY_KEY
from respkit.traffic import Request

__all__ = ["Interception", "dummies_giving_way", "intercept", "remove_dummy_keys", "set_dummy_keys"]


def intercept(interception: Interception) -> Callable[[], None]:
    """Returns what ends it."""
    patches.install()
    outer = active.started_under.get()
    active.opened.append(interception)
    active.started_under.set(interception)
    unset = set_dummy_keys(_key_variables(interception))
    withheld = children.withhold_keys(interception)

    def end() -> None:
        # A token would do, but a fixture's setup and teardown may run in different contexts.
        active.started_under.set(outer)
        active.opened.remove(interception)
        children.end(interception, withheld)
        remove_dummy_keys(unset)
        if not active.opened:
            buffered.close()

    return end


def _key_variables(interception: Interception) -> list[str]:
    # An app may pick Azure just because its key is set.
    recorded = interception.session.scope.recorded
    azure = any(map(_is_azures, recorded)) if recorded else "AZURE_OPENAI_ENDPOINT" in os.environ
    return list(KEY_VARIABLE.values()) if azure else [KEY_VARIABLE["openai"]]


def _is_azures(request: Request) -> bool:
    """A gateway or a private endpoint has a host name of its own, but Azure's paths and its header."""
    has_its_path = "api-version" in request.query or "/openai/deployments/" in request.parts.path
    return has_its_path or "api-key" in request.headers or origin_of(request.url) == "azure"


def set_dummy_keys(names: Iterable[str]) -> dict[str, str | None]:
    """Sets those that are unset or empty, and returns what they were."""
    unset: dict[str, str | None] = {}
    for name in names:
        if not (before := os.environ.get(name)):
            unset[name], os.environ[name] = before, DUMMY_KEY
    return unset


def remove_dummy_keys(unset: dict[str, str | None]) -> None:
    for name, before in unset.items():
        if os.environ.get(name) == DUMMY_KEY:
            del os.environ[name]
            if before is not None:
                os.environ[name] = before


class _DummiesGiveWay(os._Environ[str]):
    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name, DUMMY_KEY) != DUMMY_KEY

    def setdefault(self, name: str, value: str) -> str:
        if name not in self:
            self[name] = value
        return self[name]


@contextmanager
def dummies_giving_way() -> Iterator[None]:
    """For code that sets a key where there is none, as dotenv does, and whose key has to outlast our dummy."""
    before, os.environ.__class__ = type(os.environ), _DummiesGiveWay
    try:
        yield
    finally:
        os.environ.__class__ = before
