"""The real server, with nothing written."""

from respkit.approval.outages import outages
from respkit.cassette import Cassette
from respkit.modes.judging import Difference
from respkit.modes.mode import Mode
from respkit.modes.settings import Files, Settings
from respkit.review.shape import drift
from respkit.session.scope import API
from respkit.sources import Closest, Either, Upstream
from respkit.traffic import Request


class Live(Mode):
    online = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, Upstream(settings.budget), handles=API)


class Drift(Mode):
    """Only the API is live. A call to any other host, which may well move money, gets its recorded answer."""

    online = True

    def __init__(self, files: Files, settings: Settings, recorded: Cassette | None) -> None:
        closest = Closest(recorded or Cassette(), settings.mask)
        source = Either(self._is_to_the_api, Upstream(settings.budget), closest)
        super().__init__(settings, source, path=files.cassette, recorded=recorded, routes=closest.routes)

    def _is_to_the_api(self, request: Request) -> bool:
        return self.session.scope.reach(request) in API

    def change(self, *, whole: bool) -> Difference | None:
        live = [step.exchange for step in self.session.trace if step.under_way]
        if failures := outages(live) - outages(self.recorded.exchanges):
            return Difference(f"nothing could be compared, because the live run met {' and '.join(sorted(failures))}.")
        return None

    def differences(self) -> list[str] | None:
        """None if there was nothing to compare."""
        is_comparable = self.recorded.exchanges and any(step.under_way for step in self.session.trace)
        if not is_comparable or self.change(whole=True):
            return None
        return drift(self.recorded.exchanges, self.cassette().exchanges)
