"""One recorder at a time for each cassette, across processes."""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from respkit.cassette.files import CassetteError


def key_of(cassette: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(cassette))).hexdigest()[:32]


@contextmanager
def claimed(cassette: Path, wait: float = 0) -> Iterator[None]:
    """The lock lies among the temporary files, so that none is left beside the cassettes."""
    # It imports asyncio, which a replay need not wait for.
    import filelock

    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir()) / f"respkit-locks-{user}"
    lock = filelock.FileLock(folder / key_of(cassette), thread_local=False)
    try:
        lock.acquire(timeout=wait)
    except filelock.Timeout:
        raise CassetteError(
            cassette, "another recorder is writing it", "Stop that one, or name another file."
        ) from None
    try:
        yield
    finally:
        lock.release()
