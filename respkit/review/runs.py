"""The run view: a tool loop as the one response of a server that runs its own tools."""

from collections.abc import Iterable
from typing import Any

from respkit.protocol import Turn, Usage, grammar
from respkit.protocol.values import Json, as_dict, as_str, dumps, try_loads
from respkit.traffic import Exchange
from respkit.traffic.conversation import walk


def run_view(exchanges: Iterable[Exchange]) -> Json:
    """Each call with its result, then the final message. Calls and results are joined by call id."""
    steps = [exchange for exchange in exchanges if exchange.request.route]
    if not any(step.request.creates for step in steps):
        raise ValueError("There is no run here: no request creates a response.")
    pairs: list[list[Json]] = []
    waiting: dict[str, list[Json]] = {}
    turns: dict[str, Turn] = {}
    for moment in walk(steps):
        step = moment.exchange
        # A retrieved response repeats the one that was created.
        issued = step.turn.items if step.has_turn and not step.error and step.turn.id not in turns else []
        for item in moment.new_items:
            _join(item, pairs, waiting, issued=False)
        for item in issued:
            _join(item, pairs, waiting, issued=True)
        if issued:
            turns[step.turn.id or str(len(turns))] = step.turn
    last = next(step for step in reversed(steps) if step.request.creates or step.has_turn)
    return _response(last, [item for pair in pairs for item in pair], list(turns.values()))


def _join(item: Json, pairs: list[list[Json]], waiting: dict[str, list[Json]], issued: bool) -> None:
    call_id = as_str(item.get("call_id"))
    pair = waiting.get(call_id)
    if item.get("type") == "function_call" and (issued or pair is None):
        fields: Json = {key: item[key] for key in ("id", "call_id", "name", "namespace", "arguments") if key in item}
        pairs.append([{"type": "function_call", "id": f"fc_{call_id}", **fields, "status": "completed"}])
        waiting[call_id] = pairs[-1]
    elif item.get("type") == "function_call_output" and item.get("status") in (None, "completed"):
        if pair is None:
            pair = waiting[call_id] = []
            pairs.append(pair)
        if not pair or pair[-1]["type"] == "function_call":
            fields = {"call_id": call_id, "output": _observation(item.get("output")), "status": "completed"}
            pair.append({"type": "function_call_output", "id": f"fco_{call_id}", **fields})


def _observation(output: Any) -> Any:
    """A result without the envelope that a runtime may have put it in."""
    envelope = as_dict(try_loads(output) if isinstance(output, str) else output)
    if not envelope.keys() & {"model_observation", "safe_summary"}:
        return output
    value = envelope.get("model_observation")
    if value is None:
        value = envelope.get("safe_summary") or ""
    return value if isinstance(value, str) else dumps(value).decode()


def _response(last: Exchange, output: list[Json], turns: list[Turn]) -> Json:
    turn = last.turn
    response = {"id": turn.id or "resp_run", "object": "response", "error": None} | last.result
    messages = [item for item in turn.items if item.get("type") == "message"]
    final = [item for item in messages if item.get("phase") != "commentary"]
    if parts := [part for item in final for part in grammar.parts_of(item)]:
        message = {"type": "message", "id": f"msg_{response['id']}", "role": "assistant", "content": parts}
        output = [*output, message | {"status": final[-1].get("status", "completed")}]
    if last.error and turn.status != "cancelled" and not response["error"]:
        response |= {"status": "failed", "error": {"code": last.error.code, "message": turn.error_message}}
    usage = Usage(*(sum(getattr(each.usage, name) for each in turns) for name in Usage.__struct_fields__))
    return response | {"output": output, "usage": usage.to_wire()}
