"""What vcrpy's patches take for a cassette. It hands each request to the session."""

from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import vcr.cassette
import vcr.patch

from respkit.cassette import vcrpy
from respkit.session import active
from respkit.session.steps import Playback, Recording
from respkit.traffic import Request

_recording: ContextVar[Recording | None] = ContextVar("respkit_recording", default=None)


def _read(request: Any) -> Request:
    head = Request(request.method.upper(), request.uri, vcrpy.read_headers(request.headers))
    return Request.from_wire(head.method, head.url, head.headers, vcrpy.read_body(request.body))


class _Cassette(vcr.cassette.Cassette):  # type: ignore[misc]
    write_protected = False

    def filter_request(self, request: Any) -> Any:
        session = active.current()
        return request if session and session.wants(_read(request)) else None

    def can_play_response_for(self, request: Any) -> bool:
        session = active.current()
        return bool(session and not session.online and self.filter_request(request))

    def _try_play_response(self, request: Any) -> Any:
        session = active.current()
        if session is None or not self.filter_request(request):
            return None
        step = session.begin(_read(request))
        if not isinstance(step, Playback):
            # The libraries differ in whether vcrpy sees a body before or after it is decompressed.
            request.headers["accept-encoding"] = "identity"
            _recording.set(step)
            return None
        # vcrpy plays a body in one piece, so a broken one can only break at the start.
        response, step.progress = step.exchange.response, "end"
        if response.ending == "stalled":
            session.stalled(active.has_timeout.get())
        if response.ending in ("dropped", "stalled") or not response.status:
            raise (ConnectionResetError if response.ending == "dropped" else TimeoutError)("as recorded")
        return vcrpy.write_response(response, response.body)

    def append(self, request: Any, response: Any) -> None:
        if step := _recording.get():
            step.start(response["status"]["code"], vcrpy.read_headers(response["headers"]))
            step.feed(response["body"].get("string") or b"")
            step.end("closed")

    _append_filtered_request = append


def patch() -> ExitStack:
    cassette = _Cassette("respkit", skip_patchers=("httpx", "httpx2", "boto3", "httplib2", "tornado"))
    with ExitStack() as stack:
        for patcher in vcr.patch.CassettePatcherBuilder(cassette).build():
            stack.enter_context(patcher)
        return stack.pop_all()
