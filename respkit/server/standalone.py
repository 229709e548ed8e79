"""What a server needs when no test stands behind it: its cassettes, a log, and saving as it goes."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from respkit.cassette import Cassette, CassetteError
from respkit.review import run_view
from respkit.session import Session
from respkit.session.approval import difference
from respkit.session.steps import Playback, Recording
from respkit.traffic import Exchange, Request, Response


def merged(paths: list[Path], as_runs: bool) -> Cassette:
    cassettes = [Cassette.load(path) for path in paths]
    if not as_runs:
        return Cassette([e for each in cassettes for e in each.exchanges], all(each.scripted for each in cassettes))
    runs = []
    for cassette in cassettes:
        view = run_view(cassette.exchanges)
        request = next(exchange.request for exchange in cassette.exchanges if exchange.request.creates)
        runs.append(Exchange(request, Response.of(view, stream=bool(request.fields.get("stream")))))
    return Cassette(runs, scripted=True)


def _succeeded(step: Playback | Recording) -> bool:
    return step.ready and step.exchange.response.ok


class Keeper:
    """Saves each finished exchange soon after it ends, so that even a kill loses little."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.changed, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.changed.set()
        self._thread.join()
        if self._session.online and self._session.steps:
            # A request that broke a rule is no reason to lose the others.
            self._session.failure = None
            # If nothing succeeded, the key or the upstream was wrong, and an old cassette is worth more.
            for note in self._session.finish(passed=any(map(_succeeded, self._session.steps))):
                print(note, file=sys.stderr)

    def _keep(self) -> None:
        while self.changed.wait() and not self._stopping.is_set():
            self.changed.clear()
            began = time.monotonic()
            steps = list(self._session.steps)
            if not any(map(_succeeded, steps)):
                continue
            # The last save reports a failure, and sets the recording aside.
            with suppress(CassetteError):
                Cassette([s.exchange for s in steps if isinstance(s, Recording) and s.finished]).save(
                    self._session.path
                )
            # Saving takes at most a fifth of the time, however large the cassette grows.
            self._stopping.wait(4 * (time.monotonic() - began))


class Log:
    """`quiet` leaves differences out: a server that runs its own tools is not sent the recorded requests."""

    def __init__(self, session: Session, write: Callable[[str], None], keeper: Keeper, quiet: bool) -> None:
        self._session, self._write, self._keeper, self._quiet = session, write, keeper, quiet
        self.problems = 0

    def __call__(self, request: Request, result: Playback | Recording | Exception) -> None:
        session = self._session
        line = session.hide(f"{request.method} {request.parts.path}")
        if isinstance(result, Exception):
            self.problems += 1
            self._write(f"{line} refused: {result}")
            return
        self._write(f"{line} {result.exchange.response.status}")
        for finding in result.findings:
            if finding.severity == "warning":
                self._write(str(finding))
        if isinstance(result, Recording):
            self._keeper.changed.set()
        elif not result.exact and result.exchange.strict and not self._quiet:
            self.problems += 1
            recorded = session.recorded.exchanges[result.index]
            change = difference([recorded], [recorded.answering(session.scrubber.request(request))], session.mask)
            self._write(session.hide(f"It differs from recorded request {result.index + 1}:\n{change}"))
