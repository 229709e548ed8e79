"""Writes a cassette and its snapshot, both or neither."""

import tempfile
from pathlib import Path

from msgspec import Struct

from respkit.cassette import Cassette, CassetteError, files, native
from respkit.review.snapshot import Snapshot


class Saved(Struct, frozen=True):
    cassette: bool = False
    snapshot: bool = False
    moved: bool = False
    notes: tuple[str, ...] = ()


def save_snapshot(path: Path, text: str) -> Saved:
    if _holds(path, text):
        return Saved()
    files.write_files({path: text.encode()})
    return Saved(snapshot=True)


def save_recording(path: Path, cassette: Cassette, snapshot: Path | None, text: str) -> Saved:
    """The cassette is scrubbed already. If it cannot be written it is set aside, since it was paid for."""
    data = cassette.encode(path.suffix)
    writing = {path: data}
    if snapshot:
        writing[path] = native.seal(data, text.encode())
        if not _holds(snapshot, text):
            writing[snapshot] = text.encode()
    try:
        files.write_files(writing)
    except CassetteError as error:
        raise CassetteError(error.path, error.cause, set_aside(path, cassette)) from None
    files.set_aside_path(path).unlink(missing_ok=True)
    return Saved(cassette=True, snapshot=snapshot in writing)


def set_aside(path: Path, cassette: Cassette) -> str:
    """Returns where it went, for the user."""
    aside, data = files.set_aside_path(path), cassette.encode(path.suffix)
    try:
        files.write_files({aside: data})
    except CassetteError:
        try:
            aside = Path(tempfile.mkdtemp(prefix="respkit-")) / aside.name
            files.write_files({aside: data})
        except (CassetteError, OSError) as error:
            return f"No file was replaced, and the new recording could not be set aside: {error}"
    return f"No file was replaced. The new recording is set aside in {files.shown(aside)}"


def _holds(path: Path, text: str) -> bool:
    try:
        return Snapshot.read(path).text == text
    except CassetteError:
        return False
