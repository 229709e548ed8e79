"""Quirks in how a response ends, or fails to begin."""

from functools import partial
from typing import Any

from respkit.protocol import ContextOverflow, ProviderError, RateLimited, StreamEnded
from respkit.protocol.emitter import unfinished
from respkit.protocol.errors import error_body
from respkit.protocol.grammar import ARGUMENTS, INPUT
from respkit.protocol.values import Json
from respkit.quirks.calls import cut_point
from respkit.quirks.definition import NETWORK, Draft, Effect, Over, Stage, need, quirk
from respkit.traffic import Ending, Response

_RAISE = "Raise, with the server's code and message, or retry."
_NOT_DONE = "Raise or retry. Without a terminal event the answer may be partial."
_WAIT = "Retry after the server's delay, or raise."
_GIVE_UP = "Give up after a few tries, or fall back."
_TIMEOUT = "Set a read timeout."
_ends = partial(quirk, Stage.ending, Effect.failure, error=StreamEnded)
_fails = partial(quirk, Stage.ending, Effect.failure, should=_RAISE, error=ProviderError)
_http = partial(quirk, Stage.wire, Effect.failure, unstreamed=True, error=ProviderError)
# A client that honours the server's delay loses no time.
_AT_ONCE = {"retry-after-ms": "1", "retry-after": "0"}
# All the output comes before the failure. The recording itself then shows what success would have looked like.
_AT_THE_END = 1
_SERVER_ERROR = "The server had an error while processing your request."
_RATE_LIMIT = "Rate limit reached. Please try again in 1ms."
_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def _stop(draft: Draft, form: int) -> None:
    """Keep about two thirds of the events, or in one form all of them, but never the terminal one."""
    count = len(draft.events) - 1
    need(count)
    kept = count if form == _AT_THE_END else 1 + (2 * count // 3 + form) % count
    del draft.events[kept:]


def _error(draft: Draft, form: int, code: str, message: str) -> None:
    _stop(draft, form)
    draft.events.append({"type": "error", "error": {"type": code, "code": code, "message": message, "param": None}})


def _reply(draft: Draft, status: int, body: Json | bytes) -> None:
    html = {"content-type": "text/html"}
    draft.wire = Response(status, html, [body]) if isinstance(body, bytes) else Response.of(body, status)
    draft.wire.headers |= _AT_ONCE


def _break(draft: Draft, form: int, ending: Ending) -> None:
    body = draft.wire.body
    whole = len(body) - len(draft.wire.frames[-1]) if draft.stream else len(body.rstrip())
    need(whole)
    kept = whole if form == _AT_THE_END and draft.stream else (2 * whole // 3 + 97 * form) % whole
    draft.wire = Response.from_body(200, draft.wire.headers | _AT_ONCE, body[:kept], ending)


def _typed(message: str, code: str, **extra: Any) -> Json:
    return {"error": error_body(message, code)["error"] | extra}


@_ends("openai, openrouter, gateways", _NOT_DONE)
def no_terminal(draft: Draft, form: int) -> None:
    """Every item is done, then the stream closes cleanly with no terminal event."""
    need(len(draft.events) > 1)
    draft.events.pop()


@_ends(f"openrouter, {NETWORK}", _NOT_DONE, forms=(0, 5))
def ends_early(draft: Draft, form: int) -> None:
    """The stream closes cleanly in the middle of the response."""
    _stop(draft, form)


@_ends(f"openrouter, {NETWORK}", "Do not run the call. Raise or retry.", group="identity")
def ends_in_arguments(draft: Draft, form: int) -> None:
    """The stream closes cleanly in the middle of a call's arguments."""
    deltas = draft.where(f"{ARGUMENTS.event}.delta", f"{INPUT.event}.delta")
    deltas = [delta for delta in deltas if delta["output_index"] == deltas[-1]["output_index"]]
    arguments = "".join(delta["delta"] for delta in deltas).rstrip()
    need(arguments and deltas[0]["output_index"] < len(draft.items))
    left = cut_point(arguments, form)
    draft.cut_calls.append(draft.items[deltas[0]["output_index"]])
    for delta in deltas:
        if left < len(delta["delta"]):
            delta["delta"] = delta["delta"][:left]
            del draft.events[draft.events.index(delta) + 1 :]
            return
        left -= len(delta["delta"])


@_fails("documented", unstreamed=True, forms=(0, _AT_THE_END))
def response_failed(draft: Draft, form: int) -> None:
    """After HTTP 200 and some or all of the output, the response has the status `failed` and an error."""
    response = draft.response if form == _AT_THE_END else unfinished(draft.response, "failed")
    draft.response = response | {"status": "failed", "error": {"code": "server_error", "message": _SERVER_ERROR}}
    if draft.stream:
        _stop(draft, form)
        draft.events.append({"type": "response.failed", "response": draft.response})


@_fails("documented", should="Stop polling, and raise.", unstreamed=True)
def response_cancelled(draft: Draft, form: int) -> None:
    """A background response has the status `cancelled`."""
    need(not draft.stream and (draft.response.get("background") or draft.request.get("background")))
    draft.response = unfinished(draft.response, "cancelled")


@_fails("openai", forms=(0, _AT_THE_END))
def error_nested(draft: Draft, form: int) -> None:
    """An `error` event ends the stream, with its fields nested under `error`."""
    _error(draft, form, "server_error", _SERVER_ERROR)


@_fails("documented", forms=(0, _AT_THE_END))
def error_flat(draft: Draft, form: int) -> None:
    """An `error` event ends the stream, in the flat layout of the API reference."""
    _stop(draft, form)
    draft.events.append({"type": "error", "code": "server_error", "message": _SERVER_ERROR, "param": None})


@_fails("openai, chatgpt, gateways")
def error_without_code(draft: Draft, form: int) -> None:
    """An `error` event has only a message."""
    _stop(draft, form)
    draft.events.append({"type": "error", "error": {"code": None, "message": _SERVER_ERROR}})


@_fails("openai, azure, chatgpt", should=_WAIT, error=RateLimited)
def rate_limit_in_stream(draft: Draft, form: int) -> None:
    """A rate limit is reported after HTTP 200, with the delay only in its message."""
    _error(draft, form, "rate_limit_exceeded", _RATE_LIMIT)


@_fails("openai", should="Raise. A spent quota is not worth a retry.")
def quota_in_stream(draft: Draft, form: int) -> None:
    """A spent quota is reported after HTTP 200, as `error` and then `response.failed`."""
    _error(draft, form, "insufficient_quota", _QUOTA)
    failed = unfinished(draft.response, "failed") | {"error": {"code": "insufficient_quota", "message": _QUOTA}}
    draft.events.append({"type": "response.failed", "response": failed})


@_fails("openai", error=ContextOverflow)
def context_overflow(draft: Draft, form: int) -> None:
    """An `error` event says that the input exceeds the context window."""
    _error(draft, form, "context_length_exceeded", "Your input exceeds the context window of this model.")


@quirk(Stage.ending, Effect.answer, "broken", "Let the first terminal event end the turn.", over=Over.http)
def terminal_twice(draft: Draft, form: int) -> None:
    """The terminal event comes twice."""
    draft.events.append(dict(draft.events[-1]))


@_http(NETWORK, _NOT_DONE, error=StreamEnded, forms=(0, _AT_THE_END))
def connection_dropped(draft: Draft, form: int) -> None:
    """The connection breaks in the middle of the body."""
    _break(draft, form, "dropped")


@_http(NETWORK, _TIMEOUT, stalls=True, error=StreamEnded)
def stall(draft: Draft, form: int) -> None:
    """The connection goes silent in the middle of the body."""
    _break(draft, form, "stalled")


@_http("openai", _TIMEOUT, stalls=True, error=StreamEnded, unstreamed=False)
def stall_before_terminal(draft: Draft, form: int) -> None:
    """Every item is done, then the connection goes silent. The terminal event never comes."""
    frames = draft.wire.frames
    last = max(index for index, frame in enumerate(frames) if b"{" in frame)
    draft.wire = Response(200, draft.wire.headers, frames[:last], "stalled")


@quirk(
    Stage.wire,
    Effect.same,
    "chatgpt, gateways",
    "Return at the terminal event.",
    stalls=True,
    chunked=True,
    over=Over.http,
)
def held_open(draft: Draft, form: int) -> None:
    """The connection stays open after the terminal event."""
    need(draft.wire.ending == "closed" and draft.wire.streamed)
    draft.wire.ending = "stalled"


@_http("chatgpt, gateways", "Report it as a failure.", error=StreamEnded, over=Over.http)
def empty_body(draft: Draft, form: int) -> None:
    """HTTP 200 comes with an empty body."""
    draft.wire = Response(200, draft.wire.headers)


@_http("gateways", "Report it as a failure.", error=StreamEnded, over=Over.http)
def html_body(draft: Draft, form: int) -> None:
    """HTTP 200 comes with an HTML page."""
    _reply(draft, 200, b"<html><body>Please sign in.</body></html>")


@_http("documented", _WAIT, error=RateLimited)
def http_429(draft: Draft, form: int) -> None:
    """HTTP 429, with a `Retry-After` header."""
    _reply(draft, 429, _typed(_RATE_LIMIT, "rate_limit_exceeded", type="tokens"))


@_http("documented", "Raise. A spent quota is not worth a retry.")
def http_quota(draft: Draft, form: int) -> None:
    """HTTP 429 for a spent quota."""
    _reply(draft, 429, _typed(_QUOTA, "insufficient_quota", type="insufficient_quota"))


@_http("documented", _RAISE, forms=(0, 1))
def http_5xx(draft: Draft, form: int) -> None:
    """HTTP 500 or 503, with an error in the API's shape."""
    _reply(draft, (500, 503)[form % 2], error_body(_SERVER_ERROR, status=500))


@_http("documented", _GIVE_UP, lasts=True)
def lasting_outage(draft: Draft, form: int) -> None:
    """HTTP 503 for each try of the same request. A request for another model is answered."""
    _reply(draft, 503, error_body(_SERVER_ERROR, status=503))


@_http("documented", _GIVE_UP, error=RateLimited, lasts=True)
def lasting_rate_limit(draft: Draft, form: int) -> None:
    """HTTP 429 for each try of the same request. A request for another model is answered."""
    _reply(draft, 429, _typed(_RATE_LIMIT, "rate_limit_exceeded", type="tokens"))


@_http(NETWORK, _GIVE_UP, error=StreamEnded, lasts=True)
def unreachable(draft: Draft, form: int) -> None:
    """The connection is refused, for each try of the same request. A request for another model is answered."""
    draft.wire = Response(0)


@_http(NETWORK, "Check the status before you parse the body.", error=StreamEnded, over=Over.http)
def http_502_html(draft: Draft, form: int) -> None:
    """A proxy answers with HTTP 502 and an HTML page."""
    _reply(draft, 502, b"<html><body>502 Bad Gateway</body></html>")


@_http("chatgpt, xai", "Read an error in any layout.", forms=(0, 1))
def http_400_other_shape(draft: Draft, form: int) -> None:
    """HTTP 400 has no error object, only `detail`, or `error` as a string."""
    _reply(draft, 400, {"code": "invalid-argument", "error": "Refused."} if form % 2 else {"detail": "Refused."})
