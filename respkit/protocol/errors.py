"""The ways in which a response can fail, and how to read them off the wire."""

import re
from typing import Any

from respkit.protocol.turn import Turn
from respkit.protocol.values import Json, as_dict, as_str, printable

_RATE_LIMITS = {"too_many_requests", "no_capacity", "rate_limit_exceeded", "rate_limit_error"}
_QUOTAS = {"insufficient_quota", "usage_limit_reached", "billing_hard_limit_reached"}
_DELAY = re.compile(r"(?:try again in|retry after) (?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?) ?(ms|s))?", re.I)


class ProviderError(Exception):
    """The server gave no finished response. `turn` holds what did arrive."""

    def __init__(
        self,
        message: str,
        turn: Turn | None = None,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(printable(message))
        self.turn = turn or Turn(status="failed")
        self.turn.error_message = message
        self.code = code
        self.retry_after = retry_after
        self.history: list[Any] = []
        """From a tool loop: the history up to the failure, to go on from without running a tool twice."""


class RateLimited(ProviderError):
    """Worth retrying, after `retry_after` seconds if the server named a delay."""


class ContextOverflow(ProviderError):
    """The input is too long for the model."""


class StreamEnded(ProviderError):
    """The body ended before the response did."""


def read_error(payload: Json, turn: Turn, status: int | None = None) -> ProviderError:
    """Classify an error event, a failed response or an HTTP error body, in any layout."""
    fields = payload | as_dict(payload.get("error"))
    message = as_str(fields.get("message")) or as_str(fields.get("error")) or as_str(fields.get("detail"))
    code = as_str(fields.get("code")) or as_str(as_dict(payload.get("error")).get("type")) or None
    names = {code, as_str(fields.get("type"))}
    kind = ProviderError
    if not names & _QUOTAS and (names & _RATE_LIMITS or status == 429):
        kind = RateLimited
    elif "context_length_exceeded" in names:
        kind = ContextOverflow
    message = message or code or f"The response is {turn.status}, with no reason given."
    return kind(message, turn, code, _delay(fields, message))


def _delay(fields: Json, message: str) -> float | None:
    seconds = fields.get("resets_in_seconds")
    if isinstance(seconds, int | float):
        return seconds
    match = _DELAY.search(message)
    if not match or not (match[1] or match[2]):
        return None
    return 60 * float(match[1] or 0) + float(match[2] or 0) / (1000 if match[3] == "ms" else 1)


def error_body(message: str, code: str | None = None, param: str | None = None, status: int = 400) -> Json:
    """An HTTP error in the API's own shape."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
