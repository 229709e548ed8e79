"""Builds a request body from a history."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from respkit.client.history import History, ToolResult, User
from respkit.client.outputs import content_parts, output_item
from respkit.client.replay import replay
from respkit.client.tools import Tool, describe
from respkit.protocol import Model, Turn
from respkit.protocol.grammar import ANSWERS, call_key, kind_of
from respkit.protocol.models import EFFORTS, ENCRYPTED_REASONING, MAX_KEY_LENGTH, refuses_sampling
from respkit.protocol.values import Json, clone

_NEVER_SENT = ("anthropic", "bedrock", "unknown")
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
    items = _input(history, origin, replays, stored=fields.get("store") is not False)
    body: Json = {"model": model.id, "input": list(items)}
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


def _input(history: History, origin: str, encrypted: bool, stored: bool) -> Iterator[Json]:
    calls: dict[str, Json] = {}
    for entry in history:
        if isinstance(entry, User):
            yield {"role": "user", "content": content_parts(entry.content)}
        elif isinstance(entry, ToolResult):
            yield output_item(entry, calls.get(entry.call_id, {}))
        elif isinstance(entry, Turn):
            calls |= {call_key(item): item for item in entry.items if kind_of(item) in ANSWERS}
            same_api = bool(origin) and entry.origin == origin and not any(name in origin for name in _NEVER_SENT)
            yield from replay(entry.items, same_api=same_api, encrypted=encrypted, stored=stored)
        else:
            raise TypeError(f"A history holds User, Turn and ToolResult, not {type(entry).__name__}.")
