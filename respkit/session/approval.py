"""Judges a session against its snapshot or its recording, and writes both."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from respkit.cassette import Cassette, CassetteError, files, native
from respkit.review.diff import diff, shorten
from respkit.review.mask import Mask
from respkit.review.snapshot import read_snapshot
from respkit.review.transcript import transcript
from respkit.session.settings import Settings
from respkit.traffic import Exchange

_VOLATILE = 'If a value differs in each run, pass `ignore=["its.path"]` or `hide=["a regex"]`.'


def difference(old: list[Exchange], new: list[Exchange], mask: Mask) -> str:
    return "\n".join(shorten(diff(transcript(old, mask), transcript(new, mask))))


class Approval:
    """A session that is given no `snapshot` path uses the one beside its cassette, if there is one."""

    def __init__(self, cassette: Path, snapshot: Path | None, settings: Settings) -> None:
        self._cassette, self._settings = cassette, settings
        self._snapshot = snapshot or files.snapshot_path(cassette)
        self._exists = os.path.exists(self._snapshot)
        self._wanted = self._exists or snapshot is not None
        self._approved: str | None = None
        self.wrote: list[str] = []

    def judge(
        self, sent: Callable[[], list[Exchange]], recorded: Cassette | None, as_recorded: bool, unplayed: int
    ) -> str:
        """What changed, or nothing. A script has no `recorded` cassette."""
        if as_recorded:
            recorded = None
        settings = self._settings
        writes = settings.update or (settings.record != "none" and not self._exists and not recorded)
        if not (self._exists or recorded or (writes and self._wanted)):
            return ""
        if as_recorded and self._exists and not writes and self._is_sealed():
            return ""
        exchanges = sent()
        text = transcript(exchanges, settings.mask)
        if writes:
            self._approved = text if exchanges or self._exists or recorded else None
            return ""
        if self._exists:
            basis, approved = f"snapshot, {self._snapshot.name}", read_snapshot(self._snapshot)
        else:
            basis, approved = (
                "recording",
                transcript(recorded.scrubbed().exchanges if recorded else [], settings.mask),
            )
        if text == approved:
            return ""
        left = f" {unplayed} recorded request{'s were' if unplayed > 1 else ' was'} never sent." if unplayed else ""
        mend = f"To approve the change, {how}" if (how := settings.hint("approve")) else ""
        mend = f"{mend}\nTo record it again, {settings.hint('all')}".strip()
        lines = "\n".join(shorten(diff(approved, text)))
        return f"the requests differ from the {basis}.{left}\n{lines}\n{mend}\n{_VOLATILE}"

    def save(self, cassette: Cassette | None, passed: bool) -> list[str]:
        if cassette is None and self._approved is None:
            return []
        writing = {self._cassette: cassette.encode(self._cassette.suffix)} if cassette else {}
        aside = files.set_aside_path(self._cassette)
        if not passed:
            return [_set_aside(aside, writing[self._cassette])] if writing else []
        text = transcript(cassette.exchanges, self._settings.mask) if cassette and self._wanted else self._approved
        if text is not None and not self._holds(text):
            writing[self._snapshot] = text.encode()
        if cassette and text is not None:
            writing[self._cassette] = native.seal(writing[self._cassette], text.encode())
        try:
            files.write_files(writing)
        except CassetteError as error:
            saved = _set_aside(aside, writing[self._cassette]) if cassette else ""
            raise CassetteError(error.path, error.cause, saved) from None
        self.wrote = ["snapshot" if path == self._snapshot else "cassette" for path in writing]
        if cassette:
            aside.unlink(missing_ok=True)
        return []

    def _is_sealed(self) -> bool:
        """If neither file has changed since they were written together, the recorded requests are approved."""
        return os.path.exists(self._cassette) and native.is_sealed(
            *map(files.read_bytes, (self._cassette, self._snapshot))
        )

    def _holds(self, text: str) -> bool:
        try:
            return read_snapshot(self._snapshot) == text
        except CassetteError:
            return False


def _set_aside(path: Path, data: bytes) -> str:
    try:
        files.write_files({path: data})
    except CassetteError:
        try:
            path = Path(tempfile.mkdtemp(prefix="respkit-")) / path.name
            files.write_files({path: data})
        except (CassetteError, OSError) as error:
            return f"No file was replaced, and the new recording could not be set aside: {error}"
    return f"No file was replaced. The new recording is set aside in {files.shown(path)}"
