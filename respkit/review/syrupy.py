"""For tests that assert on a transcript themselves, with syrupy's `snapshot` fixture."""

from collections.abc import Iterator
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from respkit.review.diff import diff, shorten
from respkit.review.transcript import transcript


class TranscriptExtension(SingleFileSnapshotExtension):
    """Takes anything that has `exchanges`: a session or a cassette."""

    file_extension = "snap"
    _write_mode = WriteMode.TEXT

    def serialize(self, data: Any, **_: Any) -> str:
        from_cassette = data.cassette() if hasattr(data, "cassette") else data.scrubbed()
        return transcript(from_cassette.exchanges, getattr(data, "mask", None))

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        yield from shorten(diff(snapshot_data, serialized_data))
