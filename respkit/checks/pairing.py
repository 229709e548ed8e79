"""Rules on calls of every kind and the outputs that answer them."""

from collections.abc import Iterable
from functools import partial

from respkit.checks.context import Context, Paired
from respkit.checks.rules import Hit, Hits, Severity, rule
from respkit.protocol.grammar import ID_PREFIXES, call_key, is_call, kind_of, open_calls
from respkit.protocol.table import ITEMS
from respkit.protocol.values import Json, as_str, dicts
from respkit.traffic.ledger import conversation_id

_CALLS = {kind: item.answer for kind, item in ITEMS.items() if item.answer}
_OUTPUTS = {answer: kind for kind, answer in _CALLS.items()}
# OpenAI is on record as taking a `function_call_output` for a tool search, and Codex sends one for a local shell call.
_TAKE_FUNCTION_OUTPUT = ("tool_search_call", "local_shell_call")
# These wait for the client's calls, so they stay open between requests.
_MAY_STAY_OPEN = ("program", "multi_agent_call")

_rule = partial(rule, when="paired previous_response_id conversation", compact=True)


def _words(kind: str) -> str:
    return kind.replace("_", " ")


def _has_blind_reference(ctx: Context) -> bool:
    """Whether the input refers to an item that we have not seen, and that could be a call or an output."""
    harmless = tuple(f"{ID_PREFIXES[kind]}_" for kind in ("message", "reasoning"))
    unseen = [item for index, item in ctx.of("item_reference") if index not in ctx.sources]
    return any(not as_str(item.get("id")).startswith(harmless) for item in unseen)


def _held_calls(ctx: Context) -> Iterable[Json]:
    """The calls that the server is waiting on."""
    if ctx.previous:
        return open_calls(ctx.previous[1].items)
    turn = ctx.ledger.conversations.get(conversation_id(ctx.body)) if ctx.on_server else None
    return open_calls(turn.items) if turn else ()


@_rule("error", "Answer every call, if only with an error, or drop the call too.")
def call_without_output(ctx: Context) -> Hits:
    """A call of any kind has no output. That includes calls that the server holds, but not `async` ones."""
    answers = {(kind, key) for _, kind, key, _ in ctx.paired if kind in _OUTPUTS}
    # A call that ran shows that it was approved.
    answers |= {("mcp_approval_response", as_str(item.get("approval_request_id"))) for _, item in ctx.of("mcp_call")}
    held = [Paired(None, kind_of(item), call_key(item), item) for item in _held_calls(ctx)]
    for index, kind, key, call in (*ctx.paired, *held):
        if kind not in _CALLS or (_CALLS[kind], key) in answers:
            continue
        as_function = ("function_call_output", key) in answers
        if call.get("async") or kind in _MAY_STAY_OPEN or (as_function and kind in _TAKE_FUNCTION_OUTPUT):
            continue
        # OpenAI is on record as taking its own tool search back without the output.
        if kind == "tool_search_call" and (call.get("execution") == "server" or not call.get("call_id")):
            continue
        message = f"No tool output found for {_words(kind)} {key}."
        if kind == "mcp_approval_request":
            message = f"The following MCP approval requests do not have an approval: {key}."
        level = "warning" if as_function and kind == "custom_tool_call" else _open_call_level(ctx, index, call)
        yield Hit("input" if index is None else f"input[{index}]", message, level)


def _open_call_level(ctx: Context, index: int | None, call: Json) -> Severity | None:
    """A warning where the output may be somewhere that we cannot see, or may not be due."""
    if not is_call(call) or _has_blind_reference(ctx):
        return "warning"
    if "async" in ctx.offer.features and any(
        t.get("async") and t.get("name") == call.get("name") for _, t in ctx.tools
    ):
        return "warning"
    if index is None:
        # The Conversations API can add an output, and a multi-agent response can take one while it runs.
        return "warning" if not ctx.previous or ctx.previous[0].get("multi_agent") else None
    compactions = ctx.of("compaction")
    was_async = index in ctx.sources and ctx.sources[index].item.get("async")
    return "warning" if was_async or (compactions and index < compactions[-1][0]) else None


@_rule("error", "Keep each call with its output when you trim the history.", when="paired")
def output_without_call(ctx: Context) -> Hits:
    """An output of any kind has no call, in the input or on the server. An output with a name and no id needs none."""
    known = {key for _, kind, key, _ in ctx.paired if kind in _CALLS}
    if ctx.previous:
        known |= {call_key(item) for item in ctx.previous[1].items}
    orphans = [each for each in ctx.paired if each.kind in _OUTPUTS and each.key and each.key not in known]
    if not orphans or not ctx.chain.whole or _has_blind_reference(ctx):
        return
    earlier = {call_key(item) for item in ctx.chain.items if kind_of(item) in _CALLS}
    referred = any(kind_of(item) == "item_reference" for item in ctx.chain.items)
    for index, kind, key, item in orphans:
        # A hosted search has no call id, so its output is paired by its place.
        if key not in earlier and (item.get("call_id") or kind != "tool_search_output"):
            message = f"No tool call found for {_words(_OUTPUTS[kind])} output with call_id {key}."
            servers = ITEMS[_OUTPUTS[kind]].runner == "server" or item.get("execution") == "server"
            yield Hit(f"input[{index}]", message, "warning" if servers or referred else None)


@_rule("error", "Ask the user, then send each check back in `acknowledged_safety_checks`.", when="computer_call_output")
def safety_check_unacknowledged(ctx: Context) -> Hits:
    """A computer call has pending safety checks, and its output does not acknowledge them all."""
    calls = [each.item for each in ctx.paired if each.kind == "computer_call"]
    pending = {call_key(call): dicts(call.get("pending_safety_checks")) for call in (*calls, *_held_calls(ctx))}
    for index, item in ctx.of("computer_call_output"):
        acknowledged = [check.get("id") for check in dicts(item.get("acknowledged_safety_checks"))]
        if left := [
            check.get("id") for check in pending.get(call_key(item), []) if check.get("id") not in acknowledged
        ]:
            path = f"input[{index}].acknowledged_safety_checks"
            yield Hit(path, f"Computer tool has unacknowledged safety check for {left}.")


@rule(
    "error",
    "Put the calls together and their outputs right after.",
    "recorded",
    hosts=("api.deepseek.com",),
    when="function_call",
)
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


@rule(
    "error",
    "Skip each call that has a `function_call_output` in the same response.",
    "run views",
    hosts=(),
    when="function_call_output",
)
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
