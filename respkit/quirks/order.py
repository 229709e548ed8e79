"""Quirks in which events come, and in what order. They are numbered again afterwards."""

import random
from collections.abc import Callable
from functools import partial
from itertools import groupby, zip_longest

from respkit.protocol.grammar import ADDED, ARGUMENTS, DELTAS, DONE, FINALS, PART_ADDED, PART_DONE, TEXT, is_call
from respkit.protocol.values import Json, as_dict, clone
from respkit.quirks.definition import Draft, Effect, Stage, need, quirk

_same = partial(quirk, Stage.order, Effect.same)
_broken = partial(quirk, Stage.order, Effect.answer, "broken")
_ROUTE = "Route each event by its `output_index`, not to the latest item."
_FINAL = "Use the final value when no delta came."
_JOIN = "Join the deltas, however they are cut."
_SKIP = "Skip events of types that you do not know."


def _tracks(draft: Draft, wanted: Callable[[Json], bool] = lambda item: True) -> list[list[Json]]:
    """The events of each item that is wanted."""
    found: dict[int, list[Json]] = {}
    for event in draft.events:
        if isinstance(event.get("output_index"), int):
            found.setdefault(event["output_index"], []).append(event)
    return [track for track in found.values() if wanted(as_dict(track[0].get("item")))]


def _interleave(draft: Draft, tracks: list[list[Json]], form: int) -> None:
    """Items keep the order in which they open, so their indexes still count up."""
    need(len(tracks) > 1 and tracks[-1][0]["output_index"] - tracks[0][0]["output_index"] == len(tracks) - 1)
    start = [event is tracks[0][0] for event in draft.events].index(True)
    if form == 0:
        mixed = [event for turn in zip_longest(*tracks) for event in turn if event]
    elif form == 1:
        mixed = [track[0] for track in tracks] + [event for track in reversed(tracks) for event in track[1:]]
    else:
        mixed = _merged(tracks, random.Random(form))
    draft.drop(mixed)
    draft.events[start:start] = mixed


def _merged(tracks: list[list[Json]], chance: random.Random) -> list[Json]:
    """Any legal order. Each item has a pace of its own, so that a late one may well close first."""
    paces = [chance.random() + 0.05 for _ in tracks]
    taken = [0] * len(tracks)
    mixed = []
    while ready := [n for n, track in enumerate(tracks) if taken[n] < len(track) and (n == 0 or taken[n - 1])]:
        (chosen,) = chance.choices(ready, [paces[n] for n in ready])
        mixed.append(tracks[chosen][taken[chosen]])
        taken[chosen] += 1
    return mixed


def _close_last(draft: Draft, events: list[Json]) -> None:
    before = list(draft.events)
    draft.drop(events)
    draft.events[-1:-1] = events
    need(draft.events != before)


