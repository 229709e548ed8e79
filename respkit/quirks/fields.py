"""Quirks in the fields of events: ids, indexes, and what is left out or added."""

from collections.abc import Callable
from functools import partial

from respkit.protocol.grammar import ADDED, DONE, TERMINAL, TEXT, THINKING, kind_of, parts_of
from respkit.protocol.table import ITEMS
from respkit.protocol.values import Json, as_dict, dicts
from respkit.quirks.definition import Draft, Effect, Stage, need, quirk

_same = partial(quirk, Stage.fields, Effect.same)
_REBUILD = "Build the output from the `output_item.done` events."
_BY_KEY = "Use the index as a key, not as a position in a list."
_LENIENT = "Do not require fields that you do not use."
# The hosted tools that search, and so have no query yet when they are added.
_SEARCHES = {kind for kind, item in ITEMS.items() if "searching" in item.stages}
_DONE_BLOB = "Take the reasoning item from `output_item.done`."


def _terminal(draft: Draft) -> Json:
    """The terminal event's response, which lists some output."""
    response = as_dict(draft.where(*TERMINAL)[0].get("response"))
    need(response.get("output"))
    return response


def _responses(draft: Draft) -> list[Json]:
    return [event["response"] for event in draft.events if "response" in event] if draft.stream else [draft.response]


def _all_items(draft: Draft) -> list[Json]:
    streamed = [event["item"] for event in draft.events if "item" in event]
    return streamed + [item for response in _responses(draft) for item in dicts(response.get("output"))]


def _remove(values: list[Json], *keys: str) -> None:
    present = [(value, key) for value in values for key in keys if key in value]
    need(present)
    for value, key in present:
        value.pop(key, None)


def _reindex(draft: Draft, change: Callable[[int], int]) -> None:
    events = [event for event in draft.events if "output_index" in event]
    need(any(change(event["output_index"]) != event["output_index"] for event in events))
    for event in events:
        event["output_index"] = change(event["output_index"])


