"""A request as routing compares it, and which of two recordings it is more like."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from respkit.protocol.grammar import input_items, message_text
from respkit.protocol.values import Json, as_dict, dumps
from respkit.review.days import Day
from respkit.review.mask import Mask
from respkit.scrubbing.redactions import REDACTED, redact_like
from respkit.traffic import Request
from respkit.traffic.sameness import JUDGED_HEADERS, same

# Scripts that have no spaces count by the character.
_WORD = re.compile(r"[\u2e80-\U0010ffff]|[^\W_]+")


class Comparable:
    def __init__(self, request: Request, mask: Mask, history: Callable[[], list[Json]] | None = None) -> None:
        """`history` gives its input with the chain expanded, for a request that no session has seen."""
        self.request, self._mask, self._history = request, mask, history
        self._on_days: dict[frozenset[Day], Comparable] = {}

    def on_days(self, days: frozenset[Day]) -> Comparable:
        if days not in self._on_days:
            # Most requests have no date, and are spared the copy.
            has_date = any(day[:4].encode() in self.request.body or day[:4] in self.request.url for day in days)
            self._on_days[days] = Comparable(self.request, self._mask.on_days(days)) if has_date else self
        return self._on_days[days]

    @cached_property
    def body(self) -> Any:
        return self._mask.apply(self.request.payload)

    @cached_property
    def whole(self) -> list[Any]:
        request = self.request
        headers = {name: request.headers[name] for name in JUDGED_HEADERS if name in request.headers}
        return [*map(self._mask.apply, (request.parts.path, request.query, headers)), self.body, request.on_socket]

    def is_same_as(self, recorded: Comparable) -> bool:
        if _is_identical(self.request, recorded.request) or same(self.whole, recorded.whole):
            return True
        may_fit = recorded._has_marks and len(self._items) == len(recorded._items)
        return may_fit and same(redact_like(self.whole, recorded.whole), recorded.whole)

    @cached_property
    def _has_marks(self) -> bool:
        return REDACTED.encode() in dumps(self.whole)

    @cached_property
    def _items(self) -> list[dict[str, Any]]:
        body = as_dict(self.body)
        return input_items({"input": body.get("input", body.get("messages"))})

    @cached_property
    def _inherited(self) -> list[Json]:
        """A client that recovers may switch between a chain and the whole history."""
        if not self.request.fields.get("previous_response_id"):
            return []
        if self._history is None:
            return self.request.inherited or []
        history = self._history()
        return history[: len(history) - len(input_items(self.request.json))]

    @cached_property
    def follows(self) -> tuple[object, ...]:
        """The last things that the server said. They fix the point in a conversation, whatever the client adds."""
        latest_first = (self._inherited + self._items)[::-1]
        call_ids = (item.get("call_id") or item.get("tool_call_id") for item in latest_first)
        said = (message_text(item).strip() for item in latest_first if item.get("role") == "assistant")
        unknown_parent = None if self._inherited else as_dict(self.body).get("previous_response_id")
        return unknown_parent, next(filter(None, call_ids), None), next(said, None)

    @cached_property
    def features(self) -> frozenset[object]:
        return frozenset(_features([self.whole, self._inherited], ""))

    def likeness(self, recorded: Comparable) -> int:
        shared = len(self.features & recorded.features)
        return shared - (len(recorded.features) - shared)

    def prefers(self, one: Comparable, other: Comparable) -> bool:
        """Whether it has more of what sets `one` apart than of what sets `other` apart."""
        return self._share_of(one.features - other.features) > self._share_of(other.features - one.features)

    def _share_of(self, features: frozenset[object]) -> float:
        # If nothing sets a recording apart, it wins unless the request has most of what the other adds.
        return len(self.features & features) / len(features) if features else 0.5


def _is_identical(one: Request, other: Request) -> bool:
    """As most are. Then nothing has to be masked."""
    if one.json is None or one.url != other.url or not same(one.json, other.json):
        return False
    return list(map(one.headers.get, JUDGED_HEADERS)) == list(map(other.headers.get, JUDGED_HEADERS))


def _features(value: Any, key: str) -> Iterator[object]:
    """Each word and pair of words, and each other value with its key."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _features(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _features(each, key)
    elif isinstance(value, str) and key != "encrypted_content" and not value.startswith("data:"):
        words = _WORD.findall(value)
        yield from words
        yield from pairwise(words)
    else:
        yield key, value
