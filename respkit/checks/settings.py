"""Rules on a request's top-level fields."""

from math import inf

from respkit.checks.context import Context
from respkit.checks.items import too_long
from respkit.checks.rules import CODEX, Hit, Hits, rule
from respkit.protocol.grammar import message_text
from respkit.protocol.models import EFFORTS, MAX_KEY_LENGTH, facts, reasons, refuses_sampling
from respkit.protocol.values import as_dict, as_str

_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "top_logprobs": (0, 20), "max_output_tokens": (16, inf)}
_CHAT_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
    "functions": "tools",
}
_INCLUDES = (
    "code_interpreter_call.outputs",
    "computer_call_output.output.image_url",
    "file_search_call.results",
    "message.input_image.image_url",
    "message.output_text.logprobs",
    "reasoning.encrypted_content",
    "web_search_call.action.sources",
    "web_search_call.results",
)


@rule("error", "Name a model.", "API reference", code="missing_required_parameter")
def model_missing(ctx: Context) -> Hits:
    """There is no `model`, and no stored prompt to supply one."""
    if not ctx.model and not ctx.body.get("prompt"):
        yield Hit("model", "Missing required parameter: 'model'.")


@rule(
    "error",
    "Leave it out, or set effort `none` where the model has it.",
    "recorded",
    code="unsupported_parameter",
)
def sampling_unsupported(ctx: Context) -> Hits:
    """`temperature` or `top_p` goes to a model that is reasoning. Reports differ on the default value, 1."""
    for key in ("temperature", "top_p"):
        value = ctx.body.get(key)
        if value is not None and refuses_sampling(ctx.model, ctx.effort):
            message = f"Unsupported parameter: '{key}' is not supported with this model."
            yield Hit(key, message, "warning" if value == 1 else None)


@rule("error", "Use an effort that the model has, or leave it out.", "recorded", code="unsupported_value")
def effort_unsupported(ctx: Context) -> Hits:
    """The effort is outside the model's set."""
    allowed = facts(ctx.model).efforts or ("none", *EFFORTS)
    if ctx.effort and ctx.effort not in allowed:
        values = ", ".join(f"'{effort}'" for effort in allowed[:-1]) + f", and '{allowed[-1]}'"
        yield Hit(
            "reasoning.effort",
            f"Unsupported value: '{ctx.effort}' is not supported with the '{ctx.model}' model. "
            f"Supported values are: {values}.",
        )


@rule("error", "Leave `reasoning` out for this model.", code="unsupported_parameter")
def reasoning_unsupported(ctx: Context) -> Hits:
    """An effort goes to a model that does not reason. Some `-chat` models take one, so they get a warning."""
    if ctx.effort and not reasons(ctx.model):
        message = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        yield Hit("reasoning.effort", message, "warning" if "-chat" in ctx.model else None)


@rule("error", "Keep it within the range.", "recorded", code="invalid_value")
def out_of_range(ctx: Context) -> Hits:
    """`temperature`, `top_p`, `top_logprobs` or `max_output_tokens` is outside its documented range."""
    for key, (low, high) in _RANGES.items():
        value = ctx.body.get(key)
        if isinstance(value, int | float) and not low <= value <= high:
            kind = "decimal" if key in ("temperature", "top_p") else "integer"
            side, bound = ("below minimum", f">= {low}") if value < low else ("above maximum", f"<= {high}")
            yield Hit(
                key,
                f"Invalid '{key}': {kind} {side} value. Expected a value {bound}, but got {value} instead.",
            )


@rule("error", "Shorten it, or send a hash of it.", "API reference", code="string_above_max_length")
def value_too_long(ctx: Context) -> Hits:
    """A cache key or safety identifier is over 64 characters, or `metadata` is over its limits."""
    for key in ("prompt_cache_key", "safety_identifier"):
        yield from too_long(key, ctx.body.get(key), MAX_KEY_LENGTH)
    metadata = as_dict(ctx.body.get("metadata"))
    if len(metadata) > 16:
        yield Hit("metadata", f"Invalid 'metadata': too many properties. The most is 16, but got {len(metadata)}.")
    for key, value in metadata.items():
        yield from too_long("metadata", key, MAX_KEY_LENGTH)
        yield from too_long(f"metadata.{key}", value, 512)


