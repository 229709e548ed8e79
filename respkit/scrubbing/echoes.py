"""Finds the secrets that are known so far wherever else they turn up."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote

from respkit.protocol.values import dumps
from respkit.scrubbing.evidence import Secret, SecretKind, Span
from respkit.scrubbing.looks import looks_random

# Searching for each one takes time that grows with their number. So only the first few are found
# in the middle of a word. The others, such as the cookies of a long session, are looked up by word.
_FEW = 64
_WORD = re.compile(r"[A-Za-z0-9]+")
_WORD_OR_ESCAPE = re.compile(r"\\[nrt]|%[0-9A-F]{2}|([A-Za-z0-9]+)")


def is_distinctive(secret: Secret) -> bool:
    """Whether the same text elsewhere is this secret, and no coincidence. Local keys are words like `test`."""
    value = secret.value
    if secret.kind is SecretKind.cookie:
        return looks_random(value)
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= 16 or has_both or "@" in value


class Echoes:
    def __init__(self) -> None:
        self._few: dict[str, Secret] = {}
        self._by_word: dict[str, dict[str, Secret]] = defaultdict(dict)

    def add(self, secret: Secret) -> None:
        value = secret.value.encode(errors="replace").decode()
        for spelling in {value, quote(value, safe=""), dumps(value).decode()[1:-1]}:
            words = [word for word in _WORD_OR_ESCAPE.findall(spelling) if word]
            if len(self._few) < _FEW or not words:
                self._few[spelling] = secret
            else:
                self._by_word[max(words, key=len)][spelling] = secret

    def find(self, text: str) -> Iterator[Span]:
        candidates = list(self._few.items())
        if self._by_word:
            words = {*_WORD.findall(text), *_WORD_OR_ESCAPE.findall(text)}
            candidates += [pair for word in words if word in self._by_word for pair in self._by_word[word].items()]
        for spelling, secret in candidates:
            start = text.find(spelling)
            while start >= 0:
                yield Span(start, start + len(spelling), secret)
                start = text.find(spelling, start + len(spelling))

    def has_part(self, fragment: str) -> bool:
        return any(fragment in spelling for spelling in self._few)
