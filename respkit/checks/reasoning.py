"""Rules on where reasoning items stand, what they carry, and `include`."""

from respkit.checks.context import Context
from respkit.checks.rules import CODEX, Hit, Hits, rule
from respkit.protocol.grammar import kind_of
from respkit.protocol.models import ENCRYPTED_REASONING, reasons
from respkit.protocol.values import as_str

_OWN_KEYS = ("openai", "azure", "anthropic", "bedrock", "x.ai")


@rule(
    "error",
    "Send the item that it led to right after it, with its own id, or leave both ids out.",
    "recorded",
    when="reasoning_item",
    compact=True,
)
def reasoning_without_follower(ctx: Context) -> Hits:
    """A reasoning item keeps its id, but the item that followed it is gone or has lost its own."""
    for index, item in ctx.of("reasoning"):
        if not item.get("id"):
            continue
        follower = ctx.items[index + 1] if index + 1 < len(ctx.items) else {}
        kept = bool(follower.get("id")) and follower.get("role") in (None, "assistant")
        source, following = ctx.sources.get(index), ctx.sources.get(index + 1)
        if source and source.index + 1 < len(source.turn.items):
            issued = source.turn.items[source.index + 1]
            if following and following.item is issued:
                kept = following.has_id(follower.get("id")) or not issued.get("id")
            elif following and ctx.kinds[index + 1] != "reasoning" and following.reasoning is not source:
                kept = False
        # OpenAI is on record as accepting a call or an answer with no id here when nothing is stored.
        is_the_models = follower.get("call_id") or follower.get("role") == "assistant"
        if not kept and (ctx.stored or not is_the_models):
            message = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
            # A request to compact has no `store`, so it does not say which case it is.
            yield Hit(f"input[{index}]", message, None if ctx.stored and not ctx.compacting else "warning")


@rule(
    "error",
    "Send the reasoning item before it, with its id, or leave this item's `id` out.",
    when="traced",
    compact=True,
)
def item_without_reasoning(ctx: Context) -> Hits:
    """A call or message keeps its id, but the reasoning item that led to it is gone or has lost its own."""
    sent = {source: item for _, item, source in ctx.traced}
    for index, item, source in ctx.traced:
        reasoning = source.reasoning
        if not reasoning or ctx.kinds[index] == "reasoning" or not source.has_id(item.get("id")):
            continue
        before = sent.get(reasoning)
        if before is None or (ctx.stored and not ctx.compacting and not before.get("id")):
            message = (
                f"Item '{item['id']}' of type '{source.item.get('type')}' was provided without its required "
                f"'reasoning' item: '{reasoning.item.get('id')}'."
            )
            # Reports disagree on whether the API looks for the pair when it stored neither.
            unstored = source.request.get("store") is False and ctx.kinds[index] != "message"
            # What follows a compaction is sent without all that came before it.
            compacted = any(
                kind_of(each) == "compaction" for each in source.turn.items[reasoning.index : source.index + 1]
            )
            if not ctx.on_server and not compacted:
                yield Hit(f"input[{index}]", message, "warning" if unstored else None)


@rule(
    "error",
    "Ask for the blob with `include` and send it back, or leave the item out.",
    status=404,
    when="reasoning_item item_reference",
    compact=True,
)
def reasoning_not_stored(ctx: Context) -> Hits:
    """An item is sent by id alone, although `store` is false."""
    for index, item in ctx.of("reasoning") + ctx.of("item_reference"):
        source = ctx.sources.get(index)
        stored = source.request.get("store") is not False if source else ctx.stored
        if item.get("id") and not item.get("encrypted_content") and not (stored and ctx.stored):
            message = (
                f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false. "
                "Try again with `store` set to true, or remove this item from your input."
            )
            yield Hit(f"input[{index}]", message, "warning" if stored else None)


