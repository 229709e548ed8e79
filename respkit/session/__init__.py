"""The engine: routes a request, judges it, and plays or records its answer."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from respkit.protocol.values import listed
from respkit.review.mask import Mask
from respkit.session.engine import Session
from respkit.session.hooks import intercepting
from respkit.session.settings import ReplayError, Settings

__all__ = ["ReplayError", "Session", "use_cassette"]


@contextmanager
def use_cassette(
    path: str | os.PathLike[str],
    *,
    record: str = "none",
    ignore: Iterable[str] = (),
    hide: Iterable[str] = (),
    rules: Mapping[str, str] | None = None,
    record_hosts: Iterable[str] = (),
    ignore_hosts: Iterable[str] = (),
    delivery: str = "events",
) -> Iterator[Session]:
    """Replay, or record, all API traffic within the block. The keywords are those of the `respkit` marker."""
    settings = Settings(
        record, Mask(listed(ignore), listed(hide)), rules or {}, listed(record_hosts), listed(ignore_hosts), delivery
    )
    session = Session(Path(path).absolute(), settings)
    if session.failure:
        raise session.failure
    try:
        with intercepting(session):
            yield session
        session.verify()
    except BaseException as error:
        for note in session.explain(error) + session.finish(passed=False):
            error.add_note(note)
        raise
    session.finish(passed=True)
