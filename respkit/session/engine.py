"""A session: the traffic of one test. It does no network I/O. The hooks, the bridge and the server feed it."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from respkit.cassette import Cassette, CassetteError
from respkit.cassette.files import shown
from respkit.cassette.scrub import Scrubber, restore_identities
from respkit.checks import REQUEST_RULES, Finding
from respkit.checks.rulebook import Rulebook
from respkit.protocol import Turn
from respkit.protocol.models import is_loopback
from respkit.protocol.values import Json, printable
from respkit.session.approval import Approval, difference
from respkit.session.routing import Router
from respkit.session.scope import Reach, Scope
from respkit.session.settings import ReplayError, Settings
from respkit.session.steps import Playback, Recording, stable_order
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.ledger import Ledger

DUMMY_KEY = "respkit-dummy-key-not-a-secret"

Answer = Callable[[Request, int], Response]
"""A scripted answer: it is given the request and its number."""


class Session:
    """`requests`, `turns`, `findings`, `quirks` and `script` are for tests. The rest is for respkit's own fronts."""

    def __init__(
        self,
        path: Path,
        settings: Settings,
        *,
        snapshot: Path | None = None,
        cassette: Cassette | None = None,
    ) -> None:
        self.path, self.settings, self.mask = path, settings, settings.mask
        self.scrubber = Scrubber()
        self.scope = Scope(settings)
        self.approval = Approval(path, snapshot, settings)
        self.failure: Exception | None = None
        self.tearing_down = False
        self.adopted = False
        """True over another plugin's cassette. That plugin keeps all traffic but the Responses routes."""
        self.on_play: Callable[[int], None] = lambda index: None
        self._lock = threading.RLock()
        self._kept: Cassette | None = None
        self.steps: list[Playback | Recording] = []
        self._script: list[Answer] | None = None
        self._exists = cassette is not None or os.path.lexists(path)
        self.online = settings.live or settings.record == "all" or (settings.record == "once" and not self._exists)
        self.recorded = cassette or Cassette(recorded_at="")
        if self._exists and cassette is None and settings.record != "all":
            try:
                self.recorded = Cassette.load(path)
            except CassetteError as error:
                mend = error.mend.replace("record it again", self._again)
                self.failure = CassetteError(path, error.cause, mend)
        self._standing: list[list[Answer] | None] = []
        self._learned, self._restored = 0, False
        self._reset()

    @property
    def requests(self) -> list[Request]:
        """What was really sent to Responses routes, in order."""
        return [step.sent for step in self.steps if step.sent.route]

    @property
    def turns(self) -> list[Turn]:
        """The answer to each of `requests`, partial where it failed."""
        return [step.exchange.turn for step in self.steps if step.sent.route]

    @property
    def findings(self) -> list[Finding]:
        return [finding for step in self.steps for finding in step.findings]

    @property
    def quirks(self) -> list[str]:
        """The quirks that the fuzzer has applied so far in this run."""
        return []

    def script(self, *answers: Answer) -> None:
        """Give these answers, in order, in place of a recording. See `respkit.script`."""
        if not all(map(callable, answers)):
            raise TypeError("Each answer comes from respkit.script, as in `script(answer(call('f')), answer('Hi'))`.")
        self._script = [*(self._script or []), *answers]

    def cassette(self) -> Cassette:
        """The traffic so far, scrubbed."""
        return Cassette(self._exchanges(), scripted=not self._is_recording()).scrubbed(self.scrubber)

    def hide(self, text: str) -> str:
        """Text for a report, without the secrets that any request so far has carried."""
        for step in self.steps[self._learned :]:
            self.scrubber.request(step.sent)
        self._learned = len(self.steps)
        return self.scrubber.text(text)

    def rewind(self) -> None:
        """Start again from the first exchange. What was just recorded is now replayed."""
        if self._is_recording() and self.steps and not self.settings.live:
            self._kept = self.recorded = self.cassette()
            self.online = False
        if isinstance(self.failure, ReplayError):
            self.failure = None
        # A script that was there before the first rewind, from a fixture, holds for each round.
        self._standing = self._standing or [self._script]
        self._script = self._standing[0]
        self._reset()

    def _reset(self) -> None:
        self.steps = []
        self._unlisted: list[Playback | Recording] = []
        self._scripted = self._learned = 0
        self._ledger = Ledger()
        self.router = Router(self.recorded.exchanges, self.mask, self.settings.lenient)

    def wants(self, request: Request) -> bool:
        """Whether `begin` must get this request. Its body need not have been read yet."""
        reach = self.scope.reach(request)
        if reach is Reach.ignored or (self.adopted and not request.route):
            return False
        if self.settings.live:
            return reach is Reach.ours
        if not self.online and not request.route and self.router.on_route(request):
            return True
        if reach is Reach.refused:
            self.fail(
                f"The test called {request.host}, which is not the API's host. Add it to `respkit_record_hosts` "
                "to record it, or to `respkit_ignore_hosts` to let it through."
            )
        return reach is Reach.ours

    def begin(self, request: Request) -> Playback | Recording:
        with self._lock:
            if self.failure and not self.settings.lenient:
                raise self.failure
            if request.headers.get("upgrade", "").lower() == "websocket":
                self.fail(f"respkit cannot record or replay a WebSocket ({request.host}). Use HTTP in this test.")
            if request.parts.path.endswith("/traces/ingest"):
                # The Agents SDK sends its traces from a timer, into whichever test is running.
                return Playback(request, Exchange(request, Response(204)), -1, True)
            step = self._record(request) if self._is_recording() else self._play(request)
            self.steps.append(step)
            if request.creates:
                self._check(step)
            if request.route:
                self._unlisted.append(step)
            return step

    def stalled(self, has_timeout: bool) -> None:
        """The answer has gone silent. The caller raises its own timeout if this returns."""

    def overran(self) -> NoReturn:
        self.fail(f"The client read on past the point where it stopped when recording. To mend it, {self._again}.")

    def fail(self, message: str, finding: Finding | None = None) -> NoReturn:
        """Remembered, so that the test fails even if the app catches it."""
        error = self._error(message)
        error.finding = finding
        self.failure = self.failure or error
        raise error

    def verify(self) -> None:
        """Judge the requests against what was approved."""
        if self.failure:
            raise self.failure
        if change := self._change():
            raise self._error(change)

    def explain(self, error: BaseException) -> list[str]:
        """What the session knows that may be behind another failure."""
        if self.failure:
            return [] if error is self.failure else [str(self.failure)]
        if isinstance(error, ReplayError | CassetteError) or all(getattr(step, "exact", True) for step in self.steps):
            return []
        return [str(self._error(change))] if (change := self._change()) else []

    def finish(self, passed: bool) -> list[str]:
        """Write what is to be written. Returns notes for the user."""
        for step in self.steps:
            if isinstance(step, Recording):
                step.end("abandoned")
        if self.settings.live:
            return []
        cassette = self.cassette() if self._is_recording() and self.steps else self._kept
        return self.approval.save(cassette, passed and not self.failure)

    @property
    def _again(self) -> str:
        return f"record it again: {self.settings.hint('all')}"

    def _is_recording(self) -> bool:
        return self.online and self._script is None

    def _error(self, message: str) -> ReplayError:
        where = "" if self.settings.live or self._script is not None else f"{shown(self.path)}: "
        return ReplayError(printable(self.hide(where + message)))

    def _record(self, request: Request) -> Recording:
        self.scrubber.learn_headers(request.headers)
        if not is_loopback(request.host) and any(DUMMY_KEY in value for value in request.headers.values()):
            self.fail(f"There is no key for {request.host}. Set OPENAI_API_KEY, or AZURE_OPENAI_API_KEY for Azure.")
        budget = self.settings.budget
        if budget and budget.limit and request.method == "POST" and (spent := budget.spent()) >= budget.limit:
            self.fail(f"This run has used {spent:,} tokens of its budget of {budget.limit:,}. Raise --respkit-budget.")
        return Recording(request, self.tearing_down, self._settle)

    def _settle(self, exchange: Exchange) -> None:
        self.scrubber.learn_headers(exchange.response.headers)
        if self.settings.budget:
            self.settings.budget.charge(exchange)

    def _play(self, request: Request) -> Playback:
        if self._script is not None and request.route:
            if self._scripted == len(self._script):
                self.fail(f"The script has {self._scripted} answers, and the client sent one more request.")
            self._scripted += 1
            exchange = Exchange(request, self._script[self._scripted - 1](request, self._scripted), self.tearing_down)
            return Playback(request, exchange, self._scripted - 1, True)
        found = self.router.take(request, self.scrubber.request)
        if found is None:
            self.fail(self._miss(self.scrubber.request(request)))
        if not found[1]:
            clean = self.scrubber.request(request)
            self.scrubber.learn_redacted(clean.json, self.recorded.exchanges[found[0]].request.json)
        exchange = self.recorded.exchanges[found[0]].answering(request)
        if (restored := restore_identities(exchange.response, request)) is not exchange.response:
            exchange, self._restored = Exchange(request, restored, source=exchange.source), True
        exchange.teardown = self.tearing_down
        self.on_play(found[0])
        return Playback(request, exchange, *found)

    def _miss(self, request: Request) -> str:
        if not self._exists and not self._kept:
            return f"there is no such cassette. To record it, {self.settings.hint('once')}."
        what = f"{request.method} {request.parts.path if request.route else request.host + request.parts.path}"
        nearest = self.router.nearest(request, self.router.on_route(request))
        if nearest is None:
            return f"nothing is recorded for {what}. To mend it, {self._again}."
        recorded = self.recorded.exchanges[nearest]
        change = difference([recorded], [recorded.answering(request)], self.mask)
        likeness = (
            f"It differs from request {nearest + 1} in:\n{change}\n"
            if change
            else f"It repeats request {nearest + 1}. "
        )
        cause = f"the client sent one more {what}, but all that are recorded are already played."
        return f"{cause} {likeness}To mend it, {self._again}."

    def _check(self, step: Playback | Recording) -> None:
        for earlier in [earlier for earlier in self._unlisted if earlier.ready]:
            self._unlisted.remove(earlier)
            if (exchange := earlier.exchange).has_turn:
                known = self._ledger.responses.get(exchange.turn.id, ({},))[0]
                self._ledger.add(earlier.sent.fields or known, exchange.turn)
        url = step.sent.url if isinstance(step, Recording) else step.exchange.source or step.sent.url
        precedent = step.sent.fields if isinstance(step, Recording) else self._precedent(step)
        checked = Rulebook(REQUEST_RULES, self.settings.rules).check(step.sent.fields, url, self._ledger, precedent)
        step.findings = [replace(f, message=self.hide(f.message)) for f in checked.findings]
        if errors := [finding for finding in step.findings if finding.severity == "error"]:
            lines = "\n".join(map(str, errors[:5]))
            self.fail(
                f"request {len(self.requests)} would be refused, or breaks a rule that is raised to error.\n{lines}",
                errors[0],
            )

    def _precedent(self, step: Playback) -> Json | None:
        if self._script is not None or self.recorded.scripted:
            # A script shows nothing about a server, but it may refuse a request on purpose.
            return step.sent.fields if step.exchange.response.status in (400, 404) else None
        return step.sent.fields if step.exact else self.recorded.exchanges[step.index].request.fields

    def _exchanges(self) -> list[Exchange]:
        recordings = [step for step in self.steps if isinstance(step, Recording)]
        played = sorted((step for step in self.steps if isinstance(step, Playback)), key=lambda step: step.index)
        return [step.exchange for step in stable_order(recordings)] + [step.exchange for step in played]

    def _change(self) -> str:
        if self._is_recording() or self.settings.lenient:
            return ""
        if self._script is not None and self._scripted < len(self._script):
            return f"The script has {len(self._script)} answers, but the client asked for {self._scripted}."
        exact = all(getattr(step, "exact", True) or not step.exchange.strict for step in self.steps)
        unplayed = sum(self.recorded.exchanges[index].strict for index in self.router.unplayed)
        if self._script is not None:
            return self.approval.judge(self._clean_exchanges, None, False, 0)
        return self.approval.judge(self._clean_exchanges, self.recorded, exact and not unplayed, unplayed)

    def _clean_exchanges(self) -> list[Exchange]:
        """Recorded answers are clean already, so only the requests are scrubbed."""
        if self._restored:
            return self.cassette().exchanges
        self.hide("")
        return [exchange.answering(self.scrubber.request(exchange.request)) for exchange in self._exchanges()]
