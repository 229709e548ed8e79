"""Compares what a test observed in two runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from respkit.fuzz.trial import RAW, Observation, Path


def _general(path: Path) -> Path:
    """Without the positions in lists. The first two steps say which value it is."""
    return path[:2] + tuple(step for step in path[2:] if not isinstance(step, int))


@dataclass(frozen=True)
class Noise:
    """What differs between two untouched runs."""

    baseline: Observation
    repeat: Observation

    @cached_property
    def _differing(self) -> list[Path]:
        one, other = self.baseline.leaves, self.repeat.leaves
        return [path for path in one.keys() | other.keys() if one.get(path) != other.get(path)]

    @cached_property
    def paths(self) -> set[Path]:
        return set(map(_general, self._differing))

    def hides(self, texts: Iterable[str]) -> bool:
        """Whether a value that holds the answer changes by itself, and so may have told of a failure unseen."""
        values = [str(self.baseline.leaves.get(path)) for path in self._differing]
        return any(text in value for text in texts for value in values)

    def alike(self, one: Observation, other: Observation) -> bool:
        return not self.differences(one, other)

    def differences(self, one: Observation, other: Observation) -> list[Path]:
        """A raw response inside an app's object always tells. A caller should not have to look there."""
        raw = {path for each in (one, other) for path, leaf in each.leaves.items() if leaf == RAW}
        return [
            path
            for path in one.leaves.keys() | other.leaves.keys()
            if one.leaves.get(path) != other.leaves.get(path) and path not in raw and _general(path) not in self.paths
        ]


def _sequences(observation: Observation) -> Iterable[list[str]]:
    """The strings that stand at one place in each member of a list, or in each value that a stream gave."""
    pieces: dict[Path, list[str]] = defaultdict(list)
    for path, leaf in observation.leaves.items():
        if isinstance(leaf, str):
            pieces[_general(path)].append(leaf)
    return pieces.values()


def strings(observation: Observation) -> set[str]:
    """Each string in it, and each that comes of joining those that a stream gave one by one."""
    return {text for each in _sequences(observation) for text in [*each, "".join(each)]}


def shows_it_growing(observation: Observation, streamed: str) -> bool:
    """Whether it holds the answer so far at several points: as a text, or as objects that are filled in."""
    for each in _sequences(observation):
        stages = [text for text in each if text]
        if len(stages) > 2 and stages[-1] in streamed and all(new.startswith(old) for old, new in pairwise(stages)):
            return True
    return False


def squeezed(texts: Iterable[str]) -> set[str]:
    """A client may join parts with white space of its own."""
    return {"".join(text.split()) for text in texts} - {""}


def as_far_as(baseline: Observation, failed: Observation) -> Observation:
    """A test that failed has not seen what comes after that line."""
    names = {path[:2] for path in failed.leaves}

    def was_reached(path: Path) -> bool:
        return int(path[1]) <= failed.last_line if path[0] == "returned" else path[:2] in names

    return Observation({path: leaf for path, leaf in baseline.leaves.items() if was_reached(path)})


def shows_any(seen: set[str], tokens: Iterable[str]) -> bool:
    """A short token has to stand alone."""
    return any(token in seen or (len(token) >= 8 and any(token in text for text in seen)) for token in tokens)
