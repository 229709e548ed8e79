"""A session that plays a plan, and keeps the evidence that a verdict needs."""

import sys
import traceback
from dataclasses import dataclass

from respkit.checks import Finding
from respkit.fuzz.outcome import Frame, own_frames
from respkit.fuzz.plan import Altered, Original, Plan, Use
from respkit.fuzz.quirk import Effect
from respkit.protocol.values import Json
from respkit.session import ReplayError, Session
from respkit.session.steps import Playback, Recording
from respkit.traffic import Exchange, Request, Response

_UNANSWERED = sys.maxsize
_MAX_POLLS = 2


@dataclass
class Change:
    step: Playback
    untouched: Exchange
    altered: Altered
    retried: bool = False

    @property
    def fault(self) -> Use | None:
        return next((use for use in self.altered.uses if use.quirk.effect is not Effect.same), None)


class FuzzSession(Session):
    def follow(self, plan: Plan, originals: dict[int, Original], usual: list[Finding]) -> "FuzzSession":
        """`usual` is what the rules say of the untouched run, and so is no quirk's doing."""
        self.plan, self._originals, self._usual = plan, originals, usual
        self.changes: list[Change] = []
        self.senders: set[tuple[str, str]] = set()
        self.sent_from: dict[int, tuple[Frame, ...]] = {}
        self.hung, self.unanswered = "", False
        self.tool_runs: list[str] = []
        return self

    @property
    def quirks(self) -> list[str]:
        return [use.name for change in self.changes for use in change.altered.uses]

    def begin(self, request: Request) -> Playback | Recording:
        __tracebackhide__ = True
        stack = list(traceback.walk_stack(sys._getframe()))[::-1]
        self.sent_from[id(request)] = own_frames(stack)[-2:]
        self.senders.update((file, function) for file, _, function in self.sent_from[id(request)][-1:])
        step = super().begin(request)
        if isinstance(step, Playback) and step.index == _UNANSWERED:
            self.unanswered = True
            self.fail("The recording has no answer to this request.")
        return step

    def place_of(self, step: Playback) -> int:
        """As a snapshot counts: other calls to the API have no place."""
        if self._script is not None:
            return step.index
        return sum(exchange.strict for exchange in self.recorded.exchanges[: step.index])

    def stalled(self, has_timeout: bool) -> None:
        self.hung = self.hung or ("" if has_timeout else "was still reading, and has no read timeout")

    def verify(self) -> None:
        if not self.plan:
            super().verify()

    def _play(self, request: Request) -> Playback:
        if change := self._retry_of(request):
            stored = change.step.sent.method == "GET" and change.step.exchange.has_turn
            if stored and change.altered.response.ending == "closed":
                return self._poll_again(change, request)
            change.retried = True
            return Playback(request, change.untouched.answering(request), change.step.index, True)
        try:
            step = super()._play(request)
        except ReplayError:
            if not self.changes:
                raise
            # The request still has to pass the rules.
            self.failure = None
            exchange = Exchange(request, Response(0), source=self.changes[0].untouched.source)
            return Playback(request, exchange, _UNANSWERED, False)
        place = self.place_of(step)
        uses = [use for use in self.plan if use.place == place]
        fresh = all(change.step.index != step.index for change in self.changes)
        if uses and fresh and Original.can_alter(untouched := step.exchange):
            original = self._originals.get(place)
            if original is None or original.exchange.response.frames != untouched.response.frames:
                original = Original(untouched)
            if (altered := original.alter(uses)).uses:
                step.exchange = Exchange(untouched.request, altered.response, source=untouched.source)
                self.changes.append(Change(step, untouched, altered))
        return step

    def _poll_again(self, change: Change, request: Request) -> Playback:
        """A stored response stays as it is, however often the client asks."""
        if sum(isinstance(step, Playback) and step.index == change.step.index for step in self.steps) > _MAX_POLLS:
            self.hung = "kept polling a response that had ended"
            self.fail("The response has ended, and the client is still polling it.")
        return Playback(request, change.step.exchange.answering(request), change.step.index, True)

    def _retry_of(self, request: Request) -> Change | None:
        def asked(each: Request) -> tuple[object, ...]:
            body = self.mask.apply(each.fields)
            return (
                each.method,
                each.route,
                *map(body.get, ("input", "previous_response_id", "instructions", "tools", "text")),
            )

        # After a fault, starting over is no retry of a response that was fine.
        for change in [change for change in self.changes if change.fault] or self.changes:
            if not change.retried and asked(change.step.sent) == asked(request):
                failed = change.fault and change.fault.quirk.effect is Effect.failure
                scripted = self._script is not None and self._scripted < len(self._script)
                # A test may ask the same thing twice on purpose.
                if failed or not (
                    self.router.expects(self.scrubber.request(request)) or (scripted and not change.fault)
                ):
                    return change
        return None

    def _precedent(self, step: Playback) -> Json | None:
        return None if self.plan and not self._usual else super()._precedent(step)