@rule("error", "Use the Responses API's name for it.", "API reference", code="unsupported_parameter")
def chat_parameter(ctx: Context) -> Hits:
    """A parameter has its Chat Completions name."""
    for key, name in _CHAT_NAMES.items():
        if ctx.body.get(key) is not None:
            yield Hit(key, f"Unsupported parameter: '{key}'. In the Responses API it is '{name}'.")


@rule("warning", "Check its spelling.", "API reference")
def include_unknown(ctx: Context) -> Hits:
    """An `include` value is not in the API reference. The list grows, so this is only a warning."""
    for index, value in enumerate(ctx.include):
        if value not in _INCLUDES:
            yield Hit(f"include[{index}]", f"Invalid value: '{value}'.")


@rule("error", "Store that response, or send the whole history.", code="previous_response_not_found")
def previous_not_stored(ctx: Context) -> Hits:
    """`previous_response_id` names a response that was made with `store: false`."""
    if ctx.previous and ctx.previous[0].get("store") is False:
        yield Hit("previous_response_id", f"Previous response with id '{ctx.previous[1].id}' not found.")


@rule("error", "Send one of the two.", "API reference", code="mutually_exclusive_parameters")
def previous_with_conversation(ctx: Context) -> Hits:
    """`previous_response_id` and `conversation` are both set."""
    if ctx.body.get("previous_response_id") and ctx.body.get("conversation"):
        yield Hit("previous_response_id", "It cannot be used together with 'conversation'.")


@rule("error", 'Put the word "JSON" in a message, or use `json_schema`.')
def json_not_mentioned(ctx: Context) -> Hits:
    """The format is `json_object`, and no message says "json". Reports differ on which hosts refuse it."""
    if as_dict(as_dict(ctx.body.get("text")).get("format")).get("type") != "json_object" or ctx.on_server:
        return
    if not ctx.body.get("prompt") and not any("json" in message_text(item).lower() for item in ctx.items):
        message = "The input must contain the word 'json' to use 'text.format' of type 'json_object'."
        yield Hit("text.format", message, None if ctx.origin == CODEX else "warning")


@rule("error", "Send `store: false`, no output cap, and system text as `instructions`.", hosts=(CODEX,))
def chatgpt_backend(ctx: Context) -> Hits:
    """The ChatGPT backend refuses an output cap, a system message, and storing."""
    if ctx.body.get("max_output_tokens") is not None:
        yield Hit("max_output_tokens", "Unsupported parameter: max_output_tokens")
    if ctx.stored:
        yield Hit("store", "This backend needs `store: false`.")
    for index, item in ctx.of("message"):
        if item.get("role") == "system":
            yield Hit(f"input[{index}].role", "System messages are not allowed")


@rule("note", "Avoid it if you also run against LM Studio, llama.cpp or vLLM.", hosts=())
def not_portable(ctx: Context) -> Hits:
    """OpenAI accepts it, but local servers have refused it: an empty `text`, image outputs, or a replayed refusal."""
    if ctx.body.get("text") == {}:
        yield Hit("text", "LM Studio refuses an empty `text`.")
    for index, item in ctx.of("function_call_output"):
        if isinstance(item.get("output"), list) and any(as_dict(p).get("type") != "input_text" for p in item["output"]):
            yield Hit(f"input[{index}].output", "llama.cpp takes only text as a tool's output.")
    for index, item in ctx.of("message"):
        content = item.get("content")
        if item.get("role") == "assistant" and (
            not content or (isinstance(content, list) and as_str(as_dict(content[0]).get("type")) == "refusal")
        ):
            yield Hit(f"input[{index}].content", "vLLM refuses a replayed refusal or empty message.")