@rule(
    "error",
    "Send the id that the server issued, or none.",
    code="invalid_encrypted_content",
    when="changed",
    compact=True,
)
def reasoning_id_changed(ctx: Context) -> Hits:
    """A blob goes back under another id than the one that it was issued with."""
    for index, item, source in ctx.blobs:
        blob, item_id = item.get("encrypted_content"), item.get("id")
        if item_id and not source.has_id(item_id) and source.blob_event(blob):
            yield Hit(
                f"input[{index}].id",
                f"The encrypted content for item {item_id} could not be verified. "
                "Reason: Encrypted content item_id did not match the target item id.",
            )


@rule(
    "error",
    "Send `encrypted_content` back byte for byte.",
    code="invalid_encrypted_content",
    when="changed",
    compact=True,
)
def blob_changed(ctx: Context) -> Hits:
    """The blob is none of those that the server issued for this item."""
    for index, item, source in ctx.blobs:
        blob = as_str(item.get("encrypted_content"))
        if blob and source.item.get("encrypted_content") and not source.blob_event(blob):
            message = f"The encrypted content {blob[:4]}...{blob[-4:]} could not be verified."
            yield Hit(f"input[{index}].encrypted_content", message)


@rule("warning", "Take the item from `response.output_item.done`.", "recorded", hosts=(), when="changed", compact=True)
def blob_from_added(ctx: Context) -> Hits:
    """The blob comes from `response.output_item.added`, where it may be incomplete."""
    for index, item, source in ctx.blobs:
        if source.blob_event(item["encrypted_content"]) == "added":
            yield Hit(f"input[{index}].encrypted_content", "This is the provisional blob from `output_item.added`.")


@rule(
    "error",
    "Drop reasoning items, and the ids paired with them, when you change API.",
    code="invalid_encrypted_content",
    when="changed",
    compact=True,
)
def reasoning_from_other_api(ctx: Context) -> Hits:
    """A blob goes to another API than the one that issued it."""
    for index, _, source in ctx.blobs:
        origin = source.turn.origin
        # OpenAI and the ChatGPT backend are on record as taking each other's.
        if origin != ctx.origin and {origin, ctx.origin} != {"openai", CODEX}:
            # Any other host may be a gateway in front of this one.
            apart = all(any(name in each for name in _OWN_KEYS) for each in (origin, ctx.origin))
            message = f"The encrypted content could not be verified. It came from {origin}, not {ctx.origin}."
            yield Hit(f"input[{index}].encrypted_content", message, None if apart else "warning")


@rule(
    "error",
    "Leave `status` out. With the SDK, use `model_dump(exclude_none=True)`.",
    code="unknown_parameter",
    when="reasoning_item",
    compact=True,
)
def reasoning_status(ctx: Context) -> Hits:
    """A reasoning item goes back with `status`."""
    for index, item in ctx.of("reasoning"):
        if "status" in item:
            path = f"input[{index}].status"
            # The reference lists the field, and the reports are about null.
            yield Hit(path, f"Unknown parameter: '{path}'.", "warning" if item["status"] else None)


@rule(
    "error",
    "Do not send another model's plain thinking.",
    code="array_above_max_length",
    when="reasoning_item",
    compact=True,
)
def reasoning_with_content(ctx: Context) -> Hits:
    """A reasoning item holds plain reasoning text. Only the ChatGPT backend is known to refuse it."""
    for index, item in ctx.of("reasoning"):
        if isinstance(content := item.get("content"), list) and content:
            path = f"input[{index}].content"
            message = (
                f"Invalid '{path}': array too long. Expected an array with maximum length 0, "
                f"but got an array with length {len(content)} instead."
            )
            yield Hit(path, message, None if ctx.origin == CODEX else "warning")


@rule("note", f'Add `include: ["{ENCRYPTED_REASONING}"]`.', "recorded", hosts=(), when="reasoning_item store")
def include_missing(ctx: Context) -> Hits:
    """Reasoning is replayed or cannot be stored, but is not asked for. OpenAI sends it anyway; some gateways do not."""
    needed = any(item.get("encrypted_content") for _, item in ctx.of("reasoning")) or not ctx.stored
    if needed and reasons(ctx.model) and ENCRYPTED_REASONING not in ctx.include:
        yield Hit("include", "Some gateways return no encrypted reasoning unless `include` asks for it.")