def _resplit(draft: Draft, size: int | None) -> None:
    draft.where(".delta")
    events: list[Json] = []
    for key, run in groupby(draft.events, lambda e: e["type"] in DELTAS and (e["type"], e.get("output_index"))):
        group = list(run)
        text = "".join(event["delta"] for event in group) if key else ""
        # A long text would take long and show nothing more.
        step = max(size, len(text) // 200) if size else len(text)
        events += [group[0] | {"delta": text[at : at + step]} for at in range(0, len(text), step)] if text else group
    draft.events = clone(events)


@_same("documented", _JOIN)
def one_delta(draft: Draft, form: int) -> None:
    """Each text comes in a single delta."""
    _resplit(draft, None)


@_same("documented", _JOIN)
def tiny_deltas(draft: Draft, form: int) -> None:
    """Each delta holds one character."""
    _resplit(draft, 1)


@_same("legal", _JOIN)
def empty_delta(draft: Draft, form: int) -> None:
    """A delta is the empty string."""
    first = draft.where(*DELTAS)[0]
    draft.events.insert(draft.events.index(first), first | {"delta": ""})


@_same("chatgpt, llama.cpp", _ROUTE, default=True, forms=(0, 1))
def interleaved_calls(draft: Draft, form: int) -> None:
    """The events of parallel calls interleave, and the calls close in any order."""
    _interleave(draft, _tracks(draft, is_call), form)


@_same("openrouter, xai", _ROUTE, forms=(0, 1))
def overlapping_items(draft: Draft, form: int) -> None:
    """All items are open at once, and their events interleave. They close in any order."""
    _interleave(draft, _tracks(draft), form)


@_same("openrouter, xai, llama.cpp", "Order items by `output_index`, not by when they close.")
def reasoning_closes_late(draft: Draft, form: int) -> None:
    """The reasoning item closes after the items that follow it."""
    _close_last(draft, [event for event in draft.where(DONE) if event["item"].get("type") == "reasoning"])


@_same("llama.cpp", _ROUTE)
def all_close_last(draft: Draft, form: int) -> None:
    """Every closing event comes at the end, after all deltas."""
    _close_last(draft, draft.where(DONE, *FINALS, *PART_DONE))


@_same("xai", _FINAL)
def no_text_deltas(draft: Draft, form: int) -> None:
    """The text comes only in the closing events."""
    draft.drop(draft.where(f"{TEXT.event}.delta"))


@_same("openai, lmstudio", _FINAL)
def no_argument_deltas(draft: Draft, form: int) -> None:
    """A call's arguments come only in the closing events."""
    draft.drop(draft.where(f"{ARGUMENTS.event}.delta"))


@_same("litellm", "Open the item when its first event comes.", group="identity")
def no_item_added(draft: Draft, form: int) -> None:
    """Deltas come with no `output_item.added` before them."""
    draft.drop(draft.where(ADDED, *PART_ADDED))


@_same("litellm", "Open the part when its first delta comes.")
def no_part_events(draft: Draft, form: int) -> None:
    """There are no `content_part` or `summary_part` events."""
    draft.drop(draft.where(*PART_ADDED, *PART_DONE))


@_same("gateways", "Complete the items from the terminal event's output.", group="finals")
def no_item_done(draft: Draft, form: int) -> None:
    """No item is closed with `output_item.done`."""
    draft.drop(draft.where(DONE))


@_same("llama.cpp, gateways", "Take the final value from `output_item.done`.")
def no_value_done(draft: Draft, form: int) -> None:
    """There is no `output_text.done` or `function_call_arguments.done`."""
    draft.drop(draft.where(*FINALS))


@_same("gateways", "Do not wait for `response.created`. A resumed stream has none either.")
def no_created(draft: Draft, form: int) -> None:
    """The stream starts with no `response.created`."""
    draft.drop(draft.where("response.created", "response.in_progress"))


@_same("openai, chatgpt, openrouter", _SKIP, forms=(1, 4))
def keepalive(draft: Draft, form: int) -> None:
    """A `keepalive` event, which is in no specification, comes in mid-stream."""
    need(len(draft.events) > 1)
    draft.events.insert(1 + form % (len(draft.events) - 1), {"type": "keepalive"})


@_same("legal", _SKIP)
def keepalive_first(draft: Draft, form: int) -> None:
    """A `keepalive` event comes before `response.created`."""
    draft.events.insert(0, {"type": "keepalive"})


@_same("openai", _SKIP)
def unknown_event(draft: Draft, form: int) -> None:
    """An event has a type that is newer than the client, and a `delta` that is an object."""
    draft.events.insert(-1, {"type": "response.context_note.delta", "delta": {"note": "new"}})


@_broken("Keep one call for each `call_id`.")
def done_twice(draft: Draft, form: int) -> None:
    """An item's `output_item.done` comes twice."""
    last = draft.where(DONE)[-1]
    draft.events.insert(draft.events.index(last), clone(last))


@_broken("Let the final value win.", group="identity")
def delta_after_done(draft: Draft, form: int) -> None:
    """A delta comes after its item is done."""
    draft.where(DONE)
    draft.events.insert(-1, draft.where(*DELTAS)[-1] | {"delta": "!"})


@_broken("Let the final value win.")
def wrong_deltas(draft: Draft, form: int) -> None:
    """The deltas do not add up to the final value."""
    draft.where(f"{TEXT.event}.delta", f"{ARGUMENTS.event}.delta")[0]["delta"] += "~"


@_broken("Complete the items from the terminal event's output.", group="finals")
def hidden_calls(draft: Draft, form: int) -> None:
    """The stream shows no calls. They appear only in the terminal event."""
    draft.drop([event for track in _tracks(draft, is_call) for event in track])
