"""Builds output items from events whose ids and indexes cannot all be trusted."""

from collections import defaultdict, deque
from typing import Any

from respkit.protocol.grammar import Channel, channels_of, parts_of
from respkit.protocol.turn import Sighting
from respkit.protocol.values import Json, as_str

# What a finished item may leave out although its `added` event had it.
_INHERITED = ("call_id", "name", "namespace", "phase")


class Buffer:
    """One channel of one item. Parts are told apart by their events, since their indexes can be wrong."""

    def __init__(self) -> None:
        self.parts: list[list[str]] = []
        self.closed = 0
        self.sent: list[str] = []

    def add(self, text: str) -> None:
        if self.closed == len(self.parts):
            self.parts.append([])
        self.parts[-1].append(text)
        self.sent.append(text)

    def close_part(self, final: str) -> str:
        """Settle the oldest open part. Returns the text that a listener still lacks."""
        if self.closed == len(self.parts):
            if self.parts and self.parts[-1] == [final]:
                return ""
            self.parts.append([])
        self.parts[self.closed] = [final or "".join(self.parts[self.closed])]
        self.closed += 1
        return self.unsent("".join([part[0] for part in self.parts[: self.closed]]))

    def unsent(self, whole: str) -> str:
        sent = "".join(self.sent)
        rest = whole[len(sent) :] if whole.startswith(sent) else ""
        self.sent = [sent, rest]
        return rest


class Slot:
    """All that was seen of one item."""

    def __init__(self, number: int, kind: str, index: int | None) -> None:
        self.number = number
        self.kind = kind
        self.index = index
        self.ids: list[str] = []
        self.added: Json | None = None
        self.done: Json | None = None
        self.terminal: Json | None = None
        self.buffers: dict[Channel, Buffer] = defaultdict(Buffer)

    def item(self, completed: bool) -> Json:
        final = self.done or self.terminal
        item = dict(final or self._unfinished(completed))
        for other in filter(None, (self.terminal, self.added)):
            for key in _INHERITED:
                if other.get(key) and not item.get(key):
                    item[key] = other[key]
        if self.terminal and self.terminal.get("encrypted_content") and not item.get("encrypted_content"):
            item["encrypted_content"] = self.terminal["encrypted_content"]
        channels = channels_of(item)
        # The channels that fill one list of parts stand or fall together.
        settled = [channel.parts for channel in channels if channel.read(final)] if final else []
        for channel in channels:
            if channel.parts not in settled:
                self._fill(item, channel)
        return item

    def _unfinished(self, completed: bool) -> Json:
        item = dict(self.added or {"type": self.kind} | ({"id": self.ids[0]} if self.ids else {}))
        # The blob in `added` is provisional.
        item.pop("encrypted_content", None)
        closed = self.buffers and all(0 < b.closed == len(b.parts) for b in self.buffers.values())
        item["status"] = "completed" if completed or closed else "incomplete"
        return item | ({"role": "assistant"} if self.kind == "message" else {})

    def _fill(self, item: Json, channel: Channel) -> None:
        streamed = self.buffers[channel].parts if channel in self.buffers else []
        texts = [text for part in streamed if (text := "".join(part))]
        if self.terminal and (text := channel.read(self.terminal)):
            texts = [text]
        if texts and channel.parts:
            others = [part for part in parts_of(item, channel.parts) if part.get("type") != channel.part]
            item[channel.parts] = others + [channel.make_part(text) for text in texts]
        elif texts:
            item[channel.field] = "".join(texts)

    def sightings(self, position: int, item: Json) -> list[Sighting]:
        found, final = [], _marks(item)
        for event, seen in (("added", self.added), ("terminal", self.terminal)):
            if seen and (marks := _marks(seen)) != final:
                found.append(Sighting(position, event, *marks))
        return found


def _marks(item: Json) -> tuple[str, str]:
    return as_str(item.get("id")), as_str(item.get("encrypted_content"))


def _ids(item: Json) -> list[str]:
    return list(filter(None, (as_str(item.get("id")), as_str(item.get("call_id")))))


class Assembly:
    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self._by_index: dict[int, Slot] = {}
        self._by_id: dict[str, Slot] = {}
        self._latest: dict[str, Slot] = {}

    def find(self, kind: str, index: Any, ids: list[str]) -> Slot:
        """The item that an event belongs to: by index, else by id, else the open one, else a new one."""
        index = index if type(index) is int else None
        placed = None if index is None else self._by_index.get(index)
        if placed and placed.kind != kind:
            placed = None
        if placed and (not ids or ids[0] in placed.ids):
            return placed
        for item_id in ids:
            # A known id wins over an index that two items share.
            named = self._by_id.get(item_id)
            if named and named.kind == kind and (placed or not named.done or index in (None, named.index)):
                return named
        if placed and not placed.done:
            return self._name(placed, ids)
        latest = self._latest.get(kind)
        if latest and not latest.done and None in (index, latest.index) and (latest.added or not ids):
            return self._name(latest, ids)
        return self._open(kind, index, ids)

    def add(self, item: Json, index: Any) -> None:
        kind, ids = as_str(item.get("type")), _ids(item)
        index = index if type(index) is int else None
        slot = self._by_id.get(ids[0]) if ids else None
        if not slot or slot.kind != kind or slot.index != index:
            slot = self._open(kind, index, ids)
        slot.added = item

    def finish(self, item: Json, index: Any) -> Slot:
        ids = _ids(item)
        slot = self.find(as_str(item.get("type")), index, ids)
        slot.done = item
        return self._name(slot, ids)

    def ordered(self, terminal: list[Json]) -> list[Slot]:
        """The streamed items, completed by the terminal output and in its order."""
        streamed = list(self.slots)
        if all(slot.index is not None for slot in streamed):
            streamed.sort(key=lambda slot: slot.index or 0)
        listed = list(map(self._claim, terminal))
        # Ids can differ in the terminal event. Then the nth item of a type is still the nth.
        spare: dict[str, deque[Slot]] = defaultdict(deque)
        for slot in streamed:
            if slot.terminal is None:
                spare[slot.kind].append(slot)
        slots = []
        for item, claimed in zip(terminal, listed, strict=True):
            kind = as_str(item.get("type"))
            slot = claimed or (spare[kind].popleft() if spare[kind] else self._open(kind, None, []))
            slot.terminal = item
            slots.append(slot)
        for position, slot in enumerate(streamed):
            if slot.terminal is None:
                slots.insert(position, slot)
        return slots

    def _claim(self, item: Json) -> Slot | None:
        for item_id in _ids(item):
            slot = self._by_id.get(item_id)
            if slot and slot.terminal is None and slot.kind == item.get("type"):
                slot.terminal = item
                return slot
        return None

    def _open(self, kind: str, index: int | None, ids: list[str]) -> Slot:
        slot = self._latest[kind] = Slot(len(self.slots), kind, index)
        self.slots.append(slot)
        if index is not None:
            self._by_index[index] = slot
        return self._name(slot, ids)

    def _name(self, slot: Slot, ids: list[str]) -> Slot:
        # Two ids are enough to know an item by, and some hosts mint one for each event.
        slot.ids = (slot.ids + ids)[:2]
        for item_id in ids:
            known = self._by_id.get(item_id)
            if known is None or known.kind != slot.kind:
                self._by_id[item_id] = slot
        return slot
