"""The way from any adapter into the session."""

from respkit.adapters import active, children
from respkit.session import Session
from respkit.traffic import Request
from respkit.traffic.request import is_handshake
from respkit.wire import Abilities, Player, Recorder

_FULL = Abilities()


def send(
    method: str, url: str, headers: dict[str, str], body: bytes, abilities: Abilities = _FULL
) -> tuple[Session, Player | Recorder] | None:
    """None if the request is no session's business."""
    __tracebackhide__ = True
    if is_handshake(headers):
        # The adapter for WebSockets has had its turn, or will.
        return None
    try:
        request = Request.from_wire(method, url, headers, body)
    except ValueError as error:
        if session := active.handling(Request(method, url, headers)):
            session.refuse(f"The request cannot be read, so it cannot be checked or scrubbed: {error}.")
        return None
    session = active.handling(request)
    if session is None:
        return None
    children.refuse_if_forked(session)
    return session, session.send(request, abilities)
