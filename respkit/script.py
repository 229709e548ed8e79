"""Scripted answers, for a test with no recording.

respkit_session.script(
    answer(reasoning(), call("get_weather", city="Paris")),
    answer("It is 21 C.", quirks=["null_usage"]),
)
"""

import hashlib
import json
import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from respkit import catalogue
from respkit.protocol import Usage
from respkit.protocol.errors import error_body
from respkit.protocol.grammar import ID_PREFIXES, REFUSAL, SUMMARY, TEXT, make_message
from respkit.protocol.table import ITEMS
from respkit.protocol.values import Json, listed
from respkit.quirks.altering import Original
from respkit.sources import ScriptedAnswer
from respkit.traffic import JSON_TYPE, SSE_TYPE, Exchange, Request, Response

__all__ = ["answer", "call", "error", "raw", "reasoning", "refusal", "text"]

# JSON can hold half a surrogate pair, as an escape, but UTF-8 cannot. Until the bytes are made, a character
# from the last private plane stands in for it.
_SURROGATE = re.compile("[\ud800-\udfff]")
_STAND_IN = 0x100000
_STOOD_IN = re.compile("[\U0010d800-\U0010dfff]")


def text(words: str, *, phase: str | None = None) -> Json:
    return make_message(TEXT.make_part(words)) | ({"phase": phase} if phase else {})


def refusal(words: str = "I'm sorry, but I can't help with that.") -> Json:
    return make_message(REFUSAL.make_part(words))


def reasoning(summary: str = "", *, blob: str | None = None) -> Json:
    """Without a `blob` it gets a made-up one."""
    parts = [SUMMARY.make_part(summary)] if summary else []
    return {"type": "reasoning", "summary": parts} | ({} if blob is None else {"encrypted_content": blob})


def call(name: str, arguments: Json | str | None = None, /, **keywords: Any) -> Json:
    """A function call. A string is sent as the argument text, as it is."""
    given = arguments if isinstance(arguments, str) else _compact_json((arguments or {}) | keywords)
    return {"type": "function_call", "status": "completed", "name": name, "arguments": given}


def answer(*items: Json | str, usage: Usage | None = None, quirks: Iterable[str] = ()) -> ScriptedAnswer:
    """A response, streamed if the request asks for that. A quirk is `name` or `name@number`."""
    in_force = catalogue.in_force()
    uses = [use for name in listed(quirks) for use in in_force.plan(name)]
    if not all(isinstance(item, str) or (isinstance(item, dict) and "type" in item) for item in items):
        raise TypeError("An item is text, or a dict with a `type`. For structured output, pass the JSON as text.")
    if not isinstance(usage, Usage | None):
        raise TypeError("`usage` is a respkit.Usage, such as Usage(input=5, output=2).")
    stood_in, has_surrogates = _SURROGATE.subn(lambda found: chr(ord(found[0]) + _STAND_IN), _compact_json(items))
    encodable = json.loads(stood_in)

    def respond(request: Request, number: int) -> Response:
        built = build(encodable, request.fields, number, usage)
        response = Response.of(built, stream=request.streams)
        if uses:
            altered = Original(Exchange(request, response), in_force.quirks).alter(uses)
            if unused := [use.quirk.name for use in uses if use not in altered.uses]:
                raise AssertionError(f"The quirk {unused[0]} does not apply to scripted answer {number}.")
            response = altered.response
        return _with_surrogates(response) if has_surrogates else response

    return respond


def _compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=msgspec.to_builtins)


def _with_surrogates(response: Response) -> Response:
    def escape(found: re.Match[str]) -> str:
        return f"\\u{ord(found[0]) - _STAND_IN:04x}"

    return replace(response, frames=[_STOOD_IN.sub(escape, frame.decode()).encode() for frame in response.frames])


def raw(body: Json | bytes) -> ScriptedAnswer:
    """An answer given whole: a dict is a JSON body, and bytes are a stream."""
    if isinstance(body, dict):
        return lambda request, number: Response(200, dict(JSON_TYPE), [json.dumps(body).encode()])
    if isinstance(body, bytes):
        return lambda request, number: Response.from_body(200, dict(SSE_TYPE), body)
    raise TypeError(f"`raw` takes a dict for a JSON body or bytes for a stream, not {type(body).__name__}.")


def error(status: int, message: str = "A scripted error.", *, code: str | None = None) -> ScriptedAnswer:
    """An HTTP error in the API's shape, which a client may retry at once."""

    def respond(request: Request, number: int) -> Response:
        response = Response.of(error_body(message, code, status=status), status)
        response.headers["retry-after-ms"] = "1"
        return response

    return respond


def build(items: Iterable[Json | str], request: Json, number: int, usage: Usage | None = None) -> Json:
    """A finished response object. Its ids follow from `number`, so they are the same in each run."""
    output = [
        _issue(text(item) if isinstance(item, str) else item, f"scripted_{number}_{i}") for i, item in enumerate(items)
    ]
    return {
        "id": f"resp_scripted_{number}",
        "object": "response",
        "created_at": 1_800_000_000,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": request.get("model", "scripted"),
        "output": output,
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": request.get("tools", []),
        "usage": (usage or Usage(input=20, output=10)).to_wire(),
    }


def _issue(item: Json, tag: str) -> Json:
    minted = {"id": f"{ID_PREFIXES.get(item['type'], 'item')}_{tag}"}
    facts = ITEMS.get(item["type"])
    if facts and facts.answer and facts.key == "call_id":
        minted["call_id"] = f"call_{tag}"
    if item["type"] == "reasoning":
        minted["encrypted_content"] = "gAAAAA" + urlsafe_b64encode(hashlib.sha384(tag.encode()).digest()).decode()
    return minted | item
