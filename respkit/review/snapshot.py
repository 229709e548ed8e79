"""Snapshot files."""

from pathlib import Path

from respkit.cassette import CassetteError, files
from respkit.cassette.store import NotACassette
from respkit.review.transcript import HEADER


def read_snapshot(path: Path) -> str:
    data = files.read_bytes(path)
    text = data.decode(errors="replace").rstrip() + "\n"
    if b"<<<<<<<" in data:
        files.refuse_conflict(path, data)
    first = text.partition("\n")[0]
    if first != HEADER and first.startswith(HEADER[:-1]):
        raise CassetteError(path, f"it is a newer {first}", "Run `pip install --upgrade respkit`.")
    if first != HEADER:
        raise NotACassette(path, "this is not a respkit snapshot", "Write it again with `pytest --snapshot-update`.")
    return text
