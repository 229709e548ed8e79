"""What the server has issued so far, so that an item sent back can be traced to it."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from respkit.protocol import Turn
from respkit.protocol.grammar import input_items, kind_of, message_text
from respkit.protocol.values import Json, as_str


class Issued(Struct, eq=False):
    number: int
    index: int
    item: Json
    turn: Turn
    request: Json
    reasoning: Issued | None
    """The last reasoning item before it in its response."""

    def sightings(self) -> list[tuple[str, str, str]]:
        """Each (event, id, blob) under which the server showed this item, the finished one first."""
        done = ("done", as_str(self.item.get("id")), as_str(self.item.get("encrypted_content")))
        seen = [(s.event, s.id, s.blob) for s in reversed(self.turn.sightings) if s.index == self.index]
        return [done, *seen]

    def has_id(self, item_id: object) -> bool:
        return bool(item_id) and (item_id == self.item.get("id") or any(item_id == s[1] for s in self.sightings()))

    def blob_event(self, blob: object) -> str | None:
        """The event that carried this blob, if any did."""
        if blob == self.item.get("encrypted_content"):
            return "done"
        return next((event for event, _, seen in self.sightings() if seen == blob), None)


class Chain(NamedTuple):
    """The items that `previous_response_id` brings, oldest first."""

    items: list[Json]
    whole: bool
    """False if the server holds more than we have seen."""


class Carrier(Struct, frozen=True):
    """What carries a request, and what that remembers."""

    on_socket: bool = False
    has_seen_parent: bool = False
    """The response that `previous_response_id` names came on this connection."""
    has_evicted_parent: bool = False
    lanes: int = 0
    """The named ones of this connection, with this request's."""
    was_too_big: bool = False
    """A server has closed a connection over the size of this very request."""


class Ledger:
    def __init__(self) -> None:
        self.responses: dict[str, tuple[Json, Turn]] = {}
        self.conversations: dict[str, Turn] = {}
        """The latest turn of each conversation."""
        self._count = 0
        self._by_mark: dict[str, list[Issued]] = defaultdict(list)
        self._by_content: dict[tuple[str, str], list[Issued]] = defaultdict(list)

    def add(self, request: Json, turn: Turn, number: int | None = None) -> list[Issued]:
        self._count += 1
        self.responses[turn.id] = request, turn
        if "conversation" in request:
            self.conversations[conversation_id(request)] = turn
        reasoning = None
        added = []
        for index, item in enumerate(turn.items):
            issued = Issued(number or self._count, index, item, turn, request, reasoning)
            added.append(issued)
            kind = kind_of(item)
            marks = [item.get("id"), item.get("encrypted_content")]
            for seen in turn.sightings:
                if seen.index == index:
                    marks += seen.id, seen.blob
            for mark in marks:
                if mark and isinstance(mark, str):
                    self._by_mark[mark].append(issued)
            if key := _content_key(item):
                self._by_content[kind, key].append(issued)
            if kind == "reasoning":
                reasoning = issued
        return added

    def source(self, item: Json) -> Issued | None:
        """The issued item that this one stands for: by its blob, id, call id or wording."""
        if not self._count or item.get("role") in ("user", "system", "developer"):
            return None
        kind = kind_of(item)
        for mark in (item.get("encrypted_content"), item.get("id")):
            if isinstance(mark, str) and mark in self._by_mark:
                for issued in reversed(self._by_mark[mark]):
                    if kind in (issued.item.get("type"), "item_reference"):
                        return issued
        found = self._by_content.get((kind, _content_key(item)))
        if not found:
            return None
        # Some hosts use the same call id in each turn.
        return next((i for i in reversed(found) if i.item.get("arguments") == item.get("arguments")), found[-1])

    def chain(self, body: Json) -> Chain:
        """What the server puts in front of this request's input."""
        steps: dict[str, list[Json]] = {}
        while (previous := as_str(body.get("previous_response_id"))) and previous in self.responses:
            if previous in steps:
                break
            body, turn = self.responses[previous]
            steps[previous] = input_items(body) + turn.items
        # A response that was only retrieved has no request on record.
        whole = bool(body) and not previous and not body.get("conversation")
        return Chain([item for step in reversed(steps.values()) for item in step], whole)


def conversation_id(body: Json) -> str:
    conversation = body.get("conversation")
    return as_str(conversation.get("id") if isinstance(conversation, dict) else conversation)


def _content_key(item: Json) -> str:
    return as_str(item.get("call_id")) or (message_text(item).strip() if "content" in item else "")
