"""Builds a request body from a history."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from respkit.client.history import Content, History, ToolResult, User
from respkit.client.tools import Tool, describe
from respkit.protocol import Model, Turn
from respkit.protocol.grammar import ANSWERS, ID_PREFIXES, kind_of, parts_of
from respkit.protocol.models import EFFORTS, ENCRYPTED_REASONING, MAX_KEY_LENGTH, refuses_sampling
from respkit.protocol.values import Json, as_list, as_str, clone

_NEVER_SENT = ("anthropic", "bedrock", "unknown")
# The API wants an id on these, and with the id the reasoning that led to them.
_HOSTED = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
# Only the first in a process gets a warning.
_capped: list[str] = []


def build_request(
    model: Model | str,
    history: History,
    *,
    instructions: str | None = None,
    effort: str | None = None,
    summary: str | None = None,
    tools: Sequence[Tool] = (),
    text_format: Json | None = None,
    temperature: float | None = None,
    cache: bool = True,
    cache_key: str | None = None,
    origin: str = "openai",
    **fields: Any,
) -> Json:
    """`origin` names the API that the request is for. Other keywords go into the body as they are."""
    model = Model(model) if isinstance(model, str) else model
    effort = _effort(model, effort)
    if temperature is not None and refuses_sampling(model.id, effort):
        raise ValueError(f"{model.id} refuses `temperature` while it reasons. Leave it out.")
    replays = model.encrypted_reasoning and bool(model.reasoning or effort)
    body: Json = {"model": model.id, "input": list(_input(history, origin if replays else None))}
    reasoning = {key: value for key, value in (("effort", effort), ("summary", summary)) if value}
    if text_format:
        fields["text"] = fields.get("text", {}) | {"format": text_format}
    if replays:
        fields["include"] = list(dict.fromkeys([ENCRYPTED_REASONING, *fields.get("include", ())]))
    optional = {
        "instructions": instructions or None,
        "reasoning": reasoning if reasoning and (model.reasoning or effort) else None,
        "tools": [describe(tool) for tool in tools] or None,
        "temperature": temperature,
        "prompt_cache_key": _cache_key(cache_key, instructions) if cache else None,
    }
    return clone(body | {key: value for key, value in (optional | fields).items() if value is not None})


def _effort(model: Model, effort: str | None) -> str | None:
    if effort in (None, "off", "none"):
        return None
    if effort not in EFFORTS:
        raise ValueError(f"Unknown effort {effort!r}. Use one of: off, {', '.join(EFFORTS)}.")
    if EFFORTS.index(effort) > EFFORTS.index(model.ceiling or "high"):
        if not _capped:
            _capped.append(model.id)
            warnings.warn(f"{model.id} goes up to effort {model.ceiling}, so {effort} is sent as that.", stacklevel=3)
        return model.ceiling
    return effort


def _cache_key(key: str | None, instructions: str | None) -> str | None:
    key = (key or "").strip()
    source = key or (instructions or "").strip()
    if key and len(key) <= MAX_KEY_LENGTH:
        return key
    # A long key is hashed: cutting it could make two keys one.
    return f"rk-{hashlib.sha256(source.encode()).hexdigest()[:32]}" if source else None


def _input(history: History, origin: str | None) -> Iterator[Json]:
    calls: dict[str, str] = {}
    for entry in history:
        if isinstance(entry, User):
            yield {"role": "user", "content": _content(entry.content)}
        elif isinstance(entry, ToolResult):
            kind = ANSWERS.get(calls.get(entry.call_id, ""), "function_call_output")
            yield {"type": kind, "call_id": entry.call_id, "output": _content(entry.output)}
        elif isinstance(entry, Turn):
            calls |= {as_str(item.get("call_id")): kind_of(item) for item in entry.items}
            known = bool(origin) and not any(name in entry.origin for name in _NEVER_SENT)
            yield from _turn(entry.items, replay=known and entry.origin == origin)
        else:
            raise TypeError(f"A history holds User, Turn and ToolResult, not {type(entry).__name__}.")


def _content(content: Content) -> Any:
    if isinstance(content, str):
        return content
    return [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in content]


def _turn(items: list[Json], replay: bool) -> Iterator[Json]:
    last_output = max((i for i, item in enumerate(items) if kind_of(item) != "reasoning"), default=-1)
    reasoned = paired = False
    for item in items[: last_output + 1]:
        kind = kind_of(item)
        if kind == "reasoning":
            reasoned, paired = True, replay and bool(item.get("encrypted_content"))
            if paired:
                marks = {key: item[key] for key in ("id", "encrypted_content") if item.get(key)}
                yield {"type": kind, "summary": as_list(item.get("summary")), **marks}
        elif kind in ID_PREFIXES:
            yield _known(item, kind, paired)
        elif paired or not reasoned:
            yield item
        elif kind not in _HOSTED:
            yield {key: value for key, value in item.items() if key != "id"}


def _known(item: Json, kind: str, paired: bool) -> Json:
    keys = ["call_id", "name", "namespace", "phase", "caller", *(["id"] if paired else [])]
    sent = {"type": kind} | {key: item[key] for key in keys if item.get(key)}
    if kind != "message":
        field = "arguments" if kind == "function_call" else "input"
        return {"call_id": item.get("id")} | sent | {field: item.get(field) or ""}
    role = item.get("role") or "assistant"
    parts = [{key: value for key, value in part.items() if key != "logprobs"} for part in parts_of(item)]
    status = {"status": item.get("status") or "completed"} if "id" in sent else {}
    return sent | {"role": role, "content": parts} | status
