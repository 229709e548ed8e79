"""Finds the cassette that another plugin has opened for a test, and plays its Responses routes in that one's place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

from respkit.cassette import Cassette, CassetteError
from respkit.modes import Lenient, Mode, Settings
from respkit.plugin import internals
from respkit.plugin.marks import Marks
from respkit.session import Reach
from respkit.sources import Answer, Reply, Source
from respkit.traffic import Request


class NotAdopted(Exception):
    pass


@dataclass(frozen=True)
class _Counted:
    """Tests assert on vcrpy's `play_count` and `all_played`."""

    source: Source
    theirs: Any

    def answer(self, request: Request) -> Reply:
        reply = self.source.answer(request)
        if isinstance(reply, Answer) and hasattr(self.theirs, "rewound"):
            self.theirs.play_counts.update([reply.index])
        return reply


def adopt(item: pytest.Item, adapt: Callable[[Settings], Settings]) -> Mode:
    opened = (internals.fixture_value(item, name) for name in ("vcr", "vcr_cassette", "cassette"))
    theirs: Any = next((each for each in opened if hasattr(each, "path")), None)
    if theirs is None:
        raise NotAdopted("no plugin of vcrpy's or cassetter's opened a cassette for it")
    path = Path(theirs.path)
    extra = [path.parent / name for marker in item.iter_markers("vcr") for name in marker.args]
    paths = tuple(each for each in dict.fromkeys([path, *extra]) if each.exists())
    if not paths or str(theirs.record_mode).lower().rpartition(".")[2] in ("all", "new_episodes", "rewrite"):
        raise NotAdopted("it has no cassette, or is being recorded")
    marks = Marks.of(item)
    settings = adapt(marks.settings(item, marks.files(item), None))
    cassette = _load(item, paths)
    return Lenient(settings, path, cassette, frozenset({Reach.responses}), lambda source: _Counted(source, theirs))


@lru_cache(1)
def _load(item: pytest.Item, paths: tuple[Path, ...]) -> Cassette:
    """Once for all the runs of one test."""
    try:
        return Cassette([exchange for each in paths for exchange in Cassette.load(each).exchanges])
    except CassetteError as error:
        raise NotAdopted(str(error)) from None
