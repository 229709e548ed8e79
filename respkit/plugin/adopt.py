"""Finds the cassette that pytest-recording or cassetter has opened for a test, and plays it in their place."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from respkit.cassette import Cassette, CassetteError
from respkit.plugin.marks import Marks
from respkit.session import Session


class NotAdopted(Exception):
    pass


def adopt(item: pytest.Item, session: Session | None) -> Session:
    """The fuzzer brings its own `session`."""
    fixtures = getattr(item, "funcargs", {})
    theirs: Any = next((each for name in ("vcr", "cassette") if hasattr(each := fixtures.get(name), "path")), None)
    if theirs is None:
        raise NotAdopted("neither pytest-recording nor cassetter opened a cassette for it")
    session = session or _open(item, theirs)
    session.adopted = True
    if hasattr(theirs, "rewound"):
        # Tests assert on vcrpy's `play_count` and `all_played`.
        session.on_play = lambda index: theirs.play_counts.update([index])
    return session


def _open(item: pytest.Item, theirs: Any) -> Session:
    path = Path(theirs.path)
    extra = [path.parent / name for marker in item.iter_markers("vcr") for name in marker.args]
    paths = [each for each in dict.fromkeys([path, *extra]) if each.exists()]
    if not paths or str(theirs.record_mode).lower().rpartition(".")[2] in ("all", "new_episodes", "rewrite"):
        raise NotAdopted("it has no cassette, or is being recorded")
    try:
        cassette = Cassette([exchange for each in paths for exchange in Cassette.load(each).exchanges])
    except CassetteError as error:
        raise NotAdopted(str(error)) from None
    return Session(path, replace(Marks(item).settings(), record="none", update=False, lenient=True), cassette=cassette)
