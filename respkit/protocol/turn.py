"""What one response comes to."""

from enum import StrEnum
from functools import partial
from typing import Any

from msgspec import Struct

from respkit.protocol.grammar import SUMMARY, THINKING, is_subagents, message_text
from respkit.protocol.values import Json, as_dict, as_str, dicts, try_loads

PARTIAL = "__partial_json"


class StopReason(StrEnum):
    stop = "stop"
    tool_use = "tool_use"
    length = "length"
    refusal = "refusal"


class Usage(Struct, frozen=True):
    """`input`, `cache_read` and `cache_write` add up to the prompt. `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @classmethod
    def from_wire(cls, usage: Any) -> Usage:
        count = partial(_count, usage)
        read = count("input_tokens_details", "cached_tokens")
        write = count("input_tokens_details", "cache_write_tokens")
        rest = max(count("input_tokens") - read - write, 0)
        return cls(rest, count("output_tokens"), read, write, count("output_tokens_details", "reasoning_tokens"))

    def to_wire(self) -> Json:
        return {
            "input_tokens": self.prompt,
            "input_tokens_details": {
                "cached_tokens": self.cache_read,
                "cache_write_tokens": self.cache_write,
            },
            "output_tokens": self.output,
            "output_tokens_details": {"reasoning_tokens": self.reasoning},
            "total_tokens": self.prompt + self.output,
        }


class ToolUsage(Struct, frozen=True):
    """What the server says that it bills for hosted tools. The counts for images are tokens.

    `image_prompt` is all that the image model read, and `image_input` the part of it that was images.
    """

    web_searches: int = 0
    image_model: str = ""
    image_prompt: int = 0
    image_input: int = 0
    image_output: int = 0

    @classmethod
    def from_response(cls, response: Json) -> ToolUsage | None:
        usage = response.get("tool_usage")
        if not isinstance(usage, dict):
            return None
        searches = _count(usage, "web_search", "num_requests")
        image = partial(_count, usage.get("image_gen"))
        if not image("output_tokens"):
            return cls(searches)
        tool = next((tool for tool in dicts(response.get("tools")) if tool.get("type") == "image_generation"), {})
        pixels = image("input_tokens_details", "image_tokens")
        return cls(searches, as_str(tool.get("model")), image("input_tokens"), pixels, image("output_tokens"))


class ToolTier(Struct, frozen=True):
    """What in the offered tools decides their fees."""

    has_preview_search: bool = False
    container_gigabytes: int = 1

    @classmethod
    def from_response(cls, response: Json) -> ToolTier:
        has_preview, gigabytes = False, 1
        for tool in dicts(response.get("tools")):
            has_preview |= as_str(tool.get("type")).startswith("web_search_preview")
            memory = as_str(as_dict(tool.get("container") or tool.get("environment")).get("memory_limit"))
            if memory.endswith("g") and memory[:-1].isdecimal():
                gigabytes = max(gigabytes, int(memory[:-1]))
        return cls(has_preview, gigabytes)


def _count(value: Any, *path: str) -> int:
    for key in path:
        value = as_dict(value).get(key)
    return int(value) if isinstance(value, int | float) and value > 0 else 0


class FunctionCall(Struct, frozen=True):
    """`output` is None unless the server ran the call itself."""

    call_id: str
    name: str
    arguments: Json
    output: Any = None

    @property
    def partial(self) -> bool:
        return PARTIAL in self.arguments


class Delta(Struct, frozen=True, gc=False):
    """New text of one item. `item` counts items in the order in which they opened.

    `kind` is text, refusal, summary, thinking, arguments or input. A client that retries sends `reset`:
    all earlier deltas of that turn are void.
    """

    kind: str
    text: str
    item: int


class Reasoning(Struct, frozen=True):
    id: str
    summary: str
    text: str
    encrypted_content: str
    origin: str
    followers: list[str]


class Sighting(Struct, frozen=True):
    """An item's id and blob in the `added` or `terminal` event, where they differ from its `done` event."""

    index: int
    event: str
    id: str
    blob: str


class Turn(Struct, tag="turn"):
    items: list[Json] = []
    usage: Usage = Usage()
    stop_reason: StopReason = StopReason.stop
    error_message: str | None = None
    origin: str = "openai"
    id: str = ""
    model: str = ""
    status: str = "completed"
    service_tier: str = ""
    sightings: list[Sighting] = []
    tool_usage: ToolUsage | None = None
    tool_tier: ToolTier = ToolTier()

    @property
    def text(self) -> str:
        return "".join([message_text(item) for item in self._messages()])

    @property
    def answer(self) -> str:
        final = [item for item in self._messages() if item.get("phase") != "commentary" and not is_subagents(item)]
        return "".join([message_text(item) for item in final])

    @property
    def function_calls(self) -> list[FunctionCall]:
        outputs = {as_str(i.get("call_id")): i.get("output") for i in self._of("function_call_output")}
        calls: dict[str | int, FunctionCall] = {}
        for position, item in enumerate(self._of("function_call")):
            call_id = as_str(item.get("call_id")) or as_str(item.get("id"))
            call = FunctionCall(call_id, as_str(item.get("name")), _arguments(item), outputs.get(call_id))
            # A repeat is one call. Two different calls that share an id both stay in view.
            if calls.get(call_id) != call:
                calls[position if call_id in calls else call_id] = call
        return list(calls.values())

    @property
    def reasoning(self) -> list[Reasoning]:
        found: list[Reasoning] = []
        for item in self.items:
            item_id = as_str(item.get("id"))
            if item.get("type") == "reasoning":
                blob = as_str(item.get("encrypted_content"))
                found.append(Reasoning(item_id, SUMMARY.read(item), THINKING.read(item), blob, self.origin, []))
            elif found and item_id:
                found[-1].followers.append(item_id)
        return found

    def _of(self, kind: str) -> list[Json]:
        return [item for item in self.items if item.get("type") == kind]

    def _messages(self) -> list[Json]:
        # A compaction's output also holds the user's own messages.
        return [item for item in self._of("message") if item.get("role") not in ("user", "system", "developer")]


def _arguments(call: Json) -> Json:
    given = call.get("arguments")
    text = as_str(given)
    value = given if isinstance(given, dict) else try_loads(text)
    if isinstance(value, dict):
        return value
    return {PARTIAL: text} if text.strip() or call.get("status") == "incomplete" else {}
