"""What a server needs when no test stands behind it: its cassettes, a log, and saving as it goes."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from respkit.cassette import Cassette, CassetteError
from respkit.modes import Mode, Record
from respkit.protocol.values import printable
from respkit.review import run_view
from respkit.scrubbing import Scrubber
from respkit.session import Step
from respkit.session.errors import difference
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.messages import method_of
from respkit.traffic.request import with_transport


def merged(paths: list[Path], as_runs: bool) -> Cassette:
    cassettes = [Cassette.load(path) for path in paths]
    if not as_runs:
        return Cassette([e for each in cassettes for e in each.exchanges], all(each.scripted for each in cassettes))
    runs = []
    for cassette in cassettes:
        view = run_view(cassette.exchanges)
        request = next(exchange.request for exchange in cassette.exchanges if exchange.request.creates)
        runs.append(Exchange(request, Response.of(view, stream=request.streams)))
    return Cassette(runs, scripted=True)


class Keeper:
    """Saves each finished exchange soon after it ends, so that even a kill loses little."""

    def __init__(self, mode: Record, write: Callable[[str], None]) -> None:
        self._mode, self._write = mode, write
        self.changed, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.changed.set()
        self._thread.join()
        if self._mode.forwarded:
            # If nothing succeeded, the key or the upstream was wrong.
            for note in self._mode.finish(keep=self._has_succeeded()).notes:
                self._write(note)

    def _has_succeeded(self) -> bool:
        return any(step.exchange.response.ok for step in self._mode.forwarded)

    def _keep(self) -> None:
        while self.changed.wait() and not self._stopping.is_set():
            self.changed.clear()
            began = time.monotonic()
            if self._has_succeeded():
                # The last save reports a failure.
                with suppress(CassetteError):
                    self._mode.checkpoint()
            # Saving takes at most a fifth of the time, however large the cassette grows.
            self._stopping.wait(4 * (time.monotonic() - began))


@dataclass
class Log:
    mode: Mode
    write: Callable[[str], None]
    shows_differences: bool = True
    """A server that runs its own tools is not sent the recorded requests."""
    on_answer: Callable[[], None] = lambda: None
    problems: int = 0

    def __call__(self, request: Request, result: Step | Exception) -> None:
        scrubber = Scrubber.of_environment()
        path = scrubber.request(replace(request, json=None, content=b"")).parts.path
        line = f"{printable(method_of(request))} {path}"
        if isinstance(result, Exception):
            self.problems += 1
            self.write(f"{line} refused: {result}")
            return
        self.write(f"{line} {result.exchange.response.status}")
        self.on_answer()
        for finding in result.checked.findings:
            if finding.severity == "warning":
                self.write(scrubber.text(str(finding)))
        if result.answer and result.index is not None and not result.answer.exact and self.shows_differences:
            recorded = self.mode.recorded.exchanges[result.index]
            # One recording serves both transports.
            url = with_transport(request.url, socket=recorded.request.on_socket)
            if not (change := difference(recorded, replace(request, url=url), self.mode.settings.mask, scrubber)):
                return
            self.problems += 1
            self.write(f"It differs from recorded request {result.index + 1}:\n{change}")
