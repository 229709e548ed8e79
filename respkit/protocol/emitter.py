"""The parser's inverse: a response object as the events that OpenAI would send."""

import re
from collections.abc import Iterator, Mapping

from respkit.protocol import grammar
from respkit.protocol.grammar import PARTS, Channel
from respkit.protocol.table import ITEMS
from respkit.protocol.tool_events import before_streaming, tool_events
from respkit.protocol.values import Json, as_str, clone, dicts

_TOKEN = re.compile(r"\s*\w{1,12}|\s*\W{1,3}")
_MAX_DELTAS = 400

Pieces = Mapping[str, list[str]]


def emit(response: Json, pieces: Pieces | None = None) -> list[Json]:
    """`pieces` gives the deltas for texts that are to keep their recorded ones."""
    opening = unfinished(response, "in_progress")
    events: list[Json] = [{"type": f"response.{name}", "response": opening} for name in ("created", "in_progress")]
    for index, item in enumerate(dicts(response.get("output"))):
        events += _item_events(item, index, pieces or {})
    status = as_str(response.get("status")) or "completed"
    if status not in grammar.UNFINISHED:
        events.append({"type": f"response.{status}", "response": response})
    return renumber(clone(events))


def unfinished(response: Json, status: str) -> Json:
    """The response as it was before any output."""
    return response | {
        "status": status,
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }


def renumber(events: list[Json]) -> list[Json]:
    for number, event in enumerate(events):
        event["sequence_number"] = number
    return events


def split(text: str) -> list[str]:
    if len(text) <= 8 * _MAX_DELTAS:
        return _TOKEN.findall(text)
    size = len(text) // _MAX_DELTAS
    return [text[start : start + size] for start in range(0, len(text), size)]


def _item_events(item: Json, index: int, pieces: Pieces) -> Iterator[Json]:
    channels = grammar.channels_of(item)
    empty = {c.parts or c.field: [] if c.parts else "" for c in channels if (c.parts or c.field) in item}
    status = {"status": "in_progress"} if "status" in item else {}
    tool = None if channels else ITEMS.get(as_str(item.get("type")))
    opening = before_streaming(item, tool) if tool else item | empty
    yield {"type": grammar.ADDED, "output_index": index, "item": opening | status}
    place = {"item_id": item.get("id") or item.get("call_id"), "output_index": index}
    if tool:
        yield from tool_events(item, tool, place, lambda text: pieces.get(text) or split(text))
    for field in dict.fromkeys(channel.parts for channel in channels):
        if not field:
            yield from _text_events(channels[0], channels[0].read(item), place, pieces)
        for position, part in enumerate(dicts(item.get(field))):
            if (channel := PARTS.get(as_str(part.get("type")))) in channels and channel:
                yield from _part_events(channel, part, place | {channel.index: position}, pieces)
    yield {"type": grammar.DONE, "output_index": index, "item": item}


def _part_events(channel: Channel, part: Json, place: Json, pieces: Pieces) -> Iterator[Json]:
    yield {"type": f"{channel.part_event}.added", **place, "part": channel.make_part("")}
    *deltas, final = _text_events(channel, as_str(part.get(channel.field)), place, pieces)
    yield from deltas
    for position, annotation in enumerate(dicts(part.get("annotations"))):
        added = {"annotation_index": position, "annotation": annotation}
        yield {"type": f"{channel.event}.annotation.added", **place, **added}
    yield final
    yield {"type": f"{channel.part_event}.done", **place, "part": part}


def _text_events(channel: Channel, text: str, place: Json, pieces: Pieces) -> Iterator[Json]:
    place = place | ({"logprobs": []} if channel is grammar.TEXT else {})
    for delta in pieces.get(text) or split(text):
        yield {"type": f"{channel.event}.delta", **place, "delta": delta}
    yield {"type": f"{channel.event}.done", **place, channel.field: text}
