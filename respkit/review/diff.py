"""The difference between two transcripts, with each change under its path."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq

from respkit.protocol.values import printable

# The matcher is quadratic, so a longer change is shown whole.
_MAX_MATCHED = 2000
_LONG = 100
_WIDTH = 400
_WORDS_KEPT = 8
_WORD = re.compile(r"\w+|\s+|.")
_POSITION = re.compile(r"^\s*(?:\d+ +)?")

_Edit = tuple[str, int, int, int, int]


@dataclass(frozen=True)
class Hunk:
    path: tuple[str, ...]
    """The lines that lead to it."""
    removed: tuple[str, ...]
    added: tuple[str, ...]

    def lines(self, shown: Sequence[str] = ()) -> list[str]:
        """Each starts with `-`, `+` or, for the path, a space. `shown` is a path that need not be repeated."""
        removed, added = self.removed, self.added
        if len(removed) == len(added):
            pairs = list(map(_changed_words, removed, added, strict=True))
            removed, added = tuple(old for old, _ in pairs), tuple(new for _, new in pairs)
        lines = [f"  {line}" for line in self.path[shared_length(shown, self.path) :]]
        return [printable(line) for line in (*lines, *(f"- {x}" for x in removed), *(f"+ {x}" for x in added))]

    @property
    def key(self) -> tuple[object, ...]:
        """The same wherever one edit shows: in another request, or in a text that differs in other places."""
        if not (self.removed or self.added):
            return self.path
        removed, added = ([_POSITION.sub("", line) for line in lines] for lines in (self.removed, self.added))
        if len(removed) != len(added):
            return tuple(removed), tuple(added)
        return tuple(_edit_of(old, new) for old, new in zip(removed, added, strict=True))


@dataclass
class Change:
    """One edit, and the tests or files in which it shows."""

    hunk: Hunk
    places: list[str]


def grouped(hunks_by_place: Mapping[str, Iterable[Hunk]]) -> list[Change]:
    """The widest first."""
    changes: dict[object, Change] = {}
    for place, found in hunks_by_place.items():
        for hunk in found:
            change = changes.setdefault(hunk.key, Change(hunk, []))
            if change.places[-1:] != [place]:
                change.places.append(place)
    return sorted(changes.values(), key=lambda change: -len(change.places))


def by_places(changes: Iterable[Change]) -> dict[tuple[str, ...], list[Hunk]]:
    """Changes that show in the same places are shown together."""
    together: dict[tuple[str, ...], list[Hunk]] = {}
    for change in changes:
        together.setdefault(tuple(change.places), []).append(change.hunk)
    return together


def hunks(old: str, new: str) -> list[Hunk]:
    blocks = zip_longest(old.split("\n\n"), new.split("\n\n"), fillvalue="")
    return [hunk for before, after in blocks if before != after for hunk in _block(_split(before), _split(after))]


def lines_of(found: Sequence[Hunk]) -> list[str]:
    earlier_paths = [(), *(hunk.path for hunk in found)]
    return [line for hunk, shown in zip(found, earlier_paths, strict=False) for line in hunk.lines(shown)]


def diff(old: str, new: str) -> list[str]:
    return lines_of(hunks(old, new))


def _split(block: str) -> list[str]:
    return block.strip("\n").split("\n") if block.strip() else []


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the common prefix."""
    return sum(takewhile(bool, map(eq, one, other, strict=False)))


def _edits(old: Sequence[str], new: Sequence[str]) -> list[_Edit]:
    start = shared_length(old, new)
    end = shared_length(old[start:][::-1], new[start:][::-1])
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    edits: list[_Edit] = [("replace", 0, len(a), 0, len(b))] if a or b else []
    if len(a) + len(b) < _MAX_MATCHED:
        edits = list(SequenceMatcher(None, a, b, autojunk=False).get_opcodes())
    return [(tag, start + i, start + j, start + k, start + m) for tag, i, j, k, m in edits if tag != "equal"]


def _block(old: list[str], new: list[str]) -> Iterator[Hunk]:
    for _, old_from, old_to, new_from, new_to in _edits(old, new):
        removed, added = tuple(old[old_from:old_to]), tuple(new[new_from:new_to])
        path = _path(old, old_from, (removed or added)[0])
        # Neighbours that are still the same fields have changed for reasons of their own.
        alike = shared_length(list(map(_name, removed)), list(map(_name, added)))
        yield from (Hunk(path, (before,), (after,)) for before, after in zip(removed[:alike], added, strict=False))
        if removed[alike:] or added[alike:]:
            yield Hunk(path, removed[alike:], added[alike:])


def _name(line: str) -> str:
    return line.partition(":")[0]


def _path(lines: list[str], position: int, changed: str) -> tuple[str, ...]:
    def depth(line: str) -> int:
        return len(line) - len(line.lstrip())

    found, level = [], depth(changed)
    for at in reversed(range(position)):
        if depth(lines[at]) < level or at == 0:
            found.append(lines[at])
            level = depth(lines[at])
    return tuple(found[::-1])


def _edit_of(old: str, new: str) -> object:
    before, after = _WORD.findall(old), _WORD.findall(new)
    return _name(old)[:30] if _name(old) == _name(new) != old else "", *(
        ("".join(before[i:j]), "".join(after[k:m])) for _, i, j, k, m in _edits(before, after)
    )


def _changed_words(old: str, new: str) -> tuple[str, str]:
    """Of a long line, only its start and what is around each change."""
    if max(len(old), len(new)) <= _LONG:
        return old, new
    before, after = _WORD.findall(old), _WORD.findall(new)
    edits = _edits(before, after)
    return _around(before, [edit[1:3] for edit in edits]), _around(after, [edit[3:5] for edit in edits])


def _around(words: list[str], changed: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in [*changed, (len(words), len(words))]:
        same = words[position:start]
        if len(same) > 3 * _WORDS_KEPT:
            same = [*same[:_WORDS_KEPT], "...", *(same[-_WORDS_KEPT:] if start < len(words) else ())]
        pieces += same + words[start:end]
        position = end
    return "".join(pieces)


def shorten(lines: list[str], most: int = 30) -> list[str]:
    """For a failure message."""
    short = [line if len(line) <= _WIDTH else line[:_WIDTH] + "..." for line in lines[:most]]
    return short + ([f"  ... and {len(lines) - most} more lines"] if len(lines) > most else [])
