"""Rules on settings and items that rule each other out."""

from itertools import pairwise

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, Severity, rule
from respkit.protocol.values import as_dict

_NOT_SUPPORTED = "The 'configuration_update' item type is not supported with"


@rule(
    "error",
    "Send one of the two.",
    "API reference",
    code="mutually_exclusive_parameters",
    when="conversation",
)
def previous_with_conversation(ctx: Context) -> Hits:
    """`previous_response_id` and `conversation` are both set."""
    if ctx.body.get("previous_response_id") and ctx.body.get("conversation"):
        yield Hit("previous_response_id", "It cannot be used together with 'conversation'.")


@rule(
    "error",
    "Change one of the two settings.",
    "the SDK's descriptions",
    when="background_options multi_agent reasoning",
    code="invalid_value",
)
def settings_conflict(ctx: Context) -> Hits:
    """A long completion window, multi-agent mode or persistent reasoning comes with a setting that it rules out."""
    body = ctx.body
    reasoning = as_dict(body.get("reasoning"))
    window = as_dict(body.get("background_options")).get("completion_window")
    if window in ("2h", "8h") and (not body.get("background") or body.get("stream")):
        yield Hit("background_options", "This completion window requires `background: true` and no streaming.")
    if as_dict(body.get("multi_agent")).get("enabled"):
        # The guide says that they are not supported, but not that they are refused.
        for path, value in (
            ("reasoning.summary", reasoning.get("summary")),
            ("max_tool_calls", body.get("max_tool_calls")),
        ):
            if value:
                yield Hit(path, f"`{path}` is not supported when multi-agent is enabled.", "warning")
    if as_dict(reasoning.get("experimental")).get("persistent"):
        if ctx.effort:
            yield Hit("reasoning.effort", "Persistent reasoning takes no effort.")
        if "clock" not in ctx.offer.features:
            yield Hit("tools", "Persistent reasoning needs the `clock` tool.", "warning" if ctx.on_server else None)


@rule(
    "error",
    "Merge updates that stand together. Compact with a `compaction_trigger`, and send a fresh update after it.",
    "OpenAI's guides",
    when="configuration_update",
    compact=True,
)
def update_misplaced(ctx: Context) -> Hits:
    """A `configuration_update` follows another, is compacted away, or goes with pro mode or automatic trimming."""
    updates = ctx.of("configuration_update")
    if not updates:
        return
    for (before, first), (index, second) in pairwise(updates):
        if index == before + 1:
            # The guide was written when an update held only an effort.
            level: Severity | None = None if "reasoning" in first and "reasoning" in second else "warning"
            yield Hit(f"input[{index}]", "Two configuration updates cannot stand next to each other.", level)
    last = updates[-1][0]
    path = f"input[{last}]"
    if ctx.compacting:
        yield Hit(path, f"{_NOT_SUPPORTED} the compact endpoint.")
    if any(index > last for index, _ in ctx.of("compaction")):
        yield Hit(path, f"{_NOT_SUPPORTED} compaction without a subsequent configuration update.")
    if as_dict(ctx.body.get("reasoning")).get("mode") == "pro":
        yield Hit(path, f"{_NOT_SUPPORTED} pro or tournament models.")
    if ctx.body.get("context_management") or ctx.body.get("truncation") == "auto":
        yield Hit(path, f"{_NOT_SUPPORTED} automatic compaction or truncation.", "warning")


@rule("error", "Put it last, and leave it out of later requests.", "the SDK's descriptions", when="compaction_trigger")
def trigger_not_last(ctx: Context) -> Hits:
    """A `compaction_trigger` is not the final input item."""
    for index, _ in ctx.of("compaction_trigger"):
        if index != len(ctx.items) - 1:
            yield Hit(f"input[{index}]", "The 'compaction_trigger' item must be the final input item.")
