"""Scripted answers, for a test with no recording.

respkit_session.script(
    answer(reasoning(), call("get_weather", city="Paris")),
    answer("It is 21 C.", quirks=["null_usage"]),
)
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from typing import Any

from respkit.fuzz.plan import Original, read_plan
from respkit.protocol import Usage
from respkit.protocol.errors import error_body
from respkit.protocol.grammar import ID_PREFIXES, REFUSAL, SUMMARY, TEXT, make_message
from respkit.protocol.values import Json, dumps, listed
from respkit.session.engine import Answer
from respkit.traffic import Exchange, Request, Response

__all__ = ["answer", "call", "error", "reasoning", "refusal", "text"]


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
    given = arguments if isinstance(arguments, str) else dumps((arguments or {}) | keywords).decode()
    return {"type": "function_call", "status": "completed", "name": name, "arguments": given}


def answer(*items: Json | str, usage: Usage | None = None, quirks: Iterable[str] = ()) -> Answer:
    """A response, streamed if the request asks for that. A quirk is `name` or `name@number`."""
    uses = [use for name in listed(quirks) for use in read_plan(name)]

    if not all(isinstance(item, str) or (isinstance(item, dict) and "type" in item) for item in items):
        raise TypeError("An item is text, or a dict with a `type`. For structured output, pass the JSON as text.")
    if not isinstance(usage, Usage | None):
        raise TypeError("`usage` is a respkit.Usage, such as Usage(input=5, output=2).")

    def respond(request: Request, number: int) -> Response:
        response = Response.of(build(items, request.fields, number, usage), stream=bool(request.fields.get("stream")))
        if not uses:
            return response
        altered = Original(Exchange(request, response)).alter(uses)
        if unused := [use.name for use in uses if use not in altered.uses]:
            raise AssertionError(f"The quirk {unused[0]} does not apply to scripted answer {number}.")
        return altered.response

    return respond


def error(status: int, message: str = "A scripted error.", *, code: str | None = None) -> Answer:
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
    if item["type"] == "function_call":
        minted["call_id"] = f"call_{tag}"
    if item["type"] == "reasoning":
        minted["encrypted_content"] = "gAAAAA" + urlsafe_b64encode(hashlib.sha384(tag.encode()).digest()).decode()
    return minted | item
