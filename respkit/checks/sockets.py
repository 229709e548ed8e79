"""Rules that are particular to WebSockets."""

import re

from respkit.checks.context import SOCKET_FIELDS, Context
from respkit.checks.rules import Hit, Hits, rule

_GUIDE = "OpenAI's guide"
_LANE = re.compile(r"[A-Za-z0-9_.-]{1,256}")
_MOST_LANES = 32


@rule("error", "Leave it out when you fall back to HTTP.", when=" ".join(SOCKET_FIELDS), code="unknown_parameter")
def socket_field_over_http(ctx: Context) -> Hits:
    """A request over HTTP has `stream_id` or `generate`, which only a WebSocket takes."""
    if not ctx.carrier.on_socket:
        yield from (Hit(name, f"Unknown parameter: '{name}'.") for name in SOCKET_FIELDS if name in ctx.body)


@rule("error", "Use 1 to 256 letters, digits, `_`, `-` and `.`.", _GUIDE, when="stream_id", code="invalid_stream_id")
def stream_id_invalid(ctx: Context) -> Hits:
    """`stream_id` is empty, too long, or has another character."""
    lane = ctx.body["stream_id"]
    if ctx.carrier.on_socket and lane is not None and not (isinstance(lane, str) and _LANE.fullmatch(lane)):
        yield Hit("stream_id", "Invalid 'stream_id'.")


@rule(
    "error", "Use a lane again, or a new connection.", _GUIDE, when="stream_id", code="websocket_stream_limit_reached"
)
def too_many_lanes(ctx: Context) -> Hits:
    """One connection has more than 32 named lanes."""
    if ctx.carrier.lanes > _MOST_LANES:
        yield Hit("stream_id", f"A connection takes {_MOST_LANES} distinct values of 'stream_id'.")


@rule("warning", "Store that response, or send the whole history.", _GUIDE, when="socket")
def parent_evicted(ctx: Context) -> Hits:
    """An unstored parent is no longer the latest response of its lane, or a continuation of it has failed."""
    if ctx.previous and ctx.previous[0].get("store") is False and ctx.carrier.has_evicted_parent:
        yield Hit("previous_response_id", "The connection no longer has this response.")


@rule("warning", "Use HTTP for a background response.", "the SDK's descriptions", when="socket")
def background_on_socket(ctx: Context) -> Hits:
    """A request on a WebSocket asks for the background."""
    if ctx.body.get("background"):
        yield Hit("background", "'background' is not supported over WebSocket.")


@rule("error", "Send it over HTTP, or make it smaller.", when="socket")
def too_big_again(ctx: Context) -> Hits:
    """A request is sent again unchanged, after the server closed a connection over its size, with code 1009."""
    if ctx.carrier.was_too_big:
        yield Hit("input", "The server has refused this very message as too big.")
