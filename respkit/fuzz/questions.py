"""What a request asks, so that a retry can be told from a new request."""

from typing import Any

from respkit.fuzz.verdicts.requests import outline
from respkit.protocol.grammar import input_items
from respkit.protocol.values import Json, canonical
from respkit.review.mask import Mask
from respkit.traffic import Request

_SETTINGS = ("instructions", "tools", "text")


class Questions:
    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._history: list[Json] = []
        self._outline: list[Any] = []

    def of(self, request: Request) -> bytes:
        """The same for a request and its retry, also for another model, or with the whole history for a chain."""
        body = self._mask.apply(request.fields)
        if not request.creates:
            return canonical([request.method, request.route, body])
        unknown_parent = body.get("previous_response_id") if request.inherited is None else None
        history = self._mask.apply({"input": request.inherited or []}).get("input", []) + input_items(body)
        return canonical([request.warms_up, unknown_parent, self._outline_of(history), *map(body.get, _SETTINGS)])

    def _outline_of(self, history: list[Json]) -> list[Any]:
        """Most requests only add to the one before."""
        known = len(self._history)
        # What the assistant says next would be joined to what it said last.
        if history[:known] != self._history or (self._outline and self._outline[-1][0] == "assistant"):
            known, self._outline = 0, []
        self._history, self._outline = history, self._outline + outline(history[known:])
        return self._outline
