"""What all modes share, and the two that keep no files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from respkit.approval.saving import Saved
from respkit.cassette import Cassette, CassetteError
from respkit.cassette.files import shown
from respkit.modes.judging import Difference
from respkit.modes.settings import Settings
from respkit.review.mask import Mask
from respkit.session import Reach, ReplayError, Scope, Session, Setup
from respkit.session.scope import SEALED
from respkit.sources import Closest, Either, FirstOf, Miss, Reply, Scripted, SocketDefaults, Source
from respkit.sources.routing import Routes
from respkit.traffic import Request


class Mode:
    online: ClassVar[bool] = False
    """Whether requests go to the real server."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        *,
        handles: frozenset[Reach] = SEALED,
        path: Path | None = None,
        recorded: Cassette | None = None,
        routes: Routes | None = None,
        approved: Callable[[], str] = str,
    ) -> None:
        """Nothing in the session refers to the mode, so a test's traffic is freed as soon as the test is over."""
        self.settings = settings
        self.recorded = recorded or Cassette(recorded_at="", knows_senders=True)
        self.script = Scripted()
        requests = [exchange.request for exchange in self.recorded.exchanges]
        scope = Scope(handles, settings.record_hosts, settings.ignore_hosts, recorded=requests)
        if routes:
            scope.is_recorded = routes.has
        label = partial(_label, path, self.script)
        setup = Setup(
            settings.rulebook, settings.mask, label, settings.hints, settings.delivery, settings.stalls, approved
        )
        sources = FirstOf([Either(self.script.covers, self.script, source), SocketDefaults()])
        self.session = Session(scope, settings.wrap_source(sources), setup)

    @property
    def mask(self) -> Mask:
        return self.settings.mask.on_days(self.session.days | self.recorded.todays)

    def is_stale(self) -> bool:
        """Whether its approved requests differ from the recorded ones. It is asked only of a test that has passed."""
        return False

    @property
    def failure(self) -> ReplayError | CassetteError | None:
        return next(iter(self.session.failures), None)

    def verify(self, *, whole: bool = True) -> None:
        """Raises unless all is as it should be. Without `whole`, the requests of the teardown are still to come."""
        __tracebackhide__ = True
        if self.failure:
            raise self.failure
        answers, played = len(self.script.answers or []), self.script.played
        if played < answers:
            raise self.session.error(f"The script has {answers} answers, but the client asked for {played}.")
        if change := self.change(whole=whole):
            error = self.session.error(change.message)
            error.hunks, error.volatile = change.hunks, change.volatile
            raise error

    def change(self, *, whole: bool) -> Difference | None:
        """How the requests differ from the approved ones."""
        return None

    def explain(self, error: BaseException) -> list[str]:
        """What may be behind a failure of the test's own."""
        if self.failure:
            return [] if error is self.failure else [str(self.failure)]
        has_changed_request = any(step.answer and not step.answer.exact for step in self.session.trace)
        if isinstance(error, ReplayError | CassetteError) or not has_changed_request:
            return []
        change = self.change(whole=False)
        return [str(self.session.error(change.message))] if change else []

    def finish(self, *, keep: bool) -> Saved:
        """Write what is to be written. Without `keep`, no file is replaced."""
        self.session.close()
        return Saved()

    def cassette(self) -> Cassette:
        """The traffic so far, scrubbed."""
        exchanges = [step.exchange for step in self.session.trace if not step.missed]
        return Cassette(exchanges, scripted=not self.online).scrubbed(self.session.scrubber())


def _label(path: Path | None, script: Scripted) -> str:
    return shown(path) if path and script.answers is None else ""


class Lenient(Mode):
    """Exchanges may repeat, go unplayed or differ from their recording. The rules still apply."""

    def __init__(
        self,
        settings: Settings,
        path: Path,
        recorded: Cassette,
        handles: frozenset[Reach] = SEALED,
        wrap: Callable[[Source], Source] = lambda source: source,
    ) -> None:
        closest = Closest(recorded, settings.mask)
        super().__init__(settings, wrap(closest), handles=handles, path=path, recorded=recorded, routes=closest.routes)


class Broken(Mode):
    """The test cannot run as it was asked to. It still needs a session, to keep its fixtures off the network."""

    def __init__(self, settings: Settings, error: ReplayError | CassetteError) -> None:
        super().__init__(settings, self)
        self._error = error

    def answer(self, request: Request) -> Reply:
        return Miss(str(self._error))

    @property
    def failure(self) -> ReplayError | CassetteError:
        return self._error
