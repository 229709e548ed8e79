"""Rules on the ids of items, and on what an item must keep when it goes back."""

import re
from functools import partial

from respkit.checks.context import Context
from respkit.checks.flaws import too_long
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.grammar import ID_PREFIXES, TEXT_ITEMS
from respkit.protocol.models import MAX_KEY_LENGTH
from respkit.protocol.values import as_str
from respkit.traffic.ledger import conversation_id

_rule = partial(rule, compact=True)

_ID = re.compile(r"[\w-]+", re.ASCII)


@_rule("error", "Send each item once. With `previous_response_id` or `conversation`, send only what is new.")
def duplicate_id(ctx: Context) -> Hits:
    """The same item id is in the input twice, or is already on the server."""
    seen = {as_str(item.get("id")) for item in ctx.previous[1].items} if ctx.previous else set()
    if ctx.on_server and (conversation := conversation_id(ctx.body)):
        seen |= {as_str(s.item.get("id")) for *_, s in ctx.traced if conversation_id(s.request) == conversation}
    for index, item in enumerate(ctx.items):
        item_id = item.get("id")
        if item_id and isinstance(item_id, str):
            if item_id in seen:
                message = f"Duplicate item found with id {item_id}. Remove duplicate items from your input"
                yield Hit(f"input[{index}].id", f"{message} and try again.")
            seen.add(item_id)


@_rule("error", "Use the server's ids as they came, and short ones of your own.", code="string_above_max_length")
def id_too_long(ctx: Context) -> Hits:
    """An `id` or `call_id` has more than 64 characters."""
    for index, item in enumerate(ctx.items):
        for key in ("id", "call_id"):
            value = item.get(key)
            # Copilot issues long ids, and takes its own back.
            if type(value) is str and len(value) > MAX_KEY_LENGTH and not _issued_id(ctx, index, value):
                path = f"input[{index}].{key}"
                yield Hit(path, too_long(value, MAX_KEY_LENGTH).format(path=path))


@_rule(
    "error",
    "`id` is the item's own id, not its `call_id`. Leave it out if you have none.",
    hosts=("openai", "azure", "chatgpt.com"),
    code="invalid_value",
)
def id_prefix(ctx: Context) -> Hits:
    """An item's id does not have the prefix of its type. Certain for messages, reasoning and plain calls."""
    for index, kind in enumerate(ctx.kinds):
        item_id, prefix = ctx.items[index].get("id"), ID_PREFIXES.get(kind, "")
        if isinstance(item_id, str) and not item_id.startswith(prefix) and not _issued_id(ctx, index, item_id):
            path = f"input[{index}].id"
            message = f"Invalid '{path}': '{item_id[:80]}'. Expected an ID that begins with '{prefix}'."
            yield Hit(path, message, None if kind in TEXT_ITEMS else "warning")


def _issued_id(ctx: Context, index: int, value: str) -> bool:
    return ctx.issued_here(index) is not None and ctx.sources[index].has_id(value)


@_rule("error", "Send the call back whole.", when="changed")
def namespace_dropped(ctx: Context) -> Hits:
    """A call goes back without the `namespace` that it was issued with."""
    for index, item, source in ctx.changed:
        if source.item.get("namespace") and not item.get("namespace") and ctx.kinds[index] == "function_call":
            yield Hit(
                f"input[{index}].namespace",
                f"Missing namespace for function_call '{item.get('name')}'. It does not exist in the default "
                "namespace. Round-trip the model's function_call item with its namespace field included.",
            )


@_rule(
    "error",
    "Send the id that the server issued.",
    hosts=("openai", "azure"),
    code="invalid_value",
    when="previous_response_id",
)
def response_id_malformed(ctx: Context) -> Hits:
    """`previous_response_id` has characters that no id of OpenAI's has. A gateway's own ids may have them."""
    given = as_str(ctx.body.get("previous_response_id"))
    if given and not ctx.previous and not _ID.fullmatch(given):
        message = (
            "Invalid 'previous_response_id'. Expected an ID that contains letters, numbers, underscores, or dashes."
        )
        yield Hit("previous_response_id", message, None if ctx.origin in ("openai", "azure") else "warning")
