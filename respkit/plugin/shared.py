"""What the processes of one run share, through a temporary folder."""

import hashlib
import shutil
import tempfile
from pathlib import Path

import pytest

from respkit.cassette.locks import key_of
from respkit.plugin.options import DEFAULT_BUDGET, goes_online, is_fuzzing
from respkit.sources.budget import Budget

WORKER_KEY = "respkit_folder"


class Shared:
    def __init__(self, config: pytest.Config) -> None:
        self.folder: str | None = getattr(config, "workerinput", {}).get(WORKER_KEY)
        if self.folder is None and (goes_online(config) or is_fuzzing(config)):
            self.folder = folder = tempfile.mkdtemp(prefix="respkit-run-")
            (Path(folder) / "budget").touch()
            config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        self.budget: Budget | None = None
        if self.folder and goes_online(config):
            limit = config.option.respkit_budget
            self.budget = Budget(Path(self.folder, "budget"), DEFAULT_BUDGET if limit is None else limit)

    def note_recorded(self, cassette: Path) -> None:
        self._is_first(key_of(cassette))

    def was_recorded(self, cassette: Path) -> bool:
        return self.folder is not None and Path(self.folder, key_of(cassette)).exists()

    def is_new_bug(self, key: object) -> bool:
        return self._is_first(hashlib.sha256(repr(key).encode()).hexdigest())

    def _is_first(self, name: str) -> bool:
        assert self.folder
        try:
            Path(self.folder, name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True
