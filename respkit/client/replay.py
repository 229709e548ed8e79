"""How a turn's items go back in a later request."""

from collections.abc import Iterator

from respkit.protocol.grammar import TEXT_ITEMS, kind_of, parts_of
from respkit.protocol.table import ITEMS, SHAPES
from respkit.protocol.values import Json, as_list

# What a message or a call goes back with, beside its text and its id.
_KEPT = ("call_id", "name", "namespace", "phase", "caller", "async", "agent")


def replay(items: list[Json], *, same_api: bool, encrypted: bool, stored: bool) -> Iterator[Json]:
    """`encrypted` asks for reasoning to go back. An item that needs its id takes its reasoning along regardless."""
    for thoughts, followers in _runs(items):
        needed = any(_needs_id(item) and not _is_hosted(item) for item in followers)
        paired = False
        for thought in thoughts:
            if thought.get("encrypted_content"):
                paired = same_api and (encrypted or needed)
            else:
                paired = same_api and needed and stored and bool(thought.get("id"))
            if paired:
                marks = {key: thought[key] for key in ("id", "encrypted_content", "agent") if thought.get(key)}
                yield {"type": "reasoning", "summary": as_list(thought.get("summary")), **marks}
        for item in followers:
            if kind_of(item) in TEXT_ITEMS:
                yield _rebuilt(item, with_id=paired)
            elif paired or not thoughts:
                yield _sendable(item, with_id=True)
            elif not _is_hosted(item):
                yield _sendable(item, with_id=_needs_id(item))


def _runs(items: list[Json]) -> list[tuple[list[Json], list[Json]]]:
    """Each run of reasoning items, with the items that it led to. Reasoning that led to nothing is left out."""
    runs: list[tuple[list[Json], list[Json]]] = [([], [])]
    for item in items:
        if kind_of(item) != "reasoning":
            runs[-1][1].append(item)
        elif runs[-1][1]:
            runs.append(([item], []))
        else:
            runs[-1][0].append(item)
    return [(thoughts, followers) for thoughts, followers in runs if followers]


def _needs_id(item: Json) -> bool:
    shape = SHAPES.get(f"item.{kind_of(item)}")
    return shape is not None and "id" in shape.required


def _is_hosted(item: Json) -> bool:
    """Whether it only reports the server's own work, so that the conversation can go on without it."""
    facts = ITEMS.get(kind_of(item))
    # Without the call that followed an approval, the server would make that call again.
    return facts is not None and "in_progress" in facts.stages and not item.get("approval_request_id")


def _sendable(item: Json, with_id: bool) -> Json:
    facts = ITEMS.get(kind_of(item))
    dropped = facts.output_only if facts else ()
    return {key: value for key, value in item.items() if key not in dropped and (with_id or key != "id")}


def _rebuilt(item: Json, with_id: bool) -> Json:
    kind = kind_of(item)
    keys = (*_KEPT, "id") if with_id else _KEPT
    sent = {"type": kind} | {key: item[key] for key in keys if item.get(key)}
    if kind != "message":
        field = "arguments" if kind == "function_call" else "input"
        return {"call_id": item.get("id")} | sent | {field: item.get(field) or ""}
    role = item.get("role") or "assistant"
    parts = [{key: value for key, value in part.items() if key != "logprobs"} for part in parts_of(item)]
    status = {"status": item.get("status") or "completed"} if "id" in sent else {}
    return sent | {"role": role, "content": parts} | status
