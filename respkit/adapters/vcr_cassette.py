"""What vcrpy's patches take for a cassette. It hands each request to the session."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from itertools import chain
from typing import Any

import vcr.cassette
import vcr.patch

from respkit.adapters import active, sending
from respkit.cassette import vcrpy
from respkit.session import Session
from respkit.traffic import Request
from respkit.wire import Abilities, Break, Player, Recorder

_ABILITIES = Abilities(streams=False)
_ERRORS = {Break.refuse: ConnectionRefusedError, Break.drop: ConnectionResetError, Break.stall: TimeoutError}
_recorder: ContextVar[Recorder | None] = ContextVar("respkit_recorder", default=None)


def _parts(request: Any) -> tuple[str, str, dict[str, str], bytes]:
    return request.method.upper(), request.uri, vcrpy.read_headers(request.headers), vcrpy.read_body(request.body)


class _Cassette(vcr.cassette.Cassette):  # type: ignore[misc]
    write_protected = False
    has_timeout: Callable[[], bool]

    def filter_request(self, request: Any) -> Any:
        method, url, headers, body = _parts(request)
        # A body that is still compressed tells nothing here. It is read when the request is sent.
        plain = {name: value for name, value in headers.items() if name != "content-encoding"}
        return request if active.handling(Request.from_wire(method, url, plain, body)) else None

    def can_play_response_for(self, request: Any) -> bool:
        interception = active.current()
        return bool(interception and not interception.online and self.filter_request(request))

    def _try_play_response(self, request: Any) -> Any:
        _recorder.set(None)
        taken = sending.send(*_parts(request), _ABILITIES)
        if taken is None:
            return None
        session, transfer = taken
        if isinstance(transfer, Player):
            return self._play(session, transfer)
        # The libraries differ in whether vcrpy sees a body before or after it is decompressed.
        request.headers["accept-encoding"] = "identity"
        _recorder.set(transfer)
        return None

    def _play(self, session: Session, player: Player) -> Any:
        """A body goes over in one piece, so one that breaks can only break at the start."""
        actions = list(chain(player.before_head(), player.body()))
        broken = next((action for action in actions if isinstance(action, Break) and action in _ERRORS), None)
        if broken is Break.stall and not self.has_timeout():
            session.setup.stalls.met()
        if broken:
            raise _ERRORS[broken]("as recorded")
        return vcrpy.write_response(player.response, player.response.body)

    def append(self, request: Any, response: Any) -> None:
        if recorder := _recorder.get():
            recorder.head(response["status"]["code"], vcrpy.read_headers(response["headers"]))
            list(recorder.tee([response["body"].get("string") or b""]))

    _append_filtered_request = append


def patch(has_timeout: Callable[[], bool]) -> ExitStack:
    cassette = _Cassette("respkit", skip_patchers=("httpx", "httpx2", "boto3", "httplib2", "tornado"))
    cassette.has_timeout = has_timeout
    with ExitStack() as stack:
        for patcher in vcr.patch.CassettePatcherBuilder(cassette).build():
            stack.enter_context(patcher)
        return stack.pop_all()
