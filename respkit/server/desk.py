"""What the server does with a request, whether HTTP or a WebSocket has carried it."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit
from weakref import WeakSet

from respkit.adapters.link import Link
from respkit.modes import Mode
from respkit.protocol.errors import error_body
from respkit.protocol.models import is_loopback
from respkit.server.store import Store
from respkit.session import ReplayError, Step
from respkit.traffic import Request, Response
from respkit.traffic.request import with_transport
from respkit.wire import Abilities, Player, Recorder


def refused(status: int, message: str, code: str | None = None, param: str | None = None) -> Response:
    response = Response.of(error_body(message, code, param, status), status)
    response.headers["x-should-retry"] = "false"
    return response


class Desk:
    def __init__(self, mode: Mode, upstream: str | None = None, stall_limit: float | None = None) -> None:
        """A client's timeout cannot be seen from here. `stall_limit` is the time in which it is to give up."""
        self._upstream, self.stall_limit = upstream, stall_limit
        self.observe: Callable[[Request, Step | Exception], None] = lambda request, result: None
        self.on_silence: Callable[[], None] = lambda: None
        self.links: WeakSet[Link] = WeakSet()
        self.use(mode)

    def use(self, mode: Mode) -> None:
        self._mode, self._store = mode, Store(mode.recorded.exchanges)

    def screen(self, headers: Mapping[str, str]) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = host.rpartition(":")[0].strip("[]") if ":" in host else host
        from_another_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if not is_loopback(name) or origin not in (None, f"http://{host}") or from_another_site:
            return refused(403, "respkit answers only local programs, and this request has a foreign Host or Origin.")
        return None

    def url_for(self, path: str, query: str) -> str:
        """The URL that a request stands for: at the upstream, or at the host of the recording."""
        path = "/" + path.lstrip("/")
        tail = path.removeprefix("/v1") if path.startswith("/v1/") else path
        if self._mode.online and self._upstream:
            base = urlsplit(self._upstream)
            query = "&".join(filter(None, [base.query, query]))
            return base._replace(path=base.path.rstrip("/") + tail, query=query).geturl()
        url = self._store.recorded_url(tail, query) or f"http://127.0.0.1{path}?{query}".rstrip("?")
        return with_transport(url, socket=False)

    def send(self, request: Request) -> Player | Recorder:
        """Raises ReplayError."""
        mode = self._mode
        if not mode.online and not mode.session.scope.is_recorded(request) and (known := self._store.answer(request)):
            return Player(known)
        try:
            transfer = mode.session.send(request, Abilities(sees_timeouts=self.stall_limit is not None))
        except ReplayError as error:
            self.observe(request, error)
            raise
        if isinstance(transfer, Recorder):
            return transfer
        step = mode.session.step_of(transfer)
        self.observe(request, step)
        queued = self._store.keep(step.exchange)
        return Player(queued) if queued else transfer

    def refusal(self, error: ReplayError, status_of_a_miss: int) -> Response:
        if error.finding is None:
            return refused(status_of_a_miss, str(error), "respkit_no_match")
        rule = self._mode.settings.rulebook.rules[error.finding.rule]
        return refused(rule.status, error.finding.message, rule.code, error.finding.path)

    def note_recorded(self, recorder: Recorder) -> None:
        step = self._mode.session.step_of(recorder)
        self.observe(step.exchange.request, step)

    def hang_up(self) -> None:
        for link in list(self.links):
            with link.lock:
                link.hang_up()
