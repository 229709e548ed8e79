"""The events of a tool's item between `added` and `done`: its progress, and the field that it streams."""

from collections.abc import Callable, Iterator
from typing import Any

from respkit.protocol.facts import Item, Streamed
from respkit.protocol.values import Json, as_dict, as_str, clone

Split = Callable[[str], list[str]]

_ENDINGS = ("completed", "failed")


def before_streaming(item: Json, facts: Item) -> Json:
    """The item as `output_item.added` shows it."""
    if not facts.streams or not (value := _read(item, facts.streams)):
        return item
    holder = copy = clone(item)
    for key in facts.streams.path[:-1]:
        holder = holder[key]
    holder[facts.streams.path[-1]] = [] if isinstance(value, list) else ""
    return copy


def tool_events(item: Json, facts: Item, place: Json, split: Split) -> Iterator[Json]:
    def stage(name: str, **fields: Any) -> Json:
        return {"type": f"response.{item['type']}.{name}", **place, **fields}

    if "in_progress" in facts.stages:
        yield stage("in_progress")
    if facts.streams:
        yield from _field_events(_read(item, facts.streams), facts.streams, place, split)
    for name in facts.stages:
        # A preview comes only on request, and the finished item does not hold one.
        if name not in ("in_progress", "partial_image", *_ENDINGS):
            yield stage(name)
    ending = "failed" if item.get("error") else as_str(item.get("status")) or "completed"
    if ending in _ENDINGS and ending in facts.stages:
        yield stage(ending)


def _read(item: Json, streamed: Streamed) -> Any:
    value: Any = item
    for key in streamed.path:
        value = as_dict(value).get(key)
    return value


def _field_events(value: Any, streamed: Streamed, place: Json, split: Split) -> Iterator[Json]:
    def event(ending: str, at: Json, **fields: Any) -> Json:
        return {"type": f"{streamed.event}.{ending}", **at, **fields}

    if isinstance(value, str):
        yield from (event("delta", place, delta=delta) for delta in split(value))
        yield event("done", place, **{streamed.path[-1]: value})
    elif isinstance(value, list) and streamed.index:
        for position, entry in enumerate(value):
            at = place | {streamed.index: position}
            if isinstance(entry, str):
                # OpenAI sends no item id with a command.
                del at["item_id"]
                yield event("added", at, command="")
                yield from (event("delta", at, delta=delta) for delta in split(entry))
                yield event("done", at, command=entry)
            else:
                yield event(
                    "delta",
                    at,
                    delta={key: text for key, text in as_dict(entry).items() if text and isinstance(text, str)},
                )
                yield event("done", at, output=[entry])
