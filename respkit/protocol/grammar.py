"""The event grammar as data, shared by the parser, the emitter, the stream rules and the quirks.

A response is a list of items. An item opens with ADDED and closes with DONE. In between, its text
arrives on channels: each has `.delta` events and a `.done` event with the final value. Some channels
fill a list of parts in the item, and those parts have `.added` and `.done` events of their own.
"""

from dataclasses import dataclass
from typing import Any

from respkit.protocol.table import ITEMS
from respkit.protocol.values import Json, as_dict, as_str, dicts

ADDED = "response.output_item.added"
DONE = "response.output_item.done"
OPENING = ("response.created", "response.queued", "response.in_progress")
# Each terminal event, with the status that it stands for.
TERMINAL = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
    "response.cancelled": "cancelled",
    "error": "failed",
    "response.error": "failed",
}
UNFINISHED = ("queued", "in_progress")


@dataclass(frozen=True, eq=False)
class Channel:
    kind: str
    item: str
    event: str
    field: str
    parts: str = ""
    part: str = ""
    part_event: str = ""

    @property
    def index(self) -> str:
        return f"{self.parts}_index"

    def read(self, item: Json) -> str:
        """All of this channel's text in an item."""
        if not self.parts:
            return as_str(item.get(self.field))
        found = parts_of(item, self.parts)
        return "".join([as_str(part.get(self.field)) for part in found if part.get("type") == self.part])

    def make_part(self, text: str) -> Json:
        return {"type": self.part, self.field: text} | ({"annotations": []} if self is TEXT else {})


_CONTENT = "response.content_part"
TEXT = Channel("text", "message", "response.output_text", "text", "content", "output_text", _CONTENT)
REFUSAL = Channel("refusal", "message", "response.refusal", "refusal", "content", "refusal", _CONTENT)
SUMMARY = Channel(
    "summary",
    "reasoning",
    "response.reasoning_summary_text",
    "text",
    "summary",
    "summary_text",
    "response.reasoning_summary_part",
)
THINKING = Channel("thinking", "reasoning", "response.reasoning_text", "text", "content", "reasoning_text", _CONTENT)
ARGUMENTS = Channel("arguments", "function_call", "response.function_call_arguments", "arguments")
INPUT = Channel("input", "custom_tool_call", "response.custom_tool_call_input", "input")
CHANNELS = (TEXT, REFUSAL, SUMMARY, THINKING, ARGUMENTS, INPUT)

# The Open Responses specification has its own name for raw reasoning text.
_BY_EVENT = {channel.event: channel for channel in CHANNELS} | {"response.reasoning": THINKING}
DELTAS = {f"{event}.delta": channel for event, channel in _BY_EVENT.items()}
FINALS = {f"{event}.done": channel for event, channel in _BY_EVENT.items()}
PARTS = {channel.part: channel for channel in CHANNELS if channel.part}
_PART_EVENTS = (_CONTENT, SUMMARY.part_event, "response.reasoning_part")
PART_ADDED = tuple(f"{event}.added" for event in _PART_EVENTS)
PART_DONE = tuple(f"{event}.done" for event in _PART_EVENTS)
_BY_ITEM = {c.item: [each for each in CHANNELS if each.item == c.item] for c in CHANNELS}

# Each call that the client may have to run, with the type of the item that answers it.
ANSWERS = {kind: item.answer for kind, item in ITEMS.items() if item.answer and item.runner != "server"}
RESULTS = frozenset(ANSWERS.values())
_KEYS = {kind: item.key for kind, item in ITEMS.items()}
ID_PREFIXES = {kind: item.id_prefix for kind, item in ITEMS.items() if item.id_prefix}
# The items whose text arrives on channels.
TEXT_ITEMS = frozenset(_BY_ITEM)
ROOT_AGENT = "/root"


def kind_of(item: Json) -> str:
    """An item's type. Requests may leave it out of a message or a reference."""
    kind = item.get("type")
    if kind and isinstance(kind, str):
        return kind
    return "message" if "role" in item else "item_reference"


def channels_of(item: Json) -> list[Channel]:
    return _BY_ITEM.get(as_str(item.get("type")), [])


def parts_of(item: Json, field: str = "content") -> list[Json]:
    value = item.get(field)
    return [TEXT.make_part(value)] if isinstance(value, str) else dicts(value)


def make_message(part: Json) -> Json:
    return {"type": "message", "role": "assistant", "status": "completed", "content": [part]}


def message_text(item: Json) -> str:
    return "".join([as_str(part.get("text")) or as_str(part.get("refusal")) for part in parts_of(item)])


def input_items(body: Any) -> list[Json]:
    """A request's input as items, each at its own index."""
    value = body.get("input") if isinstance(body, dict) else None
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return [item if isinstance(item, dict) else {} for item in value] if isinstance(value, list) else []


def new_items(items: list[Json], earlier: list[Json]) -> list[Json]:
    """What a request adds to an earlier one's input. All of it, unless it continues that one."""
    return items[len(earlier) :] if items[: len(earlier)] == earlier else items


def is_call(item: Json) -> bool:
    """Whether this is a call for the client to run."""
    kind = kind_of(item)
    if kind not in ANSWERS or item.get("execution") == "server":
        return False
    return as_dict(item.get("environment")).get("type") != "container_reference"


def call_key(item: Json) -> str:
    """What pairs a call with its answer. Most kinds have it as `call_id`."""
    key = as_str(item.get(_KEYS.get(kind_of(item), "call_id")))
    # Some servers give a call only an `id`, and the SDK's local shell output names its call by `id`.
    if not key and item.get("type") != "function_call_output":
        return as_str(item.get("id"))
    return key


def open_calls(items: list[Json]) -> list[Json]:
    """The calls that are the client's to run."""
    answered = {call_key(item) for item in items if kind_of(item) in RESULTS} - {""}
    return [item for item in items if is_call(item) and call_key(item) not in answered]


def is_subagents(item: Json) -> bool:
    """Whether a subagent made this item, in a multi-agent response."""
    return as_str(as_dict(item.get("agent")).get("agent_name")).startswith(f"{ROOT_AGENT}/")
