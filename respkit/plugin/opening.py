"""Chooses the mode for a test or a fixture, and brings the process's traffic to it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import pytest

from respkit import catalogue
from respkit.adapters import Interception, intercept, patches
from respkit.adapters.recorders import looking_on
from respkit.cassette import CassetteError
from respkit.modes import Adopted, Broken, Drift, Files, Live, Mode, Replay, Settings, StandIn, open_mode
from respkit.modes.choosing import load
from respkit.modes.renamed import Orphan
from respkit.plugin.adopt import keeps_its_recorder
from respkit.plugin.marks import Marks
from respkit.plugin.options import base_url, is_live
from respkit.plugin.shared import Shared
from respkit.plugin.unused import find_orphans
from respkit.session import ReplayError
from respkit.traffic import Request

# Another worker may be recording a cassette that this test shares.
_WAIT_FOR_RECORDER = 600


@dataclass
class Opener:
    config: pytest.Config
    shared: Shared
    collected: list[pytest.Item]
    current: Mode | None = None
    """The one that `respkit_session` shows."""

    def goes_live(self, item: pytest.Item) -> bool:
        return is_live(item) or (self.config.option.respkit_drift and not keeps_its_recorder(item))

    def open(
        self,
        item: pytest.Item,
        claims: ExitStack,
        adapt: Callable[[Settings], Settings] = lambda settings: settings,
        files: Files | None = None,
        first_run: Mode | None = None,
    ) -> Mode:
        try:
            marks = Marks.of(item)
            files = files or marks.files(item)
            settings = adapt(marks.settings(item, files, self.shared.budget))
            if isinstance(first_run, Adopted):
                return StandIn(first_run, settings)
            if type(first_run) is Replay and first_run.recorded.exchanges:
                return Replay(files, settings, first_run.recorded)
            if keeps_its_recorder(item):
                return Adopted(files, settings)
            if is_live(item):
                return Live(settings)
            if self.config.option.respkit_drift:
                return Drift(files, settings, load(files.cassette, settings))
            return open_mode(
                files,
                settings,
                claims,
                wait=_WAIT_FOR_RECORDER,
                just_recorded=self.shared.was_recorded,
                orphans=lambda: [] if marks.cassette else self._orphans,
            )
        except (CassetteError, ValueError) as error:
            return broken(error)

    @cached_property
    def _orphans(self) -> list[Orphan]:
        return find_orphans(self.config, self.collected)

    def intercept(self, mode: Mode, stack: ExitStack, on_late: Callable[[Request], None] | None = None) -> None:
        """Until `stack` closes."""
        if isinstance(mode, (Adopted, StandIn)):
            patches.install()
            stack.enter_context(looking_on(mode))
        if not isinstance(mode, Adopted):
            stack.callback(intercept(Interception(mode.session, mode.online, on_late=on_late)))
        if mode.online and (url := base_url(self.config)) and url != os.environ.get("OPENAI_BASE_URL"):
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("OPENAI_BASE_URL", url)
        stack.callback(setattr, self, "current", self.current)
        self.current = mode

    @contextmanager
    def intercepting(self, mode: Mode) -> Iterator[None]:
        with ExitStack() as stack:
            self.intercept(mode, stack)
            yield


def broken(error: CassetteError | ValueError) -> Broken:
    failure = error if isinstance(error, CassetteError) else ReplayError(f"respkit: {error}")
    return Broken(Settings(catalogue.in_force().rulebook({})), failure)
