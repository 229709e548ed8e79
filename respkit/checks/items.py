"""Rules on calls, their outputs, ids and messages in `input`."""

import re
from collections.abc import Iterator

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.grammar import ANSWERS, ID_PREFIXES, RESULTS, open_calls
from respkit.protocol.models import MAX_KEY_LENGTH
from respkit.protocol.values import Json, as_str, dicts

_CALLS = {"function_call": "function call", "custom_tool_call": "custom tool call"}
_MEDIA = re.compile(r"data:((?:audio|video)/[\w.+-]+)")
_MEDIA_URL = re.compile(r"\.(?:mp3|wav|m4a|ogg|flac|mp4|mov|webm)(?:$|\?)", re.I)


def too_long(path: str, value: object, limit: int) -> Hits:
    if isinstance(value, str) and len(value) > limit:
        yield Hit(
            path,
            f"Invalid '{path}': string too long. Expected a string with maximum length {limit}, "
            f"but got a string with length {len(value)} instead.",
        )


def content_parts(ctx: Context) -> Iterator[tuple[str, Json, Json]]:
    for kind, field in (("message", "content"), ("function_call_output", "output")):
        for index, item in ctx.of(kind):
            for position, part in enumerate(dicts(item.get(field))):
                yield f"input[{index}].{field}[{position}]", item, part


def _call_ids(ctx: Context, *kinds: str) -> set[str]:
    return {as_str(item.get("call_id")) for kind in kinds for _, item in ctx.of(kind)}


@rule("error", "Answer every call, if only with an error, or drop the call too.")
def call_without_output(ctx: Context) -> Hits:
    """A call has no output. That includes the calls of the response named by `previous_response_id`."""
    waiting = open_calls(ctx.previous[1].items) if ctx.previous else []
    for kind, words in _CALLS.items():
        answered = _call_ids(ctx, ANSWERS[kind]) if waiting or ctx.of(kind) else ()
        calls = [(f"input[{index}]", item) for index, item in ctx.of(kind)]
        for path, item in calls + [("input", item) for item in waiting if item.get("type") == kind]:
            if as_str(item.get("call_id")) not in answered:
                yield Hit(path, f"No tool output found for {words} {item.get('call_id')}.")


@rule("error", "Keep each call with its output when you trim the history.")
def output_without_call(ctx: Context) -> Hits:
    """An output has no call, in the input or on the server."""
    if ctx.on_server or RESULTS.isdisjoint(ctx.kinds):
        return
    referenced = [ctx.sources.get(index) for index, _ in ctx.of("item_reference")]
    known = _call_ids(ctx, *ANSWERS) | {as_str(source.item.get("call_id")) for source in referenced if source}
    for kind, words in _CALLS.items():
        for index, item in ctx.of(ANSWERS[kind]):
            if as_str(item.get("call_id")) not in known and all(referenced):
                message = f"No tool call found for {words} output with call_id {item.get('call_id')}."
                yield Hit(f"input[{index}]", message)


@rule("error", "Put the calls together and their outputs right after.", "recorded", hosts=("api.deepseek.com",))
def output_not_adjacent(ctx: Context) -> Hits:
    """A message or reasoning item stands between a call and its output."""
    waiting: dict[str, int] = {}
    for index, (item, kind) in enumerate(zip(ctx.items, ctx.kinds, strict=True)):
        if kind == "function_call":
            waiting[as_str(item.get("call_id"))] = index
        elif kind == "function_call_output":
            waiting.pop(as_str(item.get("call_id")), None)
        else:
            for call_id, position in waiting.items():
                yield Hit(f"input[{position}]", f"No tool output found for tool call {call_id}.")
            waiting = {}


@rule("error", "Skip each call that has a `function_call_output` in the same response.", "run views", hosts=())
def call_answered_again(ctx: Context) -> Hits:
    """The client answers a call that the server had already run and answered."""
    seen = set()
    for index, item in ctx.of("function_call_output"):
        source = ctx.sources.get(index)
        if source:
            again = source in seen or index == len(ctx.items) - 1 or item.get("output") != source.item.get("output")
            if again:
                yield Hit(f"input[{index}]", f"The server had already run call {item.get('call_id')}.")
            seen.add(source)


@rule("error", "Send each item once. With `previous_response_id` or `conversation`, send only what is new.")
def duplicate_id(ctx: Context) -> Hits:
    """The same item id is in the input twice, or is already on the server."""
    seen = {as_str(item.get("id")) for item in ctx.previous[1].items} if ctx.previous else set()
    conversation = ctx.body.get("conversation")
    if conversation:
        seen |= {as_str(s.item.get("id")) for *_, s in ctx.traced if s.request.get("conversation") == conversation}
    for index, item in enumerate(ctx.items):
        if (item_id := as_str(item.get("id"))) and item_id in seen:
            message = f"Duplicate item found with id {item_id}. Remove duplicate items from your input and try again."
            yield Hit(f"input[{index}].id", message)
        seen.add(item_id)


