"""Whether a recording is stale, from its files alone."""

import re
from pathlib import Path

from respkit.cassette import Cassette, CassetteError, files
from respkit.review.diff import Hunk, hunks
from respkit.review.mask import Mask
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import FORMAT_1, SNAPSHOT, transcript
from respkit.scrubbing.redactions import REDACTED, behind_marks

_MEMBER = re.compile(r'"[^"]*":(?:"[^"]*"|[^,{}]+)')


def is_stale(path: Path, cassette: Cassette, mask: Mask) -> bool:
    """A test's own `ignore` and `hide` are not known here, so a difference that either could make does not count."""
    beside = files.snapshot_path(path)
    if cassette.scripted or cassette.is_sealed_with(beside):
        return False
    try:
        snapshot = Snapshot.read(beside)
    except CassetteError:
        return False
    mask = mask.on_days(cassette.todays)
    recorded = transcript(cassette.exchanges, mask, FORMAT_1 if snapshot.version == 1 else SNAPSHOT)
    return not all(map(_may_be_masked, hunks(recorded, mask.without_days(snapshot.text))))


def _may_be_masked(hunk: Hunk) -> bool:
    if not hunk.added:
        # A call that is made once in a process is in no snapshot.
        return not hunk.removed[0].startswith("request ")
    return len(hunk.removed) == len(hunk.added) and all(map(_line_may_be_masked, hunk.removed, hunk.added, strict=True))


def _line_may_be_masked(recorded: str, approved: str) -> bool:
    if "<hidden>" in approved:
        return behind_marks(recorded, approved.replace("<hidden>", REDACTED)) is not None
    # An ignored key is left out of an object that stands on one line.
    return approved.endswith("}") and set(_MEMBER.findall(approved)) < set(_MEMBER.findall(recorded))
