"""Rules on requests that are accepted, but silently cost quality or money."""

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.grammar import input_items, kind_of, parts_of
from respkit.protocol.models import reasons
from respkit.protocol.values import as_str, try_loads

# Shorter prompts are not cached.
_CACHED_FROM = 1024


@rule(
    "warning", "Send each reasoning item back, with its blob, before the call that it led to.", hosts=(), when="traced"
)
def reasoning_dropped(ctx: Context) -> Hits:
    """A call since the last user message goes back without its reasoning, so the model has to think again."""
    if ctx.on_server or not reasons(ctx.model):
        return
    asked = max((index for index, item in ctx.of("message") if item.get("role") == "user"), default=0)
    told = set(ctx.sources.values())
    for index, _, source in ctx.traced:
        reasoning = source.reasoning
        if index < asked or ctx.kinds[index] != "function_call" or not reasoning or reasoning in told:
            continue
        told.add(reasoning)
        usable = reasoning.item.get("encrypted_content") or source.request.get("store") is False
        if usable and source.turn.origin == ctx.origin:
            yield Hit(
                f"input[{index}]",
                f"The reasoning of response {source.number} was not sent back with this call.",
            )


@rule("warning", "Send `phase` back on the message itself, as it came.", hosts=(), when="changed")
def phase_dropped(ctx: Context) -> Hits:
    """A message goes back without its `phase`, or with another. The model may then stop early or repeat itself."""
    for index, item, source in ctx.changed:
        issued, sent = source.item.get("phase"), item.get("phase")
        if issued and sent != issued and ctx.kinds[index] == "message":
            # A message with no phase is read as a final answer anyway.
            harmless = issued == "final_answer" and not sent and not any("phase" in p for p in parts_of(item))
            yield Hit(f"input[{index}].phase", f"It was issued as `{issued}`.", "note" if harmless else None)


@rule(
    "warning",
    "Keep instructions, tools and earlier items as they were, and put what changes last.",
    hosts=(),
    when="traced",
)
def cache_prefix_broken(ctx: Context) -> Hits:
    """A continuation does not start as the request before it did. A note while the prompt is too short to cache."""
    if not ctx.traced or ctx.on_server:
        return
    source = max(ctx.sources.values(), key=lambda issued: issued.number)
    before = source.request
    if before.get("model") != ctx.body.get("model") or before.get("previous_response_id") or ctx.of("compaction"):
        return
    path = next((key for key in ("instructions", "tools") if before.get(key) != ctx.body.get(key)), None)
    earlier = input_items(before)
    if not path and earlier != ctx.items[: len(earlier)]:
        same = [old == new for old, new in zip(earlier, ctx.items, strict=False)]
        path = f"input[{[*same, False].index(False)}]"
    if path:
        message = f"This differs from request {source.number}, so the prompt cache misses from here on."
        yield Hit(path, message, "note" if source.turn.usage.prompt < _CACHED_FROM else None)


@rule("note", "Send `arguments` back as the text that came.", hosts=(), when="changed")
def arguments_rewritten(ctx: Context) -> Hits:
    """A call's arguments go back as the same JSON in other text, which a local server's cache misses on."""
    for index, item, source in ctx.changed:
        sent, issued = item.get("arguments"), source.item.get("arguments")
        if sent != issued and as_str(sent) and try_loads(as_str(sent)) == try_loads(as_str(issued)):
            yield Hit(f"input[{index}].arguments", "The arguments were serialised again.")


@rule(
    "warning",
    "Give each call its own `call_id`, and answer it once.",
    hosts=(),
    when="paired",
)
def call_id_reused(ctx: Context) -> Hits:
    """Two open calls share a `call_id`, or one call has two outputs. A result may go to the wrong tool."""
    last: dict[str, str] = {}
    for index, kind, call_id, _ in ctx.paired:
        if call_id:
            if last.get(call_id) == kind:
                yield Hit(f"input[{index}].call_id", f"This is the second {kind} for {call_id}.")
            last[call_id] = kind


@rule("warning", "Send `instructions` with each request.", "API reference", when="previous_response_id")
def instructions_not_carried(ctx: Context) -> Hits:
    """`previous_response_id` does not carry the earlier instructions over, and this request has none."""
    if ctx.previous and ctx.previous[0].get("instructions") and not ctx.body.get("instructions"):
        yield Hit("instructions", "The previous response had instructions. They do not apply to this one.")


@rule("warning", "With `previous_response_id`, send only what is new.", hosts=(), when="previous_response_id")
def history_sent_twice(ctx: Context) -> Hits:
    """The input repeats what `previous_response_id` already brings, so the history doubles each turn."""
    for index, item, source in ctx.traced:
        if ctx.previous and source.turn is ctx.previous[1] and not item.get("id"):
            yield Hit(f"input[{index}]", "The server already has this item from the previous response.")
            return


@rule("warning", "Drop what stands before the latest compaction item.", "OpenAI's guides", hosts=(), when="compaction")
def history_before_compaction(ctx: Context) -> Hits:
    """The history that a compaction item stands for is sent in front of it, and may be billed again."""
    if not ctx.of("compaction"):
        return
    last, compaction = ctx.of("compaction")[-1]
    # In a multi-agent history each agent has compactions of its own.
    if compaction.get("agent"):
        return
    source = ctx.sources.get(last)
    for index, item in enumerate(ctx.items[:last]):
        # A compacted window keeps the user's messages, and whatever else its own response holds.
        kept = item.get("role") in ("user", "system", "developer") or ctx.kinds[index] == "additional_tools"
        if kept or (source and index in ctx.sources and ctx.sources[index].turn is source.turn):
            continue
        yield Hit(
            f"input[{index}]",
            f"The compaction at input[{last}] already stands for this item.",
            None if source else "note",
        )
        return


@rule(
    "warning",
    "Send the compaction item back, in place of the history before it.",
    "OpenAI's guides",
    hosts=(),
    when="context_management",
)
def compaction_dropped(ctx: Context) -> Hits:
    """A response's items go back without its compaction item, so the whole history is billed and compacted again."""
    if ctx.on_server or ctx.of("compaction"):
        return
    for turn in {id(source.turn): source.turn for source in ctx.sources.values()}.values():
        if any(kind_of(item) == "compaction" for item in turn.items):
            yield Hit("input", f"Response {turn.id} had a compaction item, which is not sent back.")
            return
