"""For tests that assert on a transcript themselves, with syrupy's `snapshot` fixture."""

from collections.abc import Iterator
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from respkit.review.diff import diff, shorten
from respkit.review.mask import Mask
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import FORMAT_1, transcript


class _Transcript(str):
    """syrupy hands only the text on to the comparison, and the stored snapshot may be of an earlier format."""

    format_1: str
    mask: Mask


class TranscriptExtension(SingleFileSnapshotExtension):
    """Takes a session or a cassette."""

    file_extension = "snap"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: Any, **_: Any) -> str:
        cassette = data.cassette() if hasattr(data, "cassette") else data.scrubbed()
        mask = getattr(data, "mask", None) or Mask().on_days(cassette.todays)
        text = _Transcript(transcript(cassette.exchanges, mask))
        text.format_1 = transcript(cassette.exchanges, mask, FORMAT_1)
        text.mask = mask
        return text

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        if isinstance(serialized_data, _Transcript):
            snapshot_data = serialized_data.mask.without_days(snapshot_data)
        return Snapshot(snapshot_data).agrees_with(_in_format_of(snapshot_data, serialized_data))

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        yield from shorten(diff(snapshot_data, _in_format_of(snapshot_data, serialized_data)))


def _in_format_of(stored: str, text: str) -> str:
    return text.format_1 if Snapshot(stored).version == 1 and isinstance(text, _Transcript) else text
