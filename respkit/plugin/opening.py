"""Chooses the mode for a test or a fixture, and brings the process's traffic to it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from respkit import catalogue
from respkit.adapters import Interception, intercepting
from respkit.cassette import CassetteError
from respkit.modes import Broken, Drift, Files, Live, Mode, Settings, open_mode
from respkit.modes.choosing import load
from respkit.plugin.marks import Marks
from respkit.plugin.options import base_url, is_adopted, is_live
from respkit.plugin.shared import Shared
from respkit.session import ReplayError
from respkit.traffic import Request

# Another worker may be recording a cassette that this test shares.
_WAIT_FOR_RECORDER = 600


@dataclass
class Opener:
    config: pytest.Config
    shared: Shared
    current: Mode | None = None
    """The one that `respkit_session` shows."""

    def goes_live(self, item: pytest.Item) -> bool:
        return is_live(item) or (self.config.option.respkit_drift and not is_adopted(item))

    def open(
        self,
        item: pytest.Item,
        claims: ExitStack,
        adapt: Callable[[Settings], Settings] = lambda settings: settings,
        files: Files | None = None,
    ) -> Mode:
        try:
            marks = Marks.of(item)
            files = files or marks.files(item)
            settings = adapt(marks.settings(item, files, self.shared.budget))
            if is_live(item):
                return Live(settings)
            if self.goes_live(item):
                return Drift(files, settings, load(files.cassette, settings))
            return open_mode(files, settings, claims, wait=_WAIT_FOR_RECORDER, just_recorded=self.shared.was_recorded)
        except (CassetteError, ValueError) as error:
            return broken(error)

    @contextmanager
    def intercepting(self, mode: Mode, on_late: Callable[[Request], None] | None = None) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(intercepting(Interception(mode.session, mode.online, on_late=on_late)))
            if mode.online and (url := base_url(self.config)) and url != os.environ.get("OPENAI_BASE_URL"):
                stack.enter_context(pytest.MonkeyPatch.context()).setenv("OPENAI_BASE_URL", url)
            stack.callback(setattr, self, "current", self.current)
            self.current = mode
            yield


def broken(error: CassetteError | ValueError) -> Broken:
    failure = error if isinstance(error, CassetteError) else ReplayError(f"respkit: {error}")
    return Broken(Settings(catalogue.in_force().rulebook({})), failure)