@_same("openai", _DONE_BLOB, forms=(0, 1))
def provisional_blob(draft: Draft, form: int) -> None:
    """`encrypted_content` in `output_item.added` is incomplete, or absent."""
    items = [event["item"] for event in draft.where(ADDED) if event["item"].get("encrypted_content")]
    need(items)
    for item in items:
        blob = item.pop("encrypted_content")
        if form % 2 == 0:
            item["encrypted_content"] = blob[: len(blob) // 2]


@_same("openai", "Do not expect the terminal event's items to equal the streamed ones.", group="finals")
def terminal_blob_differs(draft: Draft, form: int) -> None:
    """The terminal event has another `encrypted_content` than `output_item.done` had. Both are valid."""
    items = [item for item in dicts(_terminal(draft)["output"]) if item.get("encrypted_content")]
    need(items)
    for item in items:
        item["encrypted_content"] = item["encrypted_content"][::-1] + "="


@_same("copilot", "Match events by `output_index`, and calls by `call_id`.", group="identity")
def item_ids_change(draft: Draft, form: int) -> None:
    """An item has a new id in each event. Its index and `call_id` stay."""
    draft.where(ADDED)
    for number, event in enumerate(draft.events):
        holder, key = (event["item"], "id") if "item" in event else (event, "item_id")
        if event["type"] != DONE and holder.get(key):
            holder[key] = f"{holder[key][:56]}x{number}"


@_same("vllm, litellm", "Do not take an item with a new id for a new item.", group="finals")
def terminal_ids_differ(draft: Draft, form: int) -> None:
    """The terminal event gives the items other ids than the stream did."""
    items = [item for item in dicts(_terminal(draft)["output"]) if item.get("id")]
    need(items)
    for item in items:
        item["id"] = item["id"][:63] + "t"


@_same("chatgpt", _REBUILD, group="finals")
def terminal_output_empty(draft: Draft, form: int) -> None:
    """The terminal event has `output: []`, although items were streamed."""
    _terminal(draft)["output"] = []


@_same("chatgpt", _REBUILD, group="finals")
def terminal_output_null(draft: Draft, form: int) -> None:
    """The terminal event has `output: null`, although items were streamed."""
    _terminal(draft)["output"] = None


@_same("llama.cpp, copilot", "Fall back on the item id, then on the open item.", group="identity")
def no_output_index(draft: Draft, form: int) -> None:
    """No event has an `output_index`."""
    _remove(draft.events, "output_index")


@_same("llama.cpp, copilot", "Add the delta to the open part.")
def no_part_index(draft: Draft, form: int) -> None:
    """No event has a `content_index` or `summary_index`."""
    _remove(draft.events, "content_index", "summary_index")


@_same("vllm, litellm", _BY_KEY, forms=(0, 1), group="identity")
def index_gaps(draft: Draft, form: int) -> None:
    """`output_index` starts at 1, or skips numbers."""
    _reindex(draft, lambda index: 2 * index if form % 2 else index + 1)


@_same("litellm, chatgpt", "Tell items apart by id when their index is the same.", group="identity")
def shared_index(draft: Draft, form: int) -> None:
    """All items have `output_index` 0."""
    need(all(item.get("id") for item in draft.items) and len({item["id"] for item in draft.items}) == len(draft.items))
    _reindex(draft, lambda index: 0)


@_same("vllm", _BY_KEY)
def content_index_grows(draft: Draft, form: int) -> None:
    """`content_index` goes up with each delta."""
    deltas = draft.where(f"{TEXT.event}.delta")
    need(len(deltas) > 1)
    for number, event in enumerate(deltas):
        event["content_index"] = number


@quirk(Stage.fields, Effect.answer, "broken", "Take events in the order in which they come.")
def sequence_backwards(draft: Draft, form: int) -> None:
    """`sequence_number` counts down."""
    need(len(draft.events) > 1)
    for number, event in enumerate(reversed(draft.events)):
        event["sequence_number"] = number


@_same("llama.cpp, litellm", _LENIENT)
def no_sequence_numbers(draft: Draft, form: int) -> None:
    """No event has a `sequence_number`."""
    _remove(draft.events, "sequence_number")


@_same("llama.cpp, litellm", _LENIENT, unstreamed=True)
def no_item_status(draft: Draft, form: int) -> None:
    """No item has a `status`."""
    _remove([item for item in _all_items(draft) if item.get("status") != "incomplete"], "status")


@_same("llama.cpp, litellm", _LENIENT)
def bare_opening(draft: Draft, form: int) -> None:
    """The response in the opening events has only `id`, `object` and `status`."""
    for event in draft.where("response.created", "response.in_progress"):
        event["response"] = {key: event["response"].get(key) for key in ("id", "object", "status")}


@_same("gateways", "Default it to an empty list.", unstreamed=True)
def no_annotations(draft: Draft, form: int) -> None:
    """Text parts have no `annotations` list."""
    parts = [part for item in _all_items(draft) for part in parts_of(item)]
    parts += [event["part"] for event in draft.events if "part" in event]
    _remove([part for part in parts if not part.get("annotations")], "annotations")


@_same("openai", "Read an added item loosely. It is whole only when it is done.")
def bare_hosted_item(draft: Draft, form: int) -> None:
    """A hosted tool's item has only its type, id and status when it is added."""
    hosted = [e for e in draft.where(ADDED) if kind_of(e["item"]) in _SEARCHES]
    need(hosted)
    for event in hosted:
        event["item"] = {
            "type": event["item"]["type"],
            "id": event["item"].get("id"),
            "status": "in_progress",
        }


@_same("vllm", "Accept each spelling of the reasoning events.")
def reasoning_event_names(draft: Draft, form: int) -> None:
    """Raw reasoning comes as `response.reasoning.delta` and `response.reasoning_part.added`."""
    draft.where(f"{THINKING.event}.delta")
    for event in draft.events:
        event["type"] = event["type"].replace(THINKING.event, "response.reasoning")
        if as_dict(event.get("part")).get("type") == THINKING.part:
            event["type"] = event["type"].replace(THINKING.part_event, "response.reasoning_part")


@_same("chatgpt", "Accept it as a terminal event.")
def response_done(draft: Draft, form: int) -> None:
    """The terminal event is named `response.done`."""
    draft.where("response.completed")[0]["type"] = "response.done"


@quirk(
    Stage.fields,
    Effect.answer,
    "gateways",
    "Read the response's `status`, not only the event's name.",
    brings="cut_text",
)
def incomplete_as_completed(draft: Draft, form: int) -> None:
    """The text is cut short, and the response, whose status is `incomplete`, comes in `response.completed`."""
    draft.where("response.incomplete")[0]["type"] = "response.completed"


@_same("documented", "Ignore fields that you do not know, and treat echoed enums as open.", unstreamed=True)
def unknown_fields(draft: Draft, form: int) -> None:
    """Events and the response have a new field, and an echoed setting has a new value."""
    for value in draft.events + _responses(draft):
        value["region_hint"] = {"zone": 1}
    for response in _responses(draft):
        response["prompt_cache_retention"] = "7d"


@_same("openai", "Split lines on CR and LF only. `splitlines()` and httpx's `iter_lines()` split on more.")
def line_separators(draft: Draft, form: int) -> None:
    """A JSON string holds raw U+2028, U+2029 and U+0085, as any model text can."""
    for event in draft.events[-2:]:
        event["obfuscation"] = "a\u2028b\u2029c\x85d"


@_same("openai", "Set no small limit on a line's length.", alone=True)
def huge_line(draft: Draft, form: int) -> None:
    """One `data:` line is over 1 MiB, and arrives in chunks of 64 KiB."""
    draft.events[-1]["padding"] = "x" * (2**20 + 1)
    draft.wire.cuts = list(range(2**16, 2**21, 2**16))
