"""Quirks in what the response says. The events are then emitted from the changed response."""

from functools import partial

from respkit.fuzz.quirk import ADDED_MARK, Draft, Effect, Stage, need, quirk
from respkit.protocol.grammar import REFUSAL, SUMMARY, TEXT, THINKING, input_items, make_message, open_calls
from respkit.protocol.values import Json, as_dict, as_str

_quirk = partial(quirk, Stage.response)
_OPTIONAL = "Treat the usage, and each count in it, as optional."
_NOT_RUN = "Do not run the call. Raise, or answer it with an error."


def _calls(draft: Draft) -> list[Json]:
    calls = [call for call in open_calls(draft.items) if call["type"] == "function_call"]
    need(calls)
    return calls


def _keep_through(draft: Draft, item: Json) -> None:
    position = [each is item for each in draft.items].index(True)
    draft.response["output"] = draft.items[: position + 1]


def _incomplete(draft: Draft, reason: str = "max_output_tokens") -> None:
    draft.response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _message(part: Json) -> Json:
    return make_message(part) | {"id": f"msg_{ADDED_MARK}"}


def _usage(draft: Draft) -> Json:
    usage = as_dict(draft.response.get("usage"))
    need(usage)
    return usage


def _cut_text(draft: Draft, n: int) -> Json:
    messages = [item for item in draft.of("message") if len(TEXT.read(item)) > 1]
    need(messages)
    text = TEXT.read(messages[-1])
    messages[-1]["content"] = [TEXT.make_part(text[: 1 + (len(text) // 2 + n) % (len(text) - 1)])]
    _keep_through(draft, messages[-1])
    return messages[-1]


def cut_point(arguments: str, n: int) -> int:
    """By default inside the last value, where a lenient parser closes the JSON and gets a wrong one."""
    return (len(arguments) - 4 - n) % len(arguments) if n != 1 else 0


def _cut_call(draft: Draft, n: int) -> Json:
    call = _calls(draft)[-1]
    arguments = as_str(call.get("arguments")).strip()
    need(arguments)
    call["arguments"] = arguments[: cut_point(arguments, n)]
    _keep_through(draft, call)
    draft.cut_calls.append(call)
    return call


@_quirk(Effect.usage, "gateways", _OPTIONAL, core=True)
def null_usage(draft: Draft, n: int) -> None:
    """The finished response has `usage: null`."""
    _usage(draft)
    draft.response["usage"] = None


@_quirk(Effect.usage, "gateways", _OPTIONAL, core=True)
def absent_usage(draft: Draft, n: int) -> None:
    """The finished response has no `usage`."""
    _usage(draft)
    del draft.response["usage"]


@_quirk(Effect.usage, "litellm, vllm, llama.cpp", _OPTIONAL, sweep=(0, 1))
def no_usage_details(draft: Draft, n: int) -> None:
    """The `*_tokens_details` objects are null, or absent."""
    usage = _usage(draft)
    for key in ("input_tokens_details", "output_tokens_details"):
        usage[key] = None
        if n % 2:
            del usage[key]


@_quirk(Effect.usage, "gateways", _OPTIONAL, sweep=(0, 1))
def null_token_count(draft: Draft, n: int) -> None:
    """One of the token counts is null."""
    _usage(draft)[("input_tokens", "output_tokens", "total_tokens")[n % 3]] = None


@_quirk(Effect.answer, "documented", "Surface it as a refusal: there is no output text.")
def refusal(draft: Draft, n: int) -> None:
    """The model refuses. The message has a `refusal` part and no text."""
    thought = [item for item in draft.items[:1] if item.get("type") == "reasoning"]
    draft.response["output"] = [
        *thought,
        _message(REFUSAL.make_part("I'm sorry, but I can't help with that.")),
    ]


@_quirk(Effect.answer, "documented", "Treat `response.incomplete` as terminal, and report the filter.")
def content_filter(draft: Draft, n: int) -> None:
    """A content filter stops the response: in the middle of its text, or before any output."""
    if any(len(TEXT.read(item)) > 1 for item in draft.of("message")):
        _cut_text(draft, n)["status"] = "incomplete"
    else:
        draft.response["output"] = []
    _incomplete(draft, "content_filter")


@_quirk(
    Effect.answer,
    "documented",
    "Treat `response.incomplete` as terminal. Parse only whole text.",
    sweep=(0, 3),
)
def cut_text(draft: Draft, n: int) -> None:
    """The token budget ends inside the text, and `response.incomplete` ends the stream."""
    _cut_text(draft, n)["status"] = "incomplete"
    _incomplete(draft)


@_quirk(Effect.answer, "llama.cpp", "Expect text that does not parse.")
def cut_text_completed(draft: Draft, n: int) -> None:
    """The text is cut short, but the response is labelled `completed`."""
    _cut_text(draft, n)


@_quirk(Effect.cut, "documented", _NOT_RUN, sweep=(0, 1))
def cut_arguments(draft: Draft, n: int) -> None:
    """The token budget ends inside a call's arguments. The call and the response are `incomplete`."""
    _cut_call(draft, n)["status"] = "incomplete"
    _incomplete(draft)


@_quirk(Effect.cut, "llama.cpp", _NOT_RUN)
def cut_arguments_completed(draft: Draft, n: int) -> None:
    """A call's arguments are cut short, but the call and the response are labelled `completed`."""
    need(_cut_call(draft, n)["arguments"])


@_quirk(
    Effect.answer,
    "openai",
    "Report an empty answer that ran out of tokens. Do not replay that reasoning alone.",
)
def reasoning_only(draft: Draft, n: int) -> None:
    """The whole budget goes on reasoning. There is no message and no call."""
    need(draft.of("reasoning"))
    _keep_through(draft, draft.of("reasoning")[0])
    _incomplete(draft)


@_quirk(Effect.answer, "chatgpt", "Expect a response with no items.")
def no_output(draft: Draft, n: int) -> None:
    """The response completes with no output and no usage."""
    draft.response |= {"output": [], "usage": None}


@_quirk(Effect.answer, "openai", "Take the `final_answer` message as the result.")
def commentary_first(draft: Draft, n: int) -> None:
    """A `commentary` message comes before the `final_answer`, with the same text."""
    finals = [i for i, item in enumerate(draft.items) if item.get("phase") == "final_answer"]
    need(finals)
    echo = _message(TEXT.make_part(TEXT.read(draft.items[finals[0]]))) | {"phase": "commentary"}
    draft.response["output"].insert(finals[0], echo)


@_quirk(Effect.answer, "documented", "Keep one buffer for each call, and answer each.", also="interleaved_calls")
def parallel_call(draft: Draft, n: int) -> None:
    """The model makes its call twice, in parallel, and the two calls' deltas interleave."""
    call = _calls(draft)[-1]
    need(draft.request.get("parallel_tool_calls") is not False)
    ids = {key: f"{prefix}_{ADDED_MARK}" for key, prefix in (("id", "fc"), ("call_id", "call")) if key in call}
    draft.response["output"].append(call | ids)


@_quirk(Effect.answer, "gateways", "Do not run a call that already has its output.")
def answered_call(draft: Draft, n: int) -> None:
    """The server ran a tool itself, and reports the call and its output before the message."""
    earlier = [item for item in input_items(draft.request) if item.get("type") == "function_call"]
    need(earlier and not open_calls(draft.items))
    shared = {"call_id": f"call_{ADDED_MARK}", "status": "completed"}
    call = {key: earlier[-1].get(key) for key in ("type", "name", "arguments")} | {"id": f"fc_{ADDED_MARK}"}
    output = {"type": "function_call_output", "id": f"fco_{ADDED_MARK}", "output": "Done on the server."}
    draft.response["output"][:0] = [call | shared, output | shared]


@_quirk(Effect.answer, "chatgpt", "Answer it under its item id, or fail clearly.", group="identity")
def call_without_call_id(draft: Draft, n: int) -> None:
    """A call has an item `id` but no `call_id`."""
    for call in _calls(draft):
        need(call.get("id") and call.pop("call_id", None))


@_quirk(Effect.same, "llama.cpp, vllm", "Pair on `call_id`. The item id is optional.", group="identity")
def call_without_id(draft: Draft, n: int) -> None:
    """A call has no item `id`."""
    need([call for call in _calls(draft) if call.pop("id", None)])


@_quirk(
    Effect.same, "openai", "Pass over items of types that you do not know, or replay them as they are.", sweep=(0, 1)
)
def unknown_item(draft: Draft, n: int) -> None:
    """The output starts, or ends, with an item of a type that is newer than the client."""
    item = {"type": "context_note", "id": f"cn_{ADDED_MARK}", "status": "completed"}
    draft.response["output"].insert(len(draft.items) * (n % 2), item)


@_quirk(Effect.same, "openai, azure", "Keep each reasoning item whole and in order.")
def second_reasoning(draft: Draft, n: int) -> None:
    """Two reasoning items come in a row."""
    first = [
        i for i, item in enumerate(draft.items) if item.get("type") == "reasoning" and item.get("encrypted_content")
    ]
    need(first)
    marks = {"id": f"rs_{ADDED_MARK}", "encrypted_content": f"gAAAA_{ADDED_MARK}"}
    draft.response["output"].insert(first[0] + 1, {"type": "reasoning", "summary": [], **marks})


@_quirk(Effect.answer, "openai, azure", "Expect any number of summary parts, or none.", sweep=(0, 1))
def summary_parts(draft: Draft, n: int) -> None:
    """A reasoning summary comes in several parts, or is empty."""
    thoughts = [item for item in draft.of("reasoning") if SUMMARY.read(item)]
    need(thoughts)
    more = [SUMMARY.make_part("**Checking**\n\nOne more thought.")]
    thoughts[0]["summary"] = [] if n % 2 else thoughts[0]["summary"] + more


@_quirk(Effect.same, "lmstudio, vllm, xai, llama.cpp", "Accept raw reasoning text as well as summaries.")
def raw_reasoning(draft: Draft, n: int) -> None:
    """A reasoning item also streams its raw text, as `reasoning_text` events."""
    thoughts = [item for item in draft.of("reasoning") if not THINKING.read(item)]
    need(thoughts)
    thoughts[0]["content"] = [THINKING.make_part("Let me think.")]
