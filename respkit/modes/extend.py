"""Recording only what is new: a request that is just as it was recorded gets its old answer."""

import sys
from copy import replace

from respkit.approval.saving import Saved
from respkit.cassette import Cassette
from respkit.modes.judging import Difference
from respkit.modes.record import Record
from respkit.modes.settings import Files, Settings
from respkit.protocol.values import as_str
from respkit.session import Step
from respkit.session.errors import advice
from respkit.sources import Remedy, Unchanged
from respkit.traffic import Exchange
from respkit.traffic.messages import as_http_error

_LOST_STATE = ("previous_response_not_found", "invalid_encrypted_content")


class Extend(Record):
    def __init__(self, files: Files, settings: Settings, recorded: Cassette) -> None:
        super().__init__(files, settings, Unchanged(recorded, settings.mask))

    @property
    def recorded_steps(self) -> list[Step]:
        steps = [step for step in self.session.trace if step.under_way or step.index is not None]
        may_race = not self.recorded.knows_senders and len({step.sender for step in steps}) > 1
        return [_as_if_live(step, may_race) if step.answer else step for step in _without_repeats(steps)]

    def change(self, *, whole: bool) -> Difference | None:
        if refused := self._refused_old_state(certainly=True):
            return Difference(refused)
        if self.forwarded or self.settings.update:
            return None
        return self._judge.change(whole=whole)

    def explain(self, error: BaseException) -> list[str]:
        refused = self._refused_old_state(certainly=False)
        return [str(self.session.error(refused))] if refused else super().explain(error)

    def finish(self, *, keep: bool) -> Saved:
        if self.forwarded or not keep:
            return super().finish(keep=keep)
        if self.recorded_steps and self._judge.is_stale():
            # Its approved requests are fewer than the recorded ones, or in another order.
            return self._save(self.recorded_steps)
        needs_snapshot = self.files.own_snapshot and (self.settings.update or not self._judge.has_snapshot)
        return self._judge.approve() if needs_snapshot else Saved()

    def _refused_old_state(self, *, certainly: bool) -> str:
        """A refusal that names no old id may have another cause, and may be what the test is about."""
        old = {mark for step in self.session.trace if step.answer for mark in _marks(step.exchange)}
        for exchange in (step.exchange for step in self.forwarded):
            response = as_http_error(exchange.response) or exchange.response
            sent = [mark for mark in old if mark.encode() in exchange.request.body]
            if not (sent and exchange.error and (response.status in (400, 404) or exchange.request.on_socket)):
                continue
            error = exchange.error
            if not certainly or error.code in _LOST_STATE or any(mark[:20] in str(error) for mark in sent):
                return (
                    f"the server refused a request that holds ids or blobs from the old recording: {error}\n"
                    "They may have expired, or belong to another account, so this test has to be recorded whole. "
                    + advice(Remedy.record_again, self.settings.hints)
                )
        return ""


def _marks(exchange: Exchange) -> set[str]:
    if not exchange.has_turn:
        return set()
    of_items = (as_str(item.get(key)) for item in exchange.turn.items for key in ("id", "encrypted_content"))
    return {exchange.turn.id, *of_items} - {""}


def _without_repeats(steps: list[Step]) -> list[Step]:
    first = {step.index: step for step in reversed(steps)}
    return [step for step in steps if step.index is None or first[step.index] is step]


def _as_if_live(step: Step, may_race: bool) -> Step:
    """Replay has no latency. A request that once ran beside others still may beside any that follows it."""
    raced = may_race or step.exchange.concurrency is not None
    exchange = replace(step.exchange, concurrency=None)
    under_way = step.sent_at, sys.maxsize if raced else step.sent_at
    return replace(step, exchange=exchange, under_way=under_way)
