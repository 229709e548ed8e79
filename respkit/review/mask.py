"""The user's own volatile values, such as clocks and generated ids."""

import re
from collections.abc import Iterable
from copy import copy
from typing import Any

from respkit.protocol.values import map_strings
from respkit.review import days
from respkit.review.days import Day

_PATH = re.compile(r"[^.\[\]]+(?:\.[^.\[\]]+|\[(?:\d+|\*)\])*")
_ISSUED_ID = re.compile(r"(?:resp|rs|msg|fc|ctc|ws|call)_\w+")


class Mask:
    """`ignore` holds paths such as `metadata.run` or `input[*].output`. `hide` holds regular expressions."""

    def __init__(self, ignore: Iterable[str] = (), hide: Iterable[str] = ()) -> None:
        self._days: frozenset[Day] = frozenset()
        self._paths = []
        for path in ignore:
            if not _PATH.fullmatch(path):
                raise ValueError(f"Cannot ignore {path!r}. Write a path such as `metadata.run` or `input[*].output`.")
            self._paths.append(re.findall(r"[^.\[\]]+", path))
        try:
            self._patterns = [re.compile(pattern) for pattern in hide]
        except re.error as error:
            raise ValueError(f"Cannot hide {error.pattern!r}: {error}.") from None

    def on_days(self, today: Iterable[Day]) -> Mask:
        """One to which each of these dates is `today`."""
        mask = copy(self)
        mask._days = frozenset(today)
        return mask

    def without_days(self, text: str) -> str:
        return days.without(text, self._days)

    def apply(self, body: Any) -> Any:
        # The Agents SDK makes this key up anew for each run.
        if isinstance(body, dict) and str(body.get("prompt_cache_key")).startswith("agents-sdk:run:"):
            body = _without(body, ["prompt_cache_key"])
        for path in self._paths:
            body = _without(body, path)
        return map_strings(body, self._hide) if self._patterns or self._days else body

    def _hide(self, text: str) -> str:
        # The server's ids are named by where they came from anyway, and hidden they could not be traced.
        if not _ISSUED_ID.fullmatch(text):
            for pattern in self._patterns:
                text = pattern.sub("<hidden>", text)
        return self.without_days(text)


def _without(value: Any, path: list[str]) -> Any:
    step, *rest = path
    if isinstance(value, dict):
        if not rest:
            return {key: each for key, each in value.items() if step not in ("*", key)}
        return {key: _without(each, rest) if step in ("*", key) else each for key, each in value.items()}
    if isinstance(value, list):
        return [
            each if step not in ("*", str(index)) else _without(each, rest) if rest else {"type": "ignored"}
            for index, each in enumerate(value)
        ]
    return value
