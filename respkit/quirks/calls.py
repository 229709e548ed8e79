"""Quirks in the calls that a client has to run."""

from functools import partial
from typing import Any

from respkit.protocol.grammar import input_items, open_calls
from respkit.protocol.values import Json, as_dict, as_list, as_str, dicts, dumps, try_loads
from respkit.quirks.content import end_incomplete
from respkit.quirks.definition import Draft, Effect, Stage, need, quirk

_quirk = partial(quirk, Stage.response)
_NOT_RUN = "Do not run the call. Raise, or answer it with an error."
_VALIDATE = "Check the arguments before you call the tool, and answer bad ones with an error."


def _function_calls(draft: Draft) -> list[Json]:
    calls = [call for call in open_calls(draft.items) if call["type"] == "function_call"]
    need(calls)
    return calls


def cut_point(text: str, form: int) -> int:
    """By default inside the last value, where a lenient parser closes the JSON and gets a wrong one."""
    return 0 if form == 1 else (len(text) - 4 - form) % len(text)


def _last_text(call: Json) -> tuple[Any, Any]:
    """The holder and the key of the last text that the model writes for a call."""
    action = as_dict(call.get("action"))
    if commands := as_list(action.get("commands") or action.get("command")):
        return commands, -1
    if "diff" in as_dict(call.get("operation")):
        return call["operation"], "diff"
    key = "input" if "input" in call else "arguments"
    need(isinstance(call.get(key), str))
    return call, key


def _cut_call(draft: Draft, call: Json, form: int) -> str:
    holder, key = _last_text(call)
    text = as_str(holder[key]).strip()
    need(text)
    holder[key] = text[: cut_point(text, form)]
    draft.end_after(call)
    draft.cut_calls.append(call)
    return as_str(holder[key])


def _loose_arguments(draft: Draft) -> tuple[Json, Json]:
    """A call to a tool that is not strict, and its arguments. The API makes a tool strict unless it says not to."""
    loose = {tool.get("name") for tool in dicts(draft.request.get("tools")) if tool.get("strict") is False}
    calls = [call for call in _function_calls(draft) if call.get("name") in loose]
    need(calls)
    return calls[-1], as_dict(try_loads(as_str(calls[-1].get("arguments"))))


@_quirk(Effect.cut, "documented", _NOT_RUN, forms=(0, 1))
def cut_arguments(draft: Draft, form: int) -> None:
    """The token budget ends inside a call's arguments. The call and the response are `incomplete`."""
    calls = open_calls(draft.items)
    need(calls)
    _cut_call(draft, calls[-1], form)
    calls[-1]["status"] = "incomplete"
    end_incomplete(draft)


@_quirk(Effect.cut, "llama.cpp", _NOT_RUN)
def cut_arguments_completed(draft: Draft, form: int) -> None:
    """A call's arguments are cut short, but the call and the response are labelled `completed`."""
    need(_cut_call(draft, _function_calls(draft)[-1], form))


@_quirk(Effect.answer, "documented", "Keep one buffer for each call, and answer each.", brings="interleaved_calls")
def parallel_call(draft: Draft, form: int) -> None:
    """The model makes its call twice, in parallel, and the two calls' deltas interleave."""
    call = _function_calls(draft)[-1]
    need(draft.request.get("parallel_tool_calls") is not False)
    ids = {key: draft.new_id(prefix) for key, prefix in (("id", "fc"), ("call_id", "call")) if key in call}
    draft.response["output"].append(call | ids)


@_quirk(Effect.answer, "openai", "Answer it with an error, or raise one of your own.")
def unknown_tool(draft: Draft, form: int) -> None:
    """The model calls a tool that was never offered."""
    need(not isinstance(draft.request.get("tool_choice"), dict))
    _function_calls(draft)[-1]["name"] = "look_it_up_somewhere"


@_quirk(Effect.answer, "documented", _VALIDATE)
def missing_argument(draft: Draft, form: int) -> None:
    """A call to a tool that is not strict lacks one of its arguments."""
    call, arguments = _loose_arguments(draft)
    need(arguments)
    arguments.popitem()
    call["arguments"] = dumps(arguments).decode()


@_quirk(Effect.answer, "documented", _VALIDATE)
def extra_argument(draft: Draft, form: int) -> None:
    """A call to a tool that is not strict has an argument that the tool does not take."""
    call, arguments = _loose_arguments(draft)
    call["arguments"] = dumps(arguments | {"made_up_option": True}).decode()


@_quirk(Effect.answer, "gateways", "Do not run a call that already has its output.")
def answered_call(draft: Draft, form: int) -> None:
    """The server ran a tool itself, and reports the call and its output before the message."""
    earlier = [item for item in input_items(draft.request) if item.get("type") == "function_call"]
    need(earlier and not open_calls(draft.items))
    shared = {"call_id": draft.new_id("call"), "status": "completed"}
    call = {key: earlier[-1].get(key) for key in ("type", "name", "arguments")} | {"id": draft.new_id("fc")}
    output = {"type": "function_call_output", "id": draft.new_id("fco"), "output": "Done on the server."}
    draft.response["output"][:0] = [call | shared, output | shared]


@_quirk(Effect.answer, "chatgpt", "Answer it under its item id, or fail clearly.", group="identity")
def call_without_call_id(draft: Draft, form: int) -> None:
    """A call has an item `id` but no `call_id`."""
    for call in _function_calls(draft):
        need(call.get("id") and call.pop("call_id", None))


@_quirk(Effect.same, "llama.cpp, vllm", "Pair on `call_id`. The item id is optional.", group="identity")
def call_without_id(draft: Draft, form: int) -> None:
    """A call has no item `id`."""
    calls = [call for call in _function_calls(draft) if "id" in call]
    need(calls)
    for call in calls:
        del call["id"]
