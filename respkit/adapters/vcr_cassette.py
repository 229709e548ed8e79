"""Hands the session each request that vcrpy's patches catch, whether we or the user's suite put them in place."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from typing import Any, cast
from unittest import mock
from weakref import WeakKeyDictionary

import vcr.cassette
import vcr.patch

from respkit.adapters import active, sending
from respkit.adapters.httpx_transports import OTHER_RECORDER
from respkit.cassette import vcrpy
from respkit.session import Reach, Session
from respkit.traffic import Request
from respkit.traffic.request import is_handshake
from respkit.wire import Abilities, Break, Player, Recorder

_ABILITIES = Abilities(streams=False)
_ERRORS = {Break.refuse: ConnectionRefusedError, Break.drop: ConnectionResetError, Break.stall: TimeoutError}
_sent: WeakKeyDictionary[Any, tuple[Session, Player | Recorder] | None] = WeakKeyDictionary()
"""vcrpy may ask about one request several times."""


def parts_of(request: Any) -> tuple[str, str, dict[str, str], bytes]:
    return request.method.upper(), request.uri, vcrpy.read_headers(request.headers), vcrpy.read_body(request.body)


def _head(request: Any) -> Request:
    method, url, headers, body = parts_of(request)
    # A body that is still compressed tells nothing here. It is read when the request is sent.
    plain = {name: value for name, value in headers.items() if name != "content-encoding"}
    return Request.from_wire(method, url, plain, body)


def _send(request: Any) -> bool:
    """True if the session has the answer."""
    __tracebackhide__ = True
    if request not in _sent:
        _sent[request] = sending.send(*parts_of(request), _ABILITIES)
    return has_answer(request)


def has_answer(request: Any) -> bool:
    taken = _sent.get(request)
    return taken is not None and isinstance(taken[1], Player)


def answer(request: Any) -> Any:
    """A body goes over in one piece, so one that breaks can only break at the start."""
    session, player = cast(tuple[Session, Player], _sent[request])
    actions = list(chain(player.before_head(), player.body()))
    broken = next((action for action in actions if isinstance(action, Break) and action in _ERRORS), None)
    if broken is Break.stall and not active.has_timeout.get():
        session.setup.stalls.met()
    if broken:
        raise _ERRORS[broken]("as recorded")
    return vcrpy.write_response(player.response, player.response.body)


def take_over(request: Any) -> bool:
    """For a cassette of the user's. It keeps the hosts that are not ours."""
    __tracebackhide__ = True
    head, interception = _head(request), active.current()
    if not interception or not interception.session.handles(head):
        return False
    if interception.session.scope.reach(head) is Reach.foreign or is_handshake(head.headers):
        return False
    if interception.online:
        interception.session.refuse(OTHER_RECORDER.format(head.host))
    return _send(request)


class _Cassette(vcr.cassette.Cassette):  # type: ignore[misc]
    @property
    def write_protected(self) -> bool:
        """Otherwise vcrpy connects before it has seen the request."""
        interception = active.current()
        return bool(interception and not interception.online)

    def filter_request(self, request: Any) -> Any:
        return request if active.handling(_head(request)) and not is_handshake(request.headers) else None

    def can_play_response_for(self, request: Any) -> bool:
        if _send(request):
            return True
        if _sent[request]:
            # The libraries differ in whether vcrpy sees a body before or after it is decompressed.
            request.headers["accept-encoding"] = "identity"
        return False

    def play_response(self, request: Any) -> Any:
        return answer(request)

    def append(self, request: Any, response: Any) -> None:
        if (taken := _sent.get(request)) and isinstance(recorder := taken[1], Recorder):
            recorder.head(response["status"]["code"], vcrpy.read_headers(response["headers"]))
            list(recorder.tee([response["body"].get("string") or b""]))

    _append_filtered_request = append


def patch(library: str) -> ExitStack:
    """Only those that are needed: an older vcrpy fails on a newer aiohttp, and those for httpx flatten a stream."""
    builder = vcr.patch.CassettePatcherBuilder(_Cassette("respkit"))
    is_aiohttp = library == "aiohttp"
    with ExitStack() as stack:
        for patcher in builder._aiohttp() if is_aiohttp else chain(builder._httplib(), builder._urllib3()):
            stack.enter_context(patcher)
        if is_aiohttp:
            client = sys.modules["aiohttp"].ClientSession
            stack.enter_context(mock.patch.object(client, "_request", _unless_forwarded(client._request)))
        return stack.pop_all()


def _unless_forwarded(patched: Any) -> Callable[..., Any]:
    """httpx may send through aiohttp what it is recording already, and vcrpy would read that stream to its end."""

    def _request(*args: Any, **kwargs: Any) -> Any:
        return (patched.__wrapped__ if active.forwarded_by() else patched)(*args, **kwargs)

    return _request
