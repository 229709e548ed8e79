"""What the server has issued so far, so that an item sent back can be traced to it."""

from collections import defaultdict
from dataclasses import dataclass

from respkit.protocol import Turn
from respkit.protocol.grammar import kind_of, message_text
from respkit.protocol.values import Json, as_str


@dataclass(eq=False)
class Issued:
    number: int
    index: int
    item: Json
    turn: Turn
    request: Json
    reasoning: "Issued | None"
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


class Ledger:
    def __init__(self) -> None:
        self.responses: dict[str, tuple[Json, Turn]] = {}
        self._count = 0
        self._index: dict[tuple[str, str], list[Issued]] = defaultdict(list)

    def add(self, request: Json, turn: Turn, number: int | None = None) -> list[Issued]:
        self._count += 1
        self.responses[turn.id] = request, turn
        reasoning = None
        added = []
        for index, item in enumerate(turn.items):
            issued = Issued(number or self._count, index, item, turn, request, reasoning)
            added.append(issued)
            kind = kind_of(item)
            keys = [("issued", value) for _, *values in issued.sightings() for value in values]
            keys += [(kind, as_str(item.get("call_id")) or _wording(item))]
            for key in dict.fromkeys(keys):
                if key[1]:
                    self._index[key].append(issued)
            if kind == "reasoning":
                reasoning = issued
        return added

    def source(self, item: Json) -> Issued | None:
        """The issued item that this one stands for: by its blob, id, call id or wording."""
        if not self._index or item.get("role") in ("user", "system", "developer"):
            return None
        kind = kind_of(item)
        for value in (item.get("encrypted_content"), item.get("id")):
            for issued in reversed(self._index.get(("issued", as_str(value)), ())):
                if kind in (issued.item.get("type"), "item_reference"):
                    return issued
        found = self._index.get((kind, as_str(item.get("call_id")) or _wording(item)))
        if not found:
            return None
        # Some hosts use the same call id in each turn.
        return next((i for i in reversed(found) if i.item.get("arguments") == item.get("arguments")), found[-1])


def _wording(item: Json) -> str:
    return message_text(item).strip()
