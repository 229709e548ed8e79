"""Snapshot files."""

import re
from dataclasses import dataclass
from pathlib import Path

from respkit.cassette import CassetteError, files
from respkit.cassette.store import NotACassette
from respkit.review.transcript import HEADER, TEARDOWN, VERSION
from respkit.scrubbing.redactions import behind_marks


@dataclass(frozen=True)
class Snapshot:
    text: str

    @classmethod
    def read(cls, path: Path) -> Snapshot:
        data = files.read_bytes(path)
        if b"<<<<<<<" in data:
            files.refuse_conflict(path, data)
        # No line that we write ends in white space, so any is an editor's.
        lines = data.decode(errors="replace").rstrip().split("\n")
        snapshot = cls("".join(line.rstrip(" \t") + "\n" for line in lines))
        if not snapshot.version:
            raise NotACassette(
                path, "this is not a respkit snapshot", "Write it again with `pytest --snapshot-update`."
            )
        if snapshot.version > VERSION:
            cause = f"it is in format {snapshot.version}, and this respkit reads up to format {VERSION}"
            raise CassetteError(path, cause, "Run `pip install --upgrade respkit`.")
        return snapshot

    @property
    def version(self) -> int:
        found = re.match(rf"{HEADER} (\d{{1,9}})\n", self.text)
        return int(found[1]) if found else 0

    @property
    def before_teardown(self) -> Snapshot:
        return Snapshot(self.text.partition(f"\n{TEARDOWN}\n")[0])

    def agrees_with(self, text: str) -> bool:
        """Format 1 was scrubbed by other rules, so there a mark on either side stands for what the other has."""
        if self.version > 1 or text == self.text:
            return text == self.text
        ours, theirs = self.text.split("\n"), text.split("\n")
        return len(ours) == len(theirs) and all(map(_same_but_for_marks, ours, theirs, strict=True))


def _same_but_for_marks(one: str, other: str) -> bool:
    hidden = behind_marks(one, other) or behind_marks(other, one)
    return one == other or (hidden is not None and not any('"' in value for value in hidden))
