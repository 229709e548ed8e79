"""Whether a test records or replays."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from respkit.cassette import Cassette, CassetteError
from respkit.cassette.files import snapshot_path
from respkit.cassette.locks import claimed
from respkit.cassette.store import RESTORE
from respkit.modes.extend import Extend
from respkit.modes.record import Record
from respkit.modes.renamed import Orphan, Renamed
from respkit.modes.replay import Replay, Sharing
from respkit.modes.settings import Files, Settings
from respkit.session.errors import advice
from respkit.sources import Remedy


def open_mode(
    files: Files,
    settings: Settings,
    stack: ExitStack,
    *,
    wait: float = 0,
    just_recorded: Callable[[Path], bool] = lambda path: False,
    orphans: Callable[[], Sequence[Orphan]] = tuple,
) -> Record | Replay:
    """A recorder holds its cassette until `stack` closes, after waiting up to `wait` seconds for it."""
    path = files.cassette
    if settings.record == "none":
        recorded = load(path, settings)
        if recorded is None and (found := orphans()):
            return Renamed(files, settings, found)
        return Replay(files, settings, recorded)
    if _would_record(path, settings) or settings.record == "new":
        stack.enter_context(claimed(path, wait))
    # Another recorder may have been at work until now.
    if just_recorded(path):
        return Sharing(files, settings, load(path, settings))
    if _would_record(path, settings):
        return Record(files, settings)
    recorded = load(path, settings)
    if settings.record == "new" and recorded and not recorded.scripted and not _is_anothers(files):
        return Extend(files, settings, recorded)
    return Replay(files, settings, recorded)


def _is_anothers(files: Files) -> bool:
    """A test that borrows the cassette of another does not refresh it."""
    beside = snapshot_path(files.cassette)
    return files.snapshot != beside and beside.exists()


def _would_record(path: Path, settings: Settings) -> bool:
    return settings.record == "all" or not os.path.lexists(path)


def load(path: Path, settings: Settings) -> Cassette | None:
    try:
        return Cassette.load(path)
    except CassetteError as error:
        if not os.path.lexists(path):
            return None
        remedy = "Restore it with `git checkout`." if error.remedy == RESTORE else error.remedy
        raise CassetteError(path, error.cause, f"{remedy} {advice(Remedy.record_again, settings.hints)}") from None