@rule("error", "Use the server's ids as they came, and short ones of your own.", code="string_above_max_length")
def id_too_long(ctx: Context) -> Hits:
    """An `id` or `call_id` has more than 64 characters."""
    for index, item in enumerate(ctx.items):
        for key in ("id", "call_id"):
            value = item.get(key)
            if type(value) is str and len(value) > MAX_KEY_LENGTH:
                source = ctx.sources.get(index)
                # Copilot issues long ids, and takes its own back.
                if not (source and source.turn.origin == ctx.origin and source.has_id(value)):
                    yield from too_long(f"input[{index}].{key}", value, MAX_KEY_LENGTH)


@rule(
    "error",
    "`id` is the item's own id, not its `call_id`. Leave it out if you have none.",
    hosts=("openai", "azure", "chatgpt.com"),
    code="invalid_value",
)
def id_prefix(ctx: Context) -> Hits:
    """An item's id does not have the prefix of its type."""
    for kind, prefix in ID_PREFIXES.items():
        for index, item in ctx.of(kind):
            item_id = item.get("id")
            if isinstance(item_id, str) and not item_id.startswith(prefix):
                path = f"input[{index}].id"
                yield Hit(path, f"Invalid '{path}': '{item_id[:80]}'. Expected an ID that begins with '{prefix}'.")


@rule("error", "Send the call back whole.")
def namespace_dropped(ctx: Context) -> Hits:
    """A call goes back without the `namespace` that it was issued with."""
    for index, item, source in ctx.traced:
        if source.item.get("namespace") and not item.get("namespace") and ctx.kinds[index] == "function_call":
            yield Hit(
                f"input[{index}].namespace",
                f"Missing namespace for function_call '{item.get('name')}'. It does not exist in the default "
                "namespace. Round-trip the model's function_call item with its namespace field included.",
            )


@rule(
    "error",
    "Assistant parts are `output_text` or `refusal`. All others start with `input_`.",
    code="invalid_value",
)
def content_type(ctx: Context) -> Hits:
    """A content part has a type that its role does not take, such as one from Chat Completions."""
    for path, item, part in content_parts(ctx):
        kind = part.get("type")
        if item.get("role") == "assistant" and kind in ("input_text", "text"):
            yield Hit(path, f"Invalid value: '{kind}'. Supported values are: 'output_text' and 'refusal'.")
        elif kind in ("text", "image_url") or (kind == "output_text" and item.get("role") == "user"):
            yield Hit(path, f"Invalid value: '{kind}'. Supported values include 'input_text' and 'input_image'.")


@rule(
    "error",
    "Use `function_call` and `function_call_output` items, with JSON as text.",
    "API reference",
    code="invalid_value",
)
def item_shape(ctx: Context) -> Hits:
    """A call, output or message lacks a required field, or has Chat Completions' shape."""
    wanted = {"function_call": ("call_id", "name", "arguments"), "function_call_output": ("call_id",)}
    for kind, keys in wanted.items():
        for index, item in ctx.of(kind):
            for key in keys:
                if not isinstance(item.get(key), str):
                    yield Hit(f"input[{index}].{key}", f"`{key}` is required, and must be a string.")
    for index, item in ctx.of("function_call_output"):
        if not isinstance(item.get("output"), str | list):
            yield Hit(f"input[{index}].output", "`output` must be a string or a list of content parts.")
    for index, item in ctx.of("message"):
        if item.get("role") not in ("user", "assistant", "system", "developer") or "tool_calls" in item:
            yield Hit(f"input[{index}]", "A role is user, assistant, system or developer, with no `tool_calls`.")


@rule("error", "Transcribe it first, and send the text.", "recorded", code="unsupported_file")
def file_type(ctx: Context) -> Hits:
    """An `input_file` is audio or video."""
    for path, _, part in content_parts(ctx):
        if part.get("type") != "input_file":
            continue
        if found := _MEDIA.match(as_str(part.get("file_data"))):
            yield Hit(f"{path}.file_data", f"Invalid file data: unsupported MIME type '{found[1]}'.")
        elif _MEDIA_URL.search(as_str(part.get("file_url"))):
            yield Hit(f"{path}.file_url", "The file type you uploaded is not supported. Please try again with a pdf")
