"""Quirks in what the response says. The events are then emitted from the changed response."""

from functools import partial

from respkit.protocol.grammar import REFUSAL, SUMMARY, TEXT, THINKING, make_message
from respkit.protocol.values import Json, as_dict, as_str, dicts
from respkit.quirks.definition import Draft, Effect, Stage, need, quirk

_quirk = partial(quirk, Stage.response)
_OPTIONAL = "Treat the usage, and each count in it, as optional."


def end_incomplete(draft: Draft, reason: str = "max_output_tokens") -> None:
    draft.response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _message(draft: Draft, part: Json) -> Json:
    return make_message(part) | {"id": draft.new_id("msg")}


def _usage(draft: Draft) -> Json:
    usage = as_dict(draft.response.get("usage"))
    need(usage)
    return usage


def _cut_text(draft: Draft, form: int) -> Json:
    messages = [item for item in draft.of("message") if len(TEXT.read(item)) > 1]
    need(messages)
    text = TEXT.read(messages[-1])
    messages[-1]["content"] = [TEXT.make_part(text[: 1 + (len(text) // 2 + form) % (len(text) - 1)])]
    draft.end_after(messages[-1])
    return messages[-1]


@_quirk(Effect.usage, "gateways", _OPTIONAL, default=True)
def null_usage(draft: Draft, form: int) -> None:
    """The finished response has `usage: null`."""
    _usage(draft)
    draft.response["usage"] = None


@_quirk(Effect.usage, "gateways", _OPTIONAL, default=True)
def absent_usage(draft: Draft, form: int) -> None:
    """The finished response has no `usage`."""
    _usage(draft)
    del draft.response["usage"]


@_quirk(Effect.usage, "litellm, vllm, llama.cpp", _OPTIONAL, forms=(0, 1))
def no_usage_details(draft: Draft, form: int) -> None:
    """The `*_tokens_details` objects are null, or absent."""
    usage = _usage(draft)
    for key in ("input_tokens_details", "output_tokens_details"):
        usage[key] = None
        if form % 2:
            del usage[key]


@_quirk(Effect.usage, "gateways", _OPTIONAL, forms=(0, 1))
def null_token_count(draft: Draft, form: int) -> None:
    """One of the token counts is null."""
    _usage(draft)[("input_tokens", "output_tokens", "total_tokens")[form % 3]] = None


@_quirk(Effect.answer, "documented", "Surface it as a refusal: there is no output text.")
def refusal(draft: Draft, form: int) -> None:
    """The model refuses. The message has a `refusal` part and no text."""
    thought = [item for item in draft.items[:1] if item.get("type") == "reasoning"]
    draft.response["output"] = [
        *thought,
        _message(draft, REFUSAL.make_part("I'm sorry, but I can't help with that.")),
    ]


@_quirk(Effect.answer, "documented", "Treat `response.incomplete` as terminal, and report the filter.")
def content_filter(draft: Draft, form: int) -> None:
    """A content filter stops the response: in the middle of its text, or before any output."""
    if any(len(TEXT.read(item)) > 1 for item in draft.of("message")):
        _cut_text(draft, form)["status"] = "incomplete"
    else:
        draft.response["output"] = []
    end_incomplete(draft, "content_filter")


@_quirk(
    Effect.answer,
    "documented",
    "Treat `response.incomplete` as terminal. Parse only whole text.",
    forms=(0, 3),
)
def cut_text(draft: Draft, form: int) -> None:
    """The token budget ends inside the text, and `response.incomplete` ends the stream."""
    _cut_text(draft, form)["status"] = "incomplete"
    end_incomplete(draft)


@_quirk(Effect.answer, "llama.cpp", "Expect text that does not parse.")
def cut_text_completed(draft: Draft, form: int) -> None:
    """The text is cut short, but the response is labelled `completed`."""
    _cut_text(draft, form)


@_quirk(
    Effect.answer,
    "openai",
    "Report an empty answer that ran out of tokens. Do not replay that reasoning alone.",
)
def reasoning_only(draft: Draft, form: int) -> None:
    """The whole budget goes on reasoning. There is no message and no call."""
    need(draft.of("reasoning"))
    draft.end_after(draft.of("reasoning")[0])
    end_incomplete(draft)


@_quirk(Effect.answer, "chatgpt", "Expect a response with no items.")
def no_output(draft: Draft, form: int) -> None:
    """The response completes with no output and no usage."""
    draft.response |= {"output": [], "usage": None}


@_quirk(Effect.answer, "openai", "Take the `final_answer` message as the result.")
def commentary_first(draft: Draft, form: int) -> None:
    """A `commentary` message comes before the `final_answer`, with the same text."""
    finals = [i for i, item in enumerate(draft.items) if item.get("phase") == "final_answer"]
    need(finals)
    echo = _message(draft, TEXT.make_part(TEXT.read(draft.items[finals[0]]))) | {"phase": "commentary"}
    draft.response["output"].insert(finals[0], echo)


@_quirk(Effect.same, "openai", "Join the text of all parts, in order.")
def message_parts(draft: Draft, form: int) -> None:
    """A message's text comes in two `output_text` parts."""
    # A structured answer is one part, and annotations count the characters of theirs.
    need(as_dict(as_dict(draft.request.get("text")).get("format")).get("type") in (None, "text"))
    messages = [item for item in draft.of("message") if len(dicts(item.get("content"))) == 1]
    need(messages)
    (part,) = messages[-1]["content"]
    text = as_str(part.get("text"))
    middle = text.find(" ", len(text) // 2, -1) + 1 or text.find(" ", 1, -1) + 1
    need(middle and not part.get("annotations") and not part.get("logprobs") and text[0] not in "{[")
    messages[-1]["content"] = [part | {"text": text[:middle]}, part | {"text": text[middle:]}]


@_quirk(
    Effect.same, "openai", "Pass over items of types that you do not know, or replay them as they are.", forms=(0, 1)
)
def unknown_item(draft: Draft, form: int) -> None:
    """The output starts, or ends, with an item of a type that is newer than the client."""
    item = {"type": "context_note", "id": draft.new_id("cn"), "status": "completed"}
    draft.response["output"].insert(len(draft.items) * (form % 2), item)


@_quirk(Effect.same, "openai, azure", "Keep each reasoning item whole and in order.")
def second_reasoning(draft: Draft, form: int) -> None:
    """Two reasoning items come in a row."""
    first = [
        i for i, item in enumerate(draft.items) if item.get("type") == "reasoning" and item.get("encrypted_content")
    ]
    need(first)
    ids = {"id": draft.new_id("rs"), "encrypted_content": draft.new_id("gAAAA")}
    draft.response["output"].insert(first[0] + 1, {"type": "reasoning", "summary": [], **ids})


@_quirk(Effect.answer, "openai, azure", "Expect any number of summary parts, or none.", forms=(0, 1))
def summary_parts(draft: Draft, form: int) -> None:
    """A reasoning summary comes in several parts, or is empty."""
    thoughts = [item for item in draft.of("reasoning") if SUMMARY.read(item)]
    need(thoughts)
    more = [SUMMARY.make_part("**Checking**\n\nOne more thought.")]
    thoughts[0]["summary"] = [] if form % 2 else thoughts[0]["summary"] + more


@_quirk(Effect.same, "lmstudio, vllm, xai, llama.cpp", "Accept raw reasoning text as well as summaries.")
def raw_reasoning(draft: Draft, form: int) -> None:
    """A reasoning item also streams its raw text, as `reasoning_text` events."""
    thoughts = [item for item in draft.of("reasoning") if not THINKING.read(item)]
    need(thoughts)
    thoughts[0]["content"] = [THINKING.make_part("Let me think.")]
