"""Quirks that only a WebSocket has."""

from functools import partial

from respkit.protocol import ProviderError, StreamEnded, sse
from respkit.protocol.emitter import unfinished
from respkit.protocol.errors import error_body
from respkit.protocol.values import Json
from respkit.quirks.definition import NETWORK, Draft, Effect, Over, Stage, need, quirk
from respkit.traffic import SSE_TYPE, Close, Response
from respkit.traffic.messages import BINARY

_NEVER_SUCCESS = "Discard what came, then retry on a new connection or raise."
_RESEND = "Send the whole history, with no parent, or raise. Do not run the tools again."
_FALL_BACK = "Fall back to HTTP after a few tries, or raise."
_TIE = "Tie each event to its response's id."
_fails = partial(quirk, Stage.wire, Effect.failure, over=Over.socket, error=ProviderError)
_breaks = partial(_fails, error=StreamEnded)
_refuses = partial(_fails, over=Over.handshake, lasts=True)
_events = partial(quirk, Stage.ending, over=Over.socket)


def _say(draft: Draft, *events: Json, close: Close | None = None) -> None:
    draft.wire = Response(200, dict(SSE_TYPE), [sse.frame(event) for event in events], close=close)


def _error(message: str, code: str, param: str | None = None) -> Json:
    return {"type": "error", "status": 400} | error_body(message, code, param)


