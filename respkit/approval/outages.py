"""Tells a recording of an outage from a good one."""

from collections.abc import Sequence

from respkit.traffic import Exchange
from respkit.traffic.messages import as_http_error

_NOT_THE_CLIENTS_DOING = (401, 402, 403, 407, 408, 429)


def failure_of(exchange: Exchange) -> str | None:
    """How the server or the network failed, if either did. A 400 is an answer to a bad request."""
    response = exchange.response
    if response.ending == "abandoned":
        return None
    if not response.status:
        return "no answer"
    if response.status >= 500 or response.status in _NOT_THE_CLIENTS_DOING:
        return f"HTTP {response.status}"
    if exchange.request.on_socket and (refusal := as_http_error(response)):
        return failure_of(Exchange(exchange.request, refusal))
    if response.ending != "closed":
        return f"a {response.ending} connection"
    if exchange.request.creates and response.ok and exchange.error:
        is_pending = exchange.has_turn and not exchange.finished and not response.streamed
        return None if is_pending else "a response that failed"
    return None


def outages(exchanges: Sequence[Exchange]) -> set[str]:
    """The failures that no retry made good."""
    last_try = {(e.request.method, e.request.url, e.request.body): failure_of(e) for e in exchanges}
    return {failure for failure in last_try.values() if failure}
