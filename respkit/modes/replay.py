"""Replay: answers from the cassette, and requests held against the snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from respkit.approval.saving import Saved
from respkit.cassette import Cassette, CassetteError
from respkit.modes.judging import Difference, Judge
from respkit.modes.mode import Mode
from respkit.modes.settings import Files, Settings
from respkit.review.snapshot import Snapshot
from respkit.session import Step
from respkit.sources import Either, Elsewhere, FirstOf, Miss, Recorded, Remedy, Reply, Source
from respkit.traffic import Request


class _NoCassette:
    def answer(self, request: Request) -> Reply:
        return Miss("there is no such cassette.", Remedy.record)


def _approved_text(files: Files) -> str:
    with suppress(CassetteError):
        return Snapshot.read(files.snapshot).text
    return ""


class Replay(Mode):
    def __init__(
        self,
        files: Files,
        settings: Settings,
        recorded: Cassette | None,
        fallbacks: Sequence[Source] = (),
    ) -> None:
        """`recorded` is None if there is no cassette."""
        own = Recorded(recorded, settings.mask) if recorded else None
        source: Source = own or _NoCassette()
        if fallbacks:
            source = FirstOf([source, *fallbacks])
        if settings.per_process:
            here = Elsewhere(lambda: [self.recorded], settings.mask)
            anywhere = FirstOf([here, Elsewhere(files.neighbours, settings.mask)])
            source = Either(settings.is_per_process, anywhere, source)
        routes, approved = own.routes if own else None, partial(_approved_text, files)
        super().__init__(settings, source, path=files.cassette, recorded=recorded, routes=routes, approved=approved)
        self.files = files
        self._judge = Judge(files, settings, self.recorded, self.session)

    def is_stale(self) -> bool:
        return self.script.answers is None and self._judge.is_stale()

    def inherit(self, fixture_steps: Sequence[Step]) -> None:
        if fixture_steps:
            self._judge = replace(self._judge, fixture_steps=fixture_steps)

    def change(self, *, whole: bool) -> Difference | None:
        if self.settings.update:
            return None
        return self._judge.change(whole=whole)

    def finish(self, *, keep: bool) -> Saved:
        if not keep or not self.files.own_snapshot:
            return Saved()
        lacks_snapshot = self.settings.record != "none" and not self._judge.has_snapshot
        return self._judge.approve() if self.settings.update or lacks_snapshot else Saved()

    def cassette(self) -> Cassette:
        sent = self._judge.comparison(self._judge.sent(whole=False)).sent
        return Cassette([each.exchange for each in sent], scripted=True)


class Sharing(Replay):
    """The cassette has just been recorded by another test. This one may share it only if it asks the same."""

    def change(self, *, whole: bool) -> Difference | None:
        change = self._judge.change(whole=whole, by_snapshot=False)
        if change is None:
            return None
        return Difference(
            "another test has just recorded this cassette, and this one asks for other things. "
            f"Give each a cassette of its own. Here {change.message}"
        )

    def finish(self, *, keep: bool) -> Saved:
        return self._judge.approve() if keep and self.files.own_snapshot else Saved()