def _close_in_mid_answer(draft: Draft, close: Close) -> None:
    frames = draft.wire.frames
    draft.wire.frames, draft.wire.close = frames[: min(2 * len(frames) // 3, len(frames) - 1)], close


def _not_found(draft: Draft) -> str:
    need(parent := draft.request.get("previous_response_id"))
    return f"Previous response with id '{parent}' not found."


@_fails("documented", "Send the whole history on a new connection, or raise.")
def connection_limit(draft: Draft, form: int) -> None:
    """The connection is 60 minutes old. An `error` event says so, and it closes."""
    message = "Responses websocket connection limit reached (60 minutes). Create a new connection."
    _say(draft, _error(message, "websocket_connection_limit_reached"), close=Close(1000))


@_fails("documented", _RESEND, lasts=True, forms=(0, 1))
def parent_not_found(draft: Draft, form: int) -> None:
    """The response that was just given is not found, in one form after an event of metadata."""
    metadata = [{"type": "codex.response.metadata", "headers": {}}] if form % 2 else []
    _say(draft, *metadata, _error(_not_found(draft), "previous_response_not_found", "previous_response_id"))


@_fails("gateways", "Read `response.error`. Recover, or raise.", lasts=True)
def parent_not_found_as_failed(draft: Draft, form: int) -> None:
    """A parent that is not found is reported as `response.failed`, under a proxy's own code."""
    error = {"code": "upstream_state_lost", "message": _not_found(draft)}
    _say(draft, {"type": "response.failed", "response": unfinished(draft.response, "failed") | {"error": error}})


@_fails("chatgpt, gateways", "Let any `error` event end the turn.")
def error_only_detail(draft: Draft, form: int) -> None:
    """An `error` event has only `detail`."""
    _say(draft, {"type": "error", "detail": "The request could not be served."})


@_fails("gateways", "Use the default lane or more connections, or raise.", lasts=True)
def stream_id_refused(draft: Draft, form: int) -> None:
    """`stream_id` is refused as unknown, by an event that names no lane."""
    need(draft.request.get("stream_id"))
    _say(draft, _error("Unknown parameter: 'stream_id'.", "unknown_parameter", "stream_id"))


@_breaks(f"openai, {NETWORK}", _NEVER_SUCCESS)
def closed_in_mid_answer(draft: Draft, form: int) -> None:
    """The connection closes with code 1000 in the middle of the response."""
    _close_in_mid_answer(draft, Close(1000))


@_breaks("openai", "Retry on a new connection, or raise. Do not return an empty answer.")
def closed_before_any_event(draft: Draft, form: int) -> None:
    """The connection closes with code 1000 in place of an answer."""
    _say(draft, close=Close(1000))


@_breaks("openai", _NEVER_SUCCESS)
def keepalive_timeout(draft: Draft, form: int) -> None:
    """The server misses a pong during a long answer, and closes with code 1011."""
    _close_in_mid_answer(draft, Close(1011, "keepalive ping timeout"))


@_breaks("openai", "Use HTTP, make it smaller, or raise.", lasts=True)
def message_too_big(draft: Draft, form: int) -> None:
    """The connection closes with code 1009, for each try of the same request."""
    _say(draft, close=Close(1009, "message too big"))


@_breaks(NETWORK, "After a timeout or a cancel, close the connection or read on to the terminal event.", stalls=True)
def late_answer(draft: Draft, form: int) -> None:
    """The answer goes silent halfway, and its rest comes when the client next sends on that connection."""
    wire = draft.wire
    need(len(wire.frames) > 1)
    wire.gaps, wire.ending = [0] * (len(wire.frames) // 2) + [1], "stalled"


@_refuses("chatgpt, gateways", _FALL_BACK, forms=(0, 1, 2, 3))
def upgrade_refused(draft: Draft, form: int) -> None:
    """The upgrade gets HTTP 426, 404, 403 or 401, while HTTP works."""
    status = (426, 404, 403, 401)[form % 4]
    draft.wire = Response.of(error_body("WebSockets are not available here.", status=status), status)


@_refuses("chatgpt, gateways", _FALL_BACK, error=StreamEnded)
def closed_after_upgrade(draft: Draft, form: int) -> None:
    """The upgrade succeeds, and the connection closes at once with code 1008."""
    draft.wire = Response(101, close=Close(1008, "policy violation"))


@_refuses(NETWORK, "Bound the handshake.", error=StreamEnded, stalls=True)
def upgrade_unanswered(draft: Draft, form: int) -> None:
    """TCP connects, and the upgrade is never answered."""
    draft.wire = Response(0, ending="stalled")


@quirk(Stage.wire, Effect.answer, NETWORK, "Forget the chain, and send the whole history. Or raise.", over=Over.socket)
def closed_between_turns(draft: Draft, form: int) -> None:
    """The connection closes after the terminal event, and takes its unstored responses with it."""
    draft.wire.close = Close(1001, "going away")


@quirk(Stage.wire, Effect.answer, "chatgpt, gateways", "Carry on without it, or raise.", over=Over.warm_up, lasts=True)
def warm_up_refused(draft: Draft, form: int) -> None:
    """`generate: false` is refused as unknown."""
    _say(draft, _error("Unknown parameter: 'generate'.", "unknown_parameter", "generate"))


@quirk(Stage.wire, Effect.answer, "gateways", "Keep the input for the next request, or raise.", over=Over.steer)
def steer_refused(draft: Draft, form: int) -> None:
    """`response.steer` is refused as unknown."""
    _say(draft, _error("Unknown event type: 'response.steer'.", "invalid_value", "type"))


@_events(Effect.same, "chatgpt, gateways", _TIE, default=True, group="afterwards")
def terminal_repeated(draft: Draft, form: int) -> None:
    """The terminal event comes again, where the next turn's reader finds it."""
    draft.events.append(dict(draft.events[-1]))


@_events(Effect.same, "chatgpt, gateways", _TIE, group="afterwards")
def done_after_terminal(draft: Draft, form: int) -> None:
    """`response.done` follows the terminal event."""
    draft.events.append(draft.events[-1] | {"type": "response.done"})


@_events(Effect.answer, "chatgpt, gateways", "Retry on a new connection, or raise.", group="afterwards")
def error_after_terminal(draft: Draft, form: int) -> None:
    """An `error` event follows the terminal event."""
    draft.events.append({"type": "error"} | error_body("The upstream connection was lost.", status=500))


@_events(Effect.same, "chatgpt", "Skip the events that you do not know.")
def metadata_events(draft: Draft, form: int) -> None:
    """Events on rate limits and timing come before the response."""
    draft.events[:0] = [{"type": "codex.rate_limits", "rate_limits": {}}, {"type": "responsesapi.websocket_timing"}]


@quirk(Stage.fields, Effect.same, "openai", "Raise your library's limit on a message.", over=Over.socket, alone=True)
def large_event(draft: Draft, form: int) -> None:
    """The terminal event has 1.2 MB, as it does when it holds an image."""
    draft.events[-1]["obfuscation"] = "x" * 1_200_000


@quirk(Stage.frames, Effect.same, "gateways", "Take a binary message as UTF-8.", over=Over.socket)
def binary_messages(draft: Draft, form: int) -> None:
    """Each event comes as a binary message."""
    draft.wire.frames = [BINARY + frame for frame in draft.wire.frames]
