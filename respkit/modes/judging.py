"""Holds a trace against a test's files, and words the result."""

import os
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

from respkit.approval import saving
from respkit.approval.comparing import Comparison, Mismatch, is_as_recorded, miscounted
from respkit.approval.order import Sent, as_judged, with_unplayed
from respkit.cassette import Cassette
from respkit.modes.settings import Files, Settings
from respkit.protocol.values import counted
from respkit.review.days import spelled_in
from respkit.review.diff import Hunk, lines_of, shorten
from respkit.review.mask import Mask
from respkit.review.snapshot import Snapshot
from respkit.session import Session, Step
from respkit.session.errors import advice, per_process_advice, volatile_advice
from respkit.sources import Remedy
from respkit.sources.routing import Routes
from respkit.traffic import Exchange


@dataclass(frozen=True)
class Difference:
    message: str
    hunks: Sequence[Hunk] = ()
    volatile: str = ""
    """The advice, if the change looks like a clock or a random id."""


@dataclass
class Judge:
    files: Files
    settings: Settings
    recorded: Cassette
    session: Session
    fixture_steps: Sequence[Step] = ()
    """What the test's fixtures of wider scope sent. An older cassette may hold those calls."""

    def __post_init__(self) -> None:
        self._snapshot = self.files.snapshot
        self._is_sealed = self.recorded.is_sealed_with(self._snapshot)
        self._was_as_recorded = False
        """When it was last judged."""

    @property
    def has_snapshot(self) -> bool:
        return os.access(self._snapshot, os.F_OK)

    @property
    def mask(self) -> Mask:
        return self.settings.mask.on_days(self.session.days | self.recorded.todays)

    def sent(self, *, whole: bool = True) -> list[Sent]:
        steps = [step for step in self.session.trace if not step.missed and self._counts(step.exchange, whole)]
        sent = as_judged([Sent.of(step) for step in steps], self.recorded)
        if not self.recorded.knows_senders:
            sent = self._inherited(sent) + sent
        return with_unplayed(sent, self.recorded, lambda e: self._counts(e, whole) and self._may_go_unplayed(e))

    def comparison(self, sent: list[Sent]) -> Comparison:
        return Comparison.of(sent, self.recorded, self.mask, self.session.scrubber())

    def change(self, *, whole: bool, by_snapshot: bool = True) -> Difference | None:
        """Against the snapshot if there is one, and else against the recording."""
        sent = self.sent(whole=whole)
        expected = [index for index, each in enumerate(self.recorded.exchanges) if self._counts(each, whole)]
        by_snapshot = by_snapshot and (self._is_sealed or self.has_snapshot)
        if not by_snapshot:
            # A script has nothing to be held against but its snapshot.
            sent = [each for each in sent if each.index is not None]
        self._was_as_recorded = is_as_recorded(sent, expected, self.recorded)
        if self._was_as_recorded and (self._is_sealed or not by_snapshot):
            return None
        snapshot = Snapshot.read(self._snapshot) if by_snapshot else None
        if snapshot and not whole:
            snapshot = snapshot.before_teardown
        comparison = self.comparison(sent)
        mismatch = comparison.against(snapshot, [comparison.recorded.exchanges[index] for index in expected])
        return self._word(mismatch, sent, *miscounted(sent, expected)) if mismatch else None

    def approve(self) -> saving.Saved:
        sent = self.sent()
        if not sent and not self.has_snapshot and not self.recorded.exchanges:
            return saving.Saved()
        # A date that the recording has as it is, and that happens to be today's, is a fixed one.
        bodies = (each.request.body.decode(errors="replace") for each in self.recorded.exchanges)
        fixed = spelled_in(bodies, self.session.days - self.recorded.todays)
        mask = self.settings.mask.on_days((self.session.days | self.recorded.todays) - fixed)
        return saving.save_snapshot(self._snapshot, replace(self.comparison(sent), mask=mask).transcript())

    def is_stale(self) -> bool:
        """Whether what is sent, approved or not, differs from what was recorded."""
        if self._was_as_recorded or self.recorded.scripted or not self.recorded.exchanges:
            return False
        return self.change(whole=True, by_snapshot=False) is not None

    def _counts(self, exchange: Exchange, whole: bool) -> bool:
        if exchange.opened_socket:
            return False
        return (whole or not exchange.teardown) and not self.settings.is_per_process(exchange.request)

    def _may_go_unplayed(self, exchange: Exchange) -> bool:
        # An older cassette has a wide fixture's teardown if its test happened to be the last.
        return exchange.request.only_reads or (exchange.teardown and not self.recorded.knows_senders)

    def _inherited(self, own: list[Sent]) -> list[Sent]:
        if not self.fixture_steps:
            return []
        routes, exchanges = Routes(self.recorded, self.settings.mask), self.recorded.exchanges
        played = {each.index for each in own}
        inherited = []
        for each in map(Sent.of, self.fixture_steps):
            request = each.exchange.request
            indexes = routes.of(request)
            if each.exact:
                index = routes.same(routes.comparable(request), [i for i in indexes if i not in played])
            else:
                index = next((i for i in indexes if exchanges[i].response == each.exchange.response), None)
            if index is not None and not each.exchange.teardown:
                played.add(index)
                inherited.append(replace(each, exchange=exchanges[index].answering(request), index=index))
        return sorted(inherited, key=lambda each: each.index or 0)

    def _word(self, mismatch: Mismatch, sent: list[Sent], unplayed: list[int], repeated: list[int]) -> Difference:
        baseline = f"snapshot, {self._snapshot.name}" if mismatch.baseline == "snapshot" else "recording"
        heading = f"the requests differ from the {baseline}."
        if unplayed:
            heading += f" {counted(len(unplayed), 'recorded request')} {'were' if unplayed[1:] else 'was'} never sent."
        if repeated:
            heading += f" The request of exchange {repeated[0] + 1} was sent again."
        hints, exchanges = self.settings.hints, self.recorded.exchanges
        again = Remedy.record_again if self.recorded.scripted else Remedy.record_new
        lines = [heading, *shorten(lines_of(mismatch.hunks)), advice(Remedy.approve, hints), advice(again, hints)]
        lines += [per_process_advice(exchanges[at].request) for at in unplayed if not exchanges[at].request.route][:1]
        changed = [each for each in sent if each.index is not None and not each.exact]
        pairs = [(exchanges[each.index or 0].request, each.exchange.request) for each in changed]
        volatile = volatile_advice(pairs, self.mask, mismatch.hunks)
        return Difference("\n".join(filter(None, [*lines, volatile])), mismatch.hunks, volatile)
