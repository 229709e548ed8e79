"""A server never issues an id twice. So each answer's ids get a suffix, which is taken off again in requests."""

import re
from bisect import bisect_left
from dataclasses import replace
from itertools import count

import msgspec

from respkit.protocol.values import dumps
from respkit.traffic import Request, Response

_SUFFIX = re.compile(r"zq[0-9a-f]{5}q")
_SUFFIX_IN_BODY = re.compile(_SUFFIX.pattern.encode())
# With the suffix, a longer id would pass the API's limit of 64.
_ID = re.compile(rb'id": ?"(?:resp|msg|rs|fc|ctc|call)_[\w-]{1,50}(?=")')
_answers = count(1)


def as_recorded(text: str) -> str:
    return _SUFFIX.sub("", text) if "zq" in text else text


def with_recorded_ids(request: Request) -> Request:
    body, found = _SUFFIX_IN_BODY.subn(b"", dumps([request.json, request.inherited]))
    if not found and not _SUFFIX.search(request.url):
        return request
    json, inherited = msgspec.json.decode(body)
    return replace(request, url=as_recorded(request.url), json=json, inherited=inherited)


def with_fresh_ids(response: Response, request: Request) -> Response:
    """A response that is retrieved or steered keeps the ids that the client knows it by."""
    if request.creates:
        suffix = f"zq{next(_answers) % 16**5:05x}q".encode()
    elif known := _SUFFIX.search(request.body.decode(errors="replace") if request.on_socket else request.url):
        suffix = known[0].encode()
    else:
        return response
    frames = [_ID.sub(lambda found: found[0] + suffix, frame) for frame in response.frames]
    if response.cuts is None:
        return replace(response, frames=frames)
    ends = [found.end() for found in _ID.finditer(response.body)]
    return replace(response, frames=frames, cuts=[cut + len(suffix) * bisect_left(ends, cut) for cut in response.cuts])
