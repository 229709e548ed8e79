"""A test with no cassette may have been renamed. Then an orphan has the same requests, and it can be moved."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from respkit.approval.saving import Saved
from respkit.cassette import Cassette
from respkit.cassette import files as disk
from respkit.modes.judging import Difference
from respkit.modes.replay import Replay
from respkit.modes.settings import Files, Settings
from respkit.review.days import today
from respkit.review.transcript import last_request
from respkit.session.errors import advice
from respkit.sources import Miss, Recorded, Remedy, Reply
from respkit.sources.routing import Routes
from respkit.traffic import Exchange, Request, Response


@dataclass(frozen=True)
class Orphan:
    path: Path
    cassette: Cassette
    snapshot: str
    is_gone: bool
    """Its test is gone from the source. Otherwise that may only not run here, so its files are copied."""


class Renamed(Replay):
    def __init__(self, files: Files, settings: Settings, orphans: Sequence[Orphan]) -> None:
        super().__init__(files, settings, None, [self])
        self._orphans = sorted(orphans, key=lambda orphan: -_likeness(orphan.path, files.cassette))
        self._orphan: Orphan | None = None
        self._source: Recorded | None = None
        self.session.scope.recorded = [each.request for orphan in orphans for each in orphan.cassette.exchanges]
        self.session.scope.is_recorded = self._has_recorded

    def _has_recorded(self, request: Request) -> bool:
        candidates = [self._orphan] if self._orphan else self._orphans
        return any(Routes(each.cassette, self.settings.mask).has(request) for each in candidates)

    def answer(self, request: Request) -> Reply:
        if self._source is None and (
            orphan := next((each for each in self._orphans if self._fits(each, request)), None)
        ):
            self._orphan, self.recorded = orphan, orphan.cassette
            self._source = Recorded(orphan.cassette, self.settings.mask)
            self._judge = replace(self._judge, files=Files(orphan.path), recorded=orphan.cassette)
        return self._source.answer(request) if self._source else Miss("")

    def change(self, *, whole: bool) -> Difference | None:
        if self._orphan is None:
            return super().change(whole=whole)
        hints = self.settings.hints
        if self._judge.change(whole=whole):
            return Difference(f"there is no such cassette. {advice(Remedy.record, hints)}")
        if self.settings.update:
            return None
        found = f"there is no such cassette, but {disk.shown(self._orphan.path)} has the same requests and no test."
        return Difference(f"{found} If this test was renamed, {hints(Remedy.approve)} to move it.")

    def explain(self, error: BaseException) -> list[str]:
        if self._orphan and not self.failure:
            return [str(self.session.error(f"there is no such cassette. {advice(Remedy.record, self.settings.hints)}"))]
        return super().explain(error)

    def finish(self, *, keep: bool) -> Saved:
        orphan = self._orphan
        if orphan is None or not keep:
            return super().finish(keep=keep)
        moves = {orphan.path: self.files.cassette}
        if orphan.snapshot and self.files.own_snapshot:
            moves[disk.snapshot_path(orphan.path)] = self.files.own_snapshot
        if not all(map(os.path.exists, moves)):
            # Another test with the same requests has taken them.
            disk.write_files({self.files.cassette: orphan.cassette.encode()})
            return replace(self._judge, files=self.files).approve()
        disk.write_files({new: old.read_bytes() for old, new in moves.items()})
        if orphan.is_gone:
            for old in moves:
                old.unlink(missing_ok=True)
            with suppress(OSError):
                orphan.path.parent.rmdir()
        return Saved(moved=True)

    def _fits(self, orphan: Orphan, request: Request) -> bool:
        """The first request decides. It may be as it was recorded, or as it was approved."""
        routes = Routes(orphan.cassette, self.settings.mask)
        if routes.same(routes.comparable(request), routes.of(request)) is not None:
            return True
        if not (request.route and orphan.snapshot):
            return False
        alone = Exchange(self.session.scrubber().request(request), Response(0))
        mask = self.settings.mask.on_days(today())
        approved = {line.strip() for line in orphan.snapshot.splitlines()}
        return all(line.strip() in approved for line in last_request([alone], mask).splitlines()[1:])


def _likeness(old: Path, new: Path) -> float:
    """The same name in another module, or a like name in the same one, comes first."""
    return SequenceMatcher(None, old.stem, new.stem).ratio() + (old.parent == new.parent) / 2
