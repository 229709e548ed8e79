"""The difference between two transcripts, with each change under its path."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq

from respkit.protocol.values import printable

# The matcher is quadratic, so a longer change is shown whole.
_MAX_MATCHED = 2000
_WIDTH = 200


def diff(old: str, new: str) -> list[str]:
    """Lines that start with `-`, `+` or, for the path that leads to a change, a space."""
    lines: list[str] = []
    for before, after in zip_longest(old.split("\n\n"), new.split("\n\n"), fillvalue=""):
        if before != after:
            lines += _block(_split(before), _split(after))
    return [printable(line) for line in lines]


def _split(block: str) -> list[str]:
    return block.strip("\n").split("\n") if block.strip() else []


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of the common prefix."""
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))


def _block(old: list[str], new: list[str]) -> Iterator[str]:
    start = shared_length(old, new)
    end = shared_length(old[start:][::-1], new[start:][::-1])
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    changes = [("replace", 0, len(a), 0, len(b))]
    if len(a) + len(b) < _MAX_MATCHED:
        changes = list(SequenceMatcher(None, a, b, autojunk=False).get_opcodes())
    shown = -1
    for tag, a_from, a_to, b_from, b_to in changes:
        if tag != "equal" and (changed := a[a_from:a_to] or b[b_from:b_to]):
            yield from (f"  {old[at]}" for at in _path(old, start + a_from, changed[0]) if at > shown)
            shown = start + a_to - 1
            yield from (f"- {line}" for line in a[a_from:a_to])
            yield from (f"+ {line}" for line in b[b_from:b_to])


def _path(lines: list[str], position: int, changed: str) -> list[int]:
    def depth(line: str) -> int:
        return len(line) - len(line.lstrip())

    found, level = [], depth(changed)
    for at in reversed(range(position)):
        if depth(lines[at]) < level or at == 0:
            found.append(at)
            level = depth(lines[at])
    return found[::-1]


def shorten(lines: list[str], most: int = 30) -> list[str]:
    """For a failure message. Two long lines are cut to where they start to differ."""
    short = []
    for index, line in enumerate(lines[:most]):
        other = lines[index + 1 : index + 2] if line[0] == "-" else lines[index - 1 : index]
        same = shared_length(line[1:], other[0][1:]) if other else 0
        if len(line) > _WIDTH and same > _WIDTH // 2:
            line = f"{line[:40]}...{line[same - 30 :]}"
        short.append(line if len(line) <= _WIDTH else line[:_WIDTH] + "...")
    return short + ([f"  ... and {len(lines) - most} more lines"] if len(lines) > most else [])


def markdown(changes: dict[str, list[str]]) -> str:
    """For a pull request. Each fence is longer than any run of backticks inside it."""
    sections = []
    for name, lines in changes.items():
        body = "\n".join(lines)
        title = printable(name).replace("\n", " ")
        quote, fence = _backticks(title, 1), _backticks(body, 3)
        sections.append(f"#### {quote} {title} {quote}\n\n{fence}diff\n{body}\n{fence}")
    return "\n\n".join(sections)


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])
