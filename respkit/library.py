"""The front for code outside pytest."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from respkit import catalogue
from respkit.adapters import Interception, intercept
from respkit.modes import Files, SessionView, Settings, open_mode
from respkit.protocol.values import listed
from respkit.review.mask import Mask

__all__ = ["Session", "use_cassette"]

Session = SessionView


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
    per_process: Iterable[str] = (),
    delivery: str = "events",
) -> Iterator[Session]:
    """Replay, or record, all API traffic within the block. The keywords are those of the `respkit` marker."""
    settings = Settings(
        catalogue.in_force().rulebook(rules or {}),
        Mask(listed(ignore), listed(hide)),
        record,
        listed(record_hosts),
        listed(ignore_hosts),
        listed(per_process),
        delivery,
    )
    cassette = path if isinstance(path, Path) else Path(path)
    with ExitStack() as claim:
        mode = open_mode(Files(cassette.absolute()), settings, claim)
        try:
            end = intercept(Interception(mode.session, mode.online, by_context=True, on_late=lambda request: None))
            try:
                yield SessionView(lambda: mode)
            finally:
                end()
            mode.verify()
        except BaseException as error:
            for note in [*mode.explain(error), *mode.finish(keep=False).notes]:
                error.add_note(note)
            raise
        mode.finish(keep=True)
