"""Tells a clock or a random id in a changed request, and which setting would let it differ."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

_PATTERNS = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\b\d?\d:\d\d(:\d\d)?( [AP]M)?",
    r"\b[12]\d{9}(\.\d+|\d{3}|\d{9})?\b",
    r"[0-9a-f]{8,}",
)


def setting_for(pairs: Iterable[tuple[Any, Any]]) -> str:
    """Each pair is a recorded body and the one that was sent for it. Empty if no difference looks volatile."""
    ignore: dict[str, None] = {}
    hide: dict[str, None] = {}
    for recorded, sent in pairs:
        for path, old, new in _differences("", recorded, sent):
            patterns = _explaining(str(old), str(new))
            is_whole = len(patterns) == 1 and re.fullmatch(patterns[0], str(new))
            if patterns and path and (not isinstance(new, str) or (is_whole and "[" not in path)):
                ignore[re.sub(r"\[\d+\]", "[*]", path)] = None
            else:
                hide |= dict.fromkeys(patterns)
    settings = [f"ignore={json.dumps(list(ignore))}"] if ignore else []
    if hide:
        settings.append("hide=[" + ", ".join(f'r"{pattern}"' for pattern in hide) + "]")
    return ", ".join(settings)


def _explaining(old: str, new: str) -> list[str]:
    """The patterns that differ in what they match, if hiding them leaves nothing else."""
    needed = []
    for pattern in _PATTERNS:
        if [each[0] for each in re.finditer(pattern, old)] != [each[0] for each in re.finditer(pattern, new)]:
            needed.append(pattern)
            old, new = re.sub(pattern, "", old), re.sub(pattern, "", new)
    return needed if old == new else []


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in [key for key in old if key in new]:
            yield from _differences(f"{path}.{key}" if path else key, old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list):
        for index, (before, after) in enumerate(zip(old, new, strict=False)):
            yield from _differences(f"{path}[{index}]", before, after)
    elif old != new and isinstance(old, str | int | float) and isinstance(new, str | int | float):
        yield path, old, new
