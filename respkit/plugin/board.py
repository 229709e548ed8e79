"""Where the workers of one run claim work and post its results. It is a folder, and needs no server."""

import hashlib
import os
import threading
import uuid
from pathlib import Path

from filelock import FileLock, Timeout

_POLL = 0.02


class Board:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._alive = FileLock(folder / f"{uuid.uuid4().hex}.alive")
        # The system lets go of it if this process dies, which tells the others not to wait.
        self._alive.acquire()

    def close(self) -> None:
        self._alive.release()

    def claim(self, *name: object, note: str = "") -> bool:
        """True for the first process to ask."""
        if self.is_claimed(*name):
            return False
        draft = self._folder / f"{uuid.uuid4().hex}.draft"
        draft.write_text(f"{self._alive.lock_file}\n{note}", "utf-8")
        try:
            os.link(draft, self._path(name, "claim"))
        except FileExistsError:
            return False
        return True

    def is_claimed(self, *name: object) -> bool:
        return self._path(name, "claim").exists()

    def note_on(self, *name: object) -> str | None:
        """None if it is not claimed."""
        return self._path(name, "claim").read_text("utf-8").partition("\n")[2] if self.is_claimed(*name) else None

    def post(self, data: bytes, *name: object) -> None:
        draft = self._path(name, "draft")
        draft.write_bytes(data)
        draft.replace(self._path(name, "result"))

    def result(self, *name: object) -> bytes | None:
        """Waits for it. None if the process that claimed it has died."""
        path = self._path(name, "result")
        while not path.exists() and self._is_at_work(name):
            # A test may have replaced `time.sleep`.
            threading.Event().wait(_POLL)
        return path.read_bytes() if path.exists() else None

    def _is_at_work(self, name: tuple[object, ...]) -> bool:
        lock = self._path(name, "claim").read_text("utf-8").partition("\n")[0]
        try:
            with FileLock(lock, timeout=0):
                return False
        except Timeout:
            return True

    def _path(self, name: tuple[object, ...], suffix: str) -> Path:
        return self._folder / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:32]}.{suffix}"
