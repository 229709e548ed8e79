"""A fixture of wider scope has a recording of its own, so that any test can run alone."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import pytest

from respkit.adapters.intercepting import dummies_giving_way
from respkit.cassette import Cassette
from respkit.cassette.files import snapshot_path
from respkit.modes import Adopted, Files, Mode, Record, Replay
from respkit.modes.judging import Difference
from respkit.plugin import adopt, paths
from respkit.plugin.attempt import failing_plainly, note_mode, note_saved
from respkit.plugin.opening import Opener
from respkit.report import TestResult
from respkit.session import Step
from respkit.sources import Closest, Elsewhere


@dataclass
class WideFixtures:
    opener: Opener
    results: list[TestResult]
    """Where to put each fixture's."""
    _modes: dict[str, Mode] = field(default_factory=dict)

    def steps_for(self, item: pytest.Item) -> list[Step]:
        names = getattr(item, "fixturenames", ())
        return [step for name in names if name in self._modes for step in self._modes[name].session.trace]

    def set_up(
        self, item: pytest.Item, test_mode: Mode, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        """Wraps pytest's own set-up."""
        path = paths.fixture_cassette(item, fixture)
        files = Files(path, snapshot_path(path), paths.cassette_root(item.config, item.path))
        result = TestResult(f"the fixture {fixture.argname}", is_test=False)
        teardown = ExitStack()
        with ExitStack() as claims:
            mode = self._from_older_cassettes(files, test_mode) or self.opener.open(item, claims, files=files)
            # The last finalizer to be added runs first, so these two lie around the fixture's own.
            request.addfinalizer(teardown.close)
            try:
                with self.opener.intercepting(mode), dummies_giving_way():
                    value = yield
                if mode.session.trace or mode.recorded.exchanges or isinstance(mode, Record):
                    with failing_plainly():
                        self._judge_set_up(mode, result)
                if isinstance(mode, Adopted):
                    teardown.callback(self._note_adopted, item, fixture, mode, result)
            except BaseException:
                note_saved(result, mode.finish(keep=False))
                self.results.append(result)
                raise
            finally:
                request.addfinalizer(lambda: self._begin_teardown(mode, result, teardown))
        self._modes[fixture.argname] = mode
        return value

    def _from_older_cassettes(self, files: Files, test_mode: Mode) -> Mode | None:
        """Before fixtures had recordings, their calls went to the cassette of whichever test needed them first."""
        if files.cassette.exists() or not isinstance(test_mode, Replay) or test_mode.recorded.knows_senders:
            return None

        def older() -> Iterator[Cassette]:
            yield test_mode.recorded
            yield from (each for each in files.neighbours() if not each.knows_senders)

        settings = test_mode.settings
        fallbacks = Elsewhere(older, settings.mask), Closest(test_mode.recorded, settings.mask)
        return _Inherited(Files(files.cassette), settings, None, fallbacks)

    def _note_adopted(
        self, item: pytest.Item, fixture: pytest.FixtureDef[Any], run: Adopted, result: TestResult
    ) -> None:
        if run.checked:
            with failing_plainly():
                adopt.note_fixture(item, fixture.func, run, result, passed=not run.failure)

    def _judge_set_up(self, mode: Mode, result: TestResult) -> None:
        mode.verify(whole=False)
        if isinstance(mode, Record):
            # Now, because another worker may be waiting to replay it.
            note_saved(result, mode.finish(keep=True))
            self.opener.shared.note_recorded(mode.files.cassette)

    def _begin_teardown(self, mode: Mode, result: TestResult, teardown: ExitStack) -> None:
        self._modes = {name: each for name, each in self._modes.items() if each is not mode}
        mode.session.begin_teardown()
        if all(each is not result for each in self.results) and not mode.failure:
            teardown.callback(self._finish, mode, result, len(mode.session.trace))
        self.opener.intercept(mode, teardown)

    def _finish(self, mode: Mode, result: TestResult, sent_in_set_up: int) -> None:
        if not mode.session.trace and not mode.recorded.exchanges and not mode.failure:
            return
        note_mode(result, mode)
        self.results.append(result)
        with failing_plainly():
            mode.verify()
            result.is_stale = mode.is_stale()
            if not isinstance(mode, Record) or len(mode.session.trace) > sent_in_set_up:
                note_saved(result, mode.finish(keep=True))
                result.cassettes_written = min(result.cassettes_written, 1)
                result.snapshots_written = min(result.snapshots_written, 1)


class _Inherited(Replay):
    """The test whose cassette holds these calls judges them."""

    def change(self, *, whole: bool) -> Difference | None:
        return None

    def is_stale(self) -> bool:
        return False
