"""Rules on a request's top-level fields."""

from urllib.parse import urlsplit

from respkit.checks.context import Context
from respkit.checks.rules import CODEX, Hit, Hits, rule
from respkit.protocol.grammar import message_text
from respkit.protocol.values import as_dict, as_str

_BACKEND_REFUSES = ("max_output_tokens", "temperature", "top_p", "prompt_cache_retention")
# Each of these is in one report only.
_BACKEND_MAY_REFUSE = ("metadata", "top_logprobs", "truncation")


@rule("error", "Name a model.", "API reference", code="missing_required_parameter", compact=True)
def model_missing(ctx: Context) -> Hits:
    """There is no `model`, and no stored prompt, Azure agent or deployment in the URL to supply one."""
    if ctx.model or ctx.body.get("prompt"):
        return
    names_agent = ctx.body.get("agent") or ctx.body.get("agent_reference")
    in_url = not {"agents", "applications", "deployments"}.isdisjoint(urlsplit(ctx.url).path.split("/"))
    if ctx.origin == "openai" or not (names_agent or in_url):
        yield Hit("model", "Missing required parameter: 'model'.")


@rule("warning", "Send the prompt's model, instructions and tools yourself.", "the SDK's descriptions", when="prompt")
def saved_prompt(ctx: Context) -> Hits:
    """The request uses a saved prompt. The SDK says that they are gone, while older recordings have them."""
    if ctx.body.get("prompt"):
        yield Hit("prompt", "You can no longer use a saved prompt to create a response.")


@rule(
    "error",
    "Store that response, or send the whole history.",
    code="previous_response_not_found",
    when="previous_response_id",
    compact=True,
)
def previous_not_stored(ctx: Context) -> Hits:
    """`previous_response_id` names a response that was made with `store: false`, and not on this WebSocket."""
    if ctx.previous and ctx.previous[0].get("store") is False and not ctx.carrier.has_seen_parent:
        yield Hit("previous_response_id", f"Previous response with id '{ctx.previous[1].id}' not found.")


@rule("error", 'Put the word "JSON" in a message, or use `json_schema`.', when="text")
def json_not_mentioned(ctx: Context) -> Hits:
    """The format is `json_object`, and no message says "json". Reports differ on which hosts refuse it."""
    if as_dict(as_dict(ctx.body.get("text")).get("format")).get("type") != "json_object" or ctx.on_server:
        return
    if not ctx.body.get("prompt") and not any("json" in message_text(item).lower() for item in ctx.items):
        message = "The input must contain the word 'json' to use 'text.format' of type 'json_object'."
        yield Hit("text.format", message, None if ctx.origin == CODEX else "warning")


@rule("error", "Send `store: false`, none of those settings, and system text as `instructions`.", hosts=(CODEX,))
def chatgpt_backend(ctx: Context) -> Hits:
    """The ChatGPT backend refuses an output cap, sampling settings, cache retention, a system message, and storing."""
    for key in (*_BACKEND_REFUSES, *_BACKEND_MAY_REFUSE):
        if ctx.body.get(key) is not None:
            yield Hit(key, f"Unsupported parameter: {key}", None if key in _BACKEND_REFUSES else "warning")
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
