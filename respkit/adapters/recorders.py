"""Looks on while vcrpy or cassetter plays a suite's own cassettes. They still choose each answer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Protocol

from respkit.adapters import active
from respkit.adapters.httpx_transports import OTHER_RECORDER
from respkit.traffic import Exchange, Request


class Onlooker(Protocol):
    def note_opened(self, cassette: Any, may_record: bool) -> None: ...

    def note_played(self, request: Request, recorded: Exchange, path: str, index: int) -> None:
        """`index` is where `recorded` stands in the recorder's own cassette."""

    def note_unreadable(self, cause: str) -> None: ...


_onlookers: list[Onlooker] = []
# Which answer vcrpy chose shows only in its counts.
_playing = threading.RLock()


@contextmanager
def looking_on(onlooker: Onlooker) -> Iterator[None]:
    _onlookers.append(onlooker)
    try:
        yield
    finally:
        _onlookers.remove(onlooker)


def _tell_played(read: Callable[[], tuple[Request, Exchange]], path: object, index: int) -> None:
    __tracebackhide__ = True
    for onlooker in _onlookers[-1:]:
        try:
            request, recorded = read()
        except ValueError as error:
            onlooker.note_unreadable(str(error))
        else:
            onlooker.note_played(request, recorded, str(path), index)


def wrap_load(load: Callable[..., None]) -> Callable[..., None]:
    @wraps(load)
    def load_cassette(cassette: Any) -> None:
        load(cassette)
        may_record = cassette.can_record if hasattr(cassette, "can_record") else not cassette.write_protected
        for onlooker in _onlookers[-1:]:
            onlooker.note_opened(cassette, may_record)

    return load_cassette


def wrap_vcr_can_play(can_play: Callable[..., Any]) -> Callable[..., Any]:
    """Where a session is open, its requests are its own, also those that vcrpy's patches have caught."""

    @wraps(can_play)
    def can_play_response_for(cassette: Any, request: Any) -> Any:
        __tracebackhide__ = True
        if active.current():
            from respkit.adapters import vcr_cassette

            if vcr_cassette.take_over(request):
                return True
        would_play = can_play(cassette, request)
        # vcrpy may patch a layer below ours, such as aiohttp under httpx, and pass its answer off as the server's.
        if would_play and (session := active.forwarded_by()):
            session.refuse(OTHER_RECORDER.format(request.host))
        return would_play

    return can_play_response_for


def wrap_vcr_play(play: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(play)
    def play_response(cassette: Any, request: Any) -> Any:
        __tracebackhide__ = True
        from respkit.adapters import vcr_cassette
        from respkit.cassette import vcrpy

        if vcr_cassette.has_answer(request):
            return vcr_cassette.answer(request)
        with _playing:
            before = cassette.play_counts.copy()
            response = play(cassette, request)
            index = next(iter(cassette.play_counts - before))

        def read() -> tuple[Request, Exchange]:
            recorded = vcrpy.read_exchange(vcr_cassette.parts_of(cassette.data[index][0]), response)
            return Request.from_wire(*vcr_cassette.parts_of(request)), recorded

        _tell_played(read, cassette._path, index)
        return response

    return play_response


def wrap_cassetter_play(play: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(play)
    def match(cassette: Any, method: str, uri: str, headers: Any, body: bytes | None) -> Any:
        __tracebackhide__ = True
        from respkit.cassette import vcrpy

        index, response = play(cassette, method, uri, headers, body)

        def read() -> tuple[Request, Exchange]:
            old = cassette.interactions[index].request
            parts = old.method, old.uri, vcrpy.read_headers(old.headers), vcrpy.read_body(old.body.content)
            stored = {"status": response.status, "body": vcrpy.read_body(response.body.content)}
            stored["headers"] = {k: v for k, v in response.headers.items() if k.lower() != "content-encoding"}
            sent = Request.from_wire(method, uri, vcrpy.read_headers(headers), body or b"")
            return sent, vcrpy.read_exchange(parts, stored)

        _tell_played(read, cassette.path, index)
        return index, response

    return match
