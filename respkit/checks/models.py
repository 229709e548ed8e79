"""Rules on what a model does not take. On Azure the name is a deployment's, so these are at most warnings there."""

from collections.abc import Iterator

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, Severity, rule
from respkit.protocol.models import EFFORTS, ENCRYPTED_REASONING, facts, reasons, refuses_sampling
from respkit.protocol.values import as_dict, as_str

# The generation that brought each feature.
_SINCE = {
    "text.verbosity": 5,
    "tool_search": 5.4,
    "prompt_cache_options": 5.6,
    "reasoning.mode": 5.6,
    "async": 6,
    "configuration_update": 6,
}
# For these a refusal is on record. For the others there is only a guide's word.
_REFUSED = ("text.verbosity", "tool_search", "reasoning.summary")
_LOGPROBS = "message.output_text.logprobs"
_NOT_WITH_MINIMAL = ("web_search", "image_generation", "file_search")


def _plain_model_level(ctx: Context) -> Severity | None:
    """Some `-chat` models do reason."""
    return "warning" if "-chat" in ctx.model else ctx.model_level


@rule(
    "error",
    "Leave it out, or set effort `none` where the model has it.",
    "recorded",
    code="unsupported_parameter",
    when="temperature top_p include",
)
def sampling_unsupported(ctx: Context) -> Hits:
    """`temperature`, `top_p` or logprobs go to a model that is reasoning. Reports differ on the default value, 1."""
    known = facts(ctx.known_model)
    sent = [key for key in ("temperature", "top_p") if ctx.body.get(key) is not None]
    if not known.sampling or not (sent or _LOGPROBS in ctx.include):
        return
    effort = ctx.effort_in_force()
    if not refuses_sampling(ctx.known_model, effort.level):
        return
    certain = effort.certain or (known.generation or 0) < _SINCE["configuration_update"]
    level = ctx.model_level if certain else "warning"
    for key in sent:
        message = f"Unsupported parameter: '{key}' is not supported with this model."
        yield Hit(key, message, "warning" if ctx.body[key] == 1 else level)
    if _LOGPROBS in ctx.include:
        yield Hit("include", "logprobs are not supported with reasoning models.", level)


@rule(
    "error",
    "Use an effort that the model has, or leave it out.",
    "recorded",
    code="unsupported_value",
    when="reasoning configuration_update",
)
def effort_unsupported(ctx: Context) -> Hits:
    """An effort, of the request or of an update, is outside the model's set. A warning if that set is not known."""
    efforts = [("reasoning.effort", ctx.effort)]
    for index, item in ctx.of("configuration_update"):
        efforts.append((f"input[{index}].reasoning.effort", as_str(as_dict(item.get("reasoning")).get("effort"))))
    known = facts(ctx.known_model).efforts
    allowed = known or ("none", *EFFORTS)
    for path, effort in efforts:
        if effort and effort not in allowed:
            *first, last = (f"'{each}'" for each in allowed)
            values = f"{', '.join(first)}, and {last}" if first else last
            message = f"Unsupported value: '{effort}' is not supported with the '{ctx.model}' model."
            yield Hit(path, f"{message} Supported values are: {values}.", ctx.model_level if known else "warning")


@rule("error", "Leave `reasoning` out for this model.", code="unsupported_parameter", when="reasoning")
def reasoning_unsupported(ctx: Context) -> Hits:
    """An effort goes to a model that does not reason."""
    if ctx.effort and not reasons(ctx.known_model) and not facts(ctx.known_model).efforts:
        message = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        yield Hit("reasoning.effort", message, _plain_model_level(ctx))


@rule("error", "Send this `include` only to models that reason.", when="include")
def include_unsupported(ctx: Context) -> Hits:
    """Encrypted reasoning is asked of a model that does not reason."""
    if ENCRYPTED_REASONING in ctx.include and not ctx.effort and not reasons(ctx.known_model):
        yield Hit("include", "Encrypted content is not supported with this model.", _plain_model_level(ctx))


@rule(
    "error",
    "Use a newer model, or leave it out.",
    "OpenAI's guides",
    when="tool_search async configuration_update prompt_cache_options reasoning text",
)
def feature_unsupported(ctx: Context) -> Hits:
    """The model lacks a feature, such as tool search or verbosity. A warning where no refusal is on record."""
    known = facts(ctx.known_model)
    for name, path in _features_used(ctx):
        if name in known.lacks or (known.generation and known.generation < _SINCE.get(name, 0)):
            level = ctx.model_level if name in _REFUSED else "warning"
            yield Hit(path, f"'{name}' is not supported with {ctx.model}.", level)


def _features_used(ctx: Context) -> Iterator[tuple[str, str]]:
    """Each with its path."""
    for name in ("tool_search", "async"):
        if name in ctx.offer.features:
            yield name, "tools"
    if updates := ctx.of("configuration_update"):
        yield "configuration_update", f"input[{updates[0][0]}]"
    if ctx.body.get("prompt_cache_options"):
        yield "prompt_cache_options", "prompt_cache_options"
    if as_dict(ctx.body.get("text")).get("verbosity") in ("low", "high"):
        yield "text.verbosity", "text.verbosity"
    reasoning = as_dict(ctx.body.get("reasoning"))
    if reasoning.get("mode") == "pro":
        yield "reasoning.mode", "reasoning.mode"
    if reasoning.get("summary"):
        yield "reasoning.summary", "reasoning.summary"


@rule("error", "Give it web search, file search or an MCP server, and no functions.")
def research_tools(ctx: Context) -> Hits:
    """A deep research model gets a tool that it does not take, or none to research with."""
    allowed = facts(ctx.known_model).tools
    if not allowed:
        return
    kinds = [(path, as_str(tool.get("type"))) for path, tool in ctx.tools]
    for path, kind in kinds:
        if not kind.startswith(allowed):
            yield Hit(path, f"Deep research models only support these tools: {', '.join(allowed)}.", ctx.model_level)
    if all(kind == "code_interpreter" for _, kind in kinds) and not ctx.body.get("prompt"):
        message = "Deep research models require at least one of 'web_search_preview', 'mcp', or 'file_search' tools."
        yield Hit("tools", message, ctx.model_level)


@rule("error", "Use effort `low` or more with this tool.", when="reasoning")
def tool_needs_effort(ctx: Context) -> Hits:
    """Web search, file search or image generation is offered at effort `minimal`."""
    if ctx.effort != "minimal":
        return
    if refused := sorted(kind for kind in ctx.offer.features if kind.startswith(_NOT_WITH_MINIMAL)):
        message = f"The following tools cannot be used with reasoning.effort 'minimal': {', '.join(refused)}."
        yield Hit("tools", message, "warning" if refused == ["file_search"] else None)
