"""Rules on fields that are missing, unknown or malformed. The table finds the flaws, and each has one rule."""

from functools import partial

from respkit.checks.context import Context
from respkit.checks.flaws import Flaw, too_long
from respkit.checks.parts import MISPLACED
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.models import MAX_KEY_LENGTH
from respkit.protocol.values import as_dict

_rule = partial(rule, evidence="the SDK's types", when="flaws", compact=True)

_MAX_METADATA = 16
_CHAT_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
    "functions": "tools",
}


def _owner(ctx: Context, flaw: Flaw) -> str:
    """The rule that reports a flaw. None does if a rule elsewhere knows more."""
    root, last = flaw.place[0], flaw.place[-1]
    kind = ""
    if root == "input" and len(flaw.place) > 2:
        kind = ctx.kinds[int(flaw.place[1])]
    in_tool = "tools" in flaw.place
    if flaw.fault == "unknown":
        if flaw.path in _CHAT_NAMES:
            return "chat-parameter" if flaw.value is not None else ""
        return "unknown-parameter"
    if flaw.fault == "value" and not flaw.certain:
        if last == "effort" or (last == "type" and flaw.value in MISPLACED and not in_tool and root == "input"):
            return ""
        return "include-unknown" if root == "include" else "unknown-value"
    if flaw.fault == "range":
        return "out-of-range"
    if flaw.fault == "length":
        return "value-too-long"
    if flaw.path == "model":
        return "request-shape" if ctx.body.get("model") is not None else ""
    if last == "name" and (in_tool or (kind and flaw.fault == "pattern")):
        return "tool-name"
    if kind == "reasoning" and flaw.place[2:] == ("summary",):
        return "reasoning-without-summary"
    if in_tool:
        return "tool-shape"
    return "item-shape" if root == "input" else "request-shape"


def _hits(ctx: Context, name: str) -> Hits:
    for flaw in ctx.flaws:
        if _owner(ctx, flaw) == name:
            yield Hit(flaw.path, flaw.message, None if flaw.certain else "warning")


@_rule("error", "Give the item the fields of its type, with JSON as text.", code="invalid_value")
def item_shape(ctx: Context) -> Hits:
    """An item or one of its parts lacks a required field, or has one of the wrong type."""
    return _hits(ctx, "item-shape")


@_rule("error", "Give the tool the fields of its type.", code="missing_required_parameter")
def tool_shape(ctx: Context) -> Hits:
    """A tool lacks a required field, or has one of the wrong type. That includes tools in a namespace or an item."""
    return _hits(ctx, "tool-shape")


@_rule("error", "Give the setting in the form that the API reference shows.", code="invalid_value")
def request_shape(ctx: Context) -> Hits:
    """A setting lacks a required field, or has one of the wrong type."""
    return _hits(ctx, "request-shape")


@_rule(
    "error",
    "Use only letters, digits, _ and -. Put `name` on the tool itself, not under `function`.",
    code="missing_required_parameter",
)
def tool_name(ctx: Context) -> Hits:
    """A tool has no name, as in Chat Completions' nested shape, or a tool or call has one that is not allowed."""
    for hit in _hits(ctx, "tool-name"):
        # The SDK gives the tools that a search loads a type of their own, so their names may be freer.
        if hit.path.startswith("input") and "pattern" in hit.message and ctx.of("tool_search_output"):
            hit = hit._replace(severity="warning")
        yield hit


@_rule("error", "Send `summary: []` when there is none.", code="missing_required_parameter")
def reasoning_without_summary(ctx: Context) -> Hits:
    """A reasoning item has no `summary` list."""
    return _hits(ctx, "reasoning-without-summary")


@_rule(
    "error", "Leave it out. With the SDK, send items back as they are, or use `to_dict()`.", code="unknown_parameter"
)
def unknown_parameter(ctx: Context) -> Hits:
    """A field that its object does not have. A warning if it is null or may be newer than the table."""
    return _hits(ctx, "unknown-parameter")


@_rule("error", "Use the Responses API's name for it.", code="unsupported_parameter")
def chat_parameter(ctx: Context) -> Hits:
    """A parameter has its Chat Completions name."""
    for key, *_ in _hits(ctx, "chat-parameter"):
        yield Hit(key, f"Unsupported parameter: '{key}'. In the Responses API it is '{_CHAT_NAMES[key]}'.")


@_rule("warning", "Check its spelling.")
def unknown_value(ctx: Context) -> Hits:
    """A type of item, part or tool, or another value, is not in the table. The lists grow, so this is a warning."""
    return _hits(ctx, "unknown-value")


@_rule("warning", "Check its spelling.")
def include_unknown(ctx: Context) -> Hits:
    """An `include` value is not in the table. The list grows, so this is only a warning."""
    return _hits(ctx, "include-unknown")


@_rule("error", "Keep it within the range.", code="invalid_value")
def out_of_range(ctx: Context) -> Hits:
    """A number, such as `temperature` or `max_output_tokens`, is outside its documented range."""
    return _hits(ctx, "out-of-range")


@_rule("error", "Shorten it, or send a hash of it.", code="string_above_max_length", when="flaws metadata")
def value_too_long(ctx: Context) -> Hits:
    """A name, cache key or safety identifier is too long, or `metadata` is over its limits."""
    yield from _hits(ctx, "value-too-long")
    metadata = as_dict(ctx.body.get("metadata"))
    if len(metadata) > _MAX_METADATA:
        message = f"Invalid 'metadata': too many properties. The most is {_MAX_METADATA}, but got {len(metadata)}."
        yield Hit("metadata", message)
    for key in map(str, metadata):
        if len(key) > MAX_KEY_LENGTH:
            yield Hit("metadata", too_long(key, MAX_KEY_LENGTH).format(path="metadata"))
