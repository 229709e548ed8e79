"""Where the workers of one run claim work and post its results. It is a folder, and needs no server."""

import hashlib
import os
import threading
import uuid
from itertools import count
from pathlib import Path

_POLL = 0.02
# A claim is a link to a file that is written already, and NTFS allows 1,023 links to one.
_MOST_LINKS = 1000


def note_gone(folder: str, worker: str) -> None:
    """For xdist's controller, so that no one waits for a worker that has died.

    A lock would tell too, but filelock's first adds an audit hook, which slows down all that reads frames.
    """
    _notice_of_leaving(folder, worker).touch()


def _notice_of_leaving(folder: str, worker: str) -> Path:
    return Path(folder, f"{worker}.gone")


class Board:
    def __init__(self, folder: Path, worker: str) -> None:
        self._folder, self._worker = str(folder), worker
        self._tokens: dict[tuple[str, int], Path] = {}
        self._claims = count()

    def claim(self, *name: object, note: str = "") -> bool:
        """True for the first process to ask."""
        key = note, next(self._claims) // _MOST_LINKS
        if key not in self._tokens:
            self._tokens[key] = Path(self._folder, f"{uuid.uuid4().hex}.token")
            self._tokens[key].write_bytes(f"{self._worker}\n{note}".encode())
        try:
            os.link(self._tokens[key], self._path(name, "claim"))
        except FileExistsError:
            return False
        return True

    def is_claimed(self, *name: object) -> bool:
        return os.path.exists(self._path(name, "claim"))

    def note_on(self, *name: object) -> str | None:
        """None if it is not claimed."""
        try:
            return self._token(name)[1]
        except FileNotFoundError:
            return None

    def post(self, data: bytes, *name: object) -> None:
        draft = Path(self._path(name, "draft"))
        draft.write_bytes(data)
        draft.replace(self._path(name, "result"))

    def result(self, *name: object) -> bytes | None:
        """Waits for it. None if the process that claimed it has died."""
        path = Path(self._path(name, "result"))
        while not path.exists() and self._is_at_work(name):
            # A test may have replaced `time.sleep`.
            threading.Event().wait(_POLL)
        return path.read_bytes() if path.exists() else None

    def _is_at_work(self, name: tuple[object, ...]) -> bool:
        return not _notice_of_leaving(self._folder, self._token(name)[0]).exists()

    def _token(self, name: tuple[object, ...]) -> tuple[str, str]:
        """The worker that has claimed it, and its note."""
        with open(self._path(name, "claim"), "rb", buffering=0) as file:
            worker, _, note = file.readall().decode().partition("\n")
        return worker, note

    def _path(self, name: tuple[object, ...], suffix: str) -> str:
        return os.path.join(self._folder, f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:32]}.{suffix}")
