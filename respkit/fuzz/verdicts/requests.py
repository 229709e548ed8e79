"""What a request means, without what may differ between two runs that mean the same."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from respkit.fuzz.trial import Call
from respkit.protocol.grammar import RESULTS, call_key, is_call, kind_of, message_text, parts_of
from respkit.protocol.values import Json, as_str, brief, try_loads
from respkit.quirks.definition import ADDED_TAG
from respkit.review.diff import shared_length

# The server chose these, and a variation may have chosen otherwise. The rules judge ids and blobs.
_THE_SERVERS = ("id", "status", "encrypted_content")


def outline(history: Iterable[Json]) -> list[Any]:
    """The same for a chain and for the whole history, where a client may leave out reasoning and optional fields."""
    return [_in_outline(meaning) for meaning in meanings(history) if meaning[0] != "reasoning"]


def _in_outline(meaning: list[Any]) -> list[Any]:
    if isinstance(fields := meaning[1], dict):
        return [meaning[0], fields.get("call_id"), fields.get("output")]
    return meaning[:2]


def meanings(history: Iterable[Json]) -> list[Any]:
    found: list[Any] = []
    for item in history:
        if ADDED_TAG in f"{item.get('id')} {item.get('encrypted_content')}" or kind_of(item) == "context_note":
            continue
        meaning = _meaning(item)
        if meaning[0] == "assistant" and found and found[-1][0] == "assistant" and found[-1][2:] == meaning[2:]:
            # Parts of one message may go back as several messages.
            found[-1] = [meaning[0], found[-1][1] + meaning[1], *meaning[2:]]
        else:
            found.append(meaning)
    # The API pairs outputs with their calls by id, so those that stand together may come in any order.
    runs = groupby(found, lambda meaning: as_str(meaning[0]) in RESULTS)
    return [*(sorted(run, key=_call_id) if are_outputs else run) for are_outputs, run in runs]


def _call_id(output: list[Any]) -> str:
    return call_key(output[1])


def _meaning(item: Json) -> list[Any]:
    kind = kind_of(item)
    if kind == "message" and item.get("role") == "assistant":
        return ["assistant", "".join(message_text(item).split()), *filter(None, [item.get("phase")])]
    if kind == "message":
        return [item.get("role"), [part.get("text", part) for part in parts_of(item)]]
    if kind == "reasoning":
        return [kind, "with its blob" if item.get("encrypted_content") else ""]
    fields = {key: value for key, value in item.items() if key not in _THE_SERVERS and value is not None}
    if is_call(item) and "arguments" in item:
        fields["arguments"] = try_loads(as_str(item["arguments"])) or item["arguments"]
    return [kind, fields]


def _sent_in_place_of(new: object, old: object, call: Call) -> str:
    """Each from a little before where the two start to differ."""
    texts = [brief(value, 10**9) for value in (new, old)]
    start = max(shared_length(*texts) - 30, 0)
    now, before = (("..." if start else "") + text[start : start + 90] for text in texts)
    return f"sent {now} in request {call.number}, in place of {before}"


def _differ_only_in_form(one: Sequence[Json], other: Sequence[Json]) -> bool:
    """Without reading the end that they share, which is most of a long conversation."""
    shared = shared_length(one[::-1], other[::-1])
    return meanings(one[: len(one) - shared]) == meanings(other[: len(other) - shared])


def changed_history(call: Call, untouched: Call, repeat: Call) -> str | None:
    read = meanings if call.is_chained == untouched.is_chained else outline
    if _differ_only_in_form(call.history, untouched.history):
        return None
    now, usual, again = read(call.history), read(untouched.history), read(repeat.history)
    for new, old, other in zip(now, usual, again, strict=False):
        if old == other and new != old:
            return _sent_in_place_of(new, old, call)
    if len(now) != len(usual) == len(again):
        return f"gave the model {len(now)} items in request {call.number}, in place of {len(usual)}"
    return None


def changed_setting(call: Call, untouched: Call, repeat: Call) -> str | None:
    for name in sorted(call.settings.keys() | untouched.settings.keys()):
        new, old = call.settings.get(name), untouched.settings.get(name)
        if old == repeat.settings.get(name) and new != old:
            return _sent_in_place_of({name: new}, {name: old}, call)
    return None


def repeated_item(call: Call, untouched: Call) -> str | None:
    now, usual = meanings(call.history), meanings(untouched.history)
    for meaning in usual:
        if now.count(meaning) > usual.count(meaning):
            return f"sent {brief(meaning)} twice when it tried request {call.number} again"
    return None
