"""The marks that stand for secrets, and matching a request with a recording that has them."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from respkit.protocol.values import as_str, dumps
from respkit.traffic import Request, Response

REDACTED = "REDACTED"
# These are no credentials, and a tool call may well hold one. So each has a mark that replay can fill in again.
IDENTITY_MARKS = {"user": "REDACTED_USER", "safety_identifier": "REDACTED_SAFETY_IDENTIFIER"}
_MARK = re.compile("|".join([*IDENTITY_MARKS.values(), REDACTED]))


def restore_identities(response: Response, request: Request) -> Response:
    """Put the `user` that this request carries where the recorded response echoed its own."""
    for name, mark in IDENTITY_MARKS.items():
        if value := as_str(request.fields.get(name)):
            frames = [frame.replace(mark.encode(), dumps(value)[1:-1]) for frame in response.frames]
            if frames != response.frames:
                response = replace(response, frames=frames)
    return response


def behind_marks(sent: str, recorded: str) -> list[str] | None:
    """What `sent` has where `recorded` has its marks, or None if the text around them differs."""
    first, *rest = _MARK.split(recorded)
    if not rest or not sent.startswith(first) or not sent.endswith(rest[-1]):
        return None
    found, position = [], len(first)
    for piece in rest[:-1]:
        end = sent.find(piece, position + 1)
        if end < 0:
            return None
        found.append(sent[position:end])
        position = end + len(piece)
    found.append(sent[position : len(sent) - len(rest[-1])])
    return found if all(found) else None


def redact_like(sent: Any, recorded: Any, learn: Callable[[str], None] = lambda secret: None) -> Any:
    """`sent`, with the recording's marks wherever it has a secret in their place.

    The secret may be another than was recorded, such as a dummy in CI, and so cannot always be recognised.
    """
    if sent == recorded:
        return sent
    if isinstance(sent, dict) and isinstance(recorded, dict):
        return {key: redact_like(value, recorded.get(key), learn) for key, value in sent.items()}
    if isinstance(sent, list) and isinstance(recorded, list):
        return [redact_like(*pair, learn) for pair in zip(sent, recorded, strict=False)] + sent[len(recorded) :]
    if not isinstance(sent, str) or not isinstance(recorded, str) or REDACTED not in recorded:
        return sent
    secrets = behind_marks(sent, recorded) or []
    # Within a text, more words in a secret's place are an edit.
    if not secrets or not (secrets == [sent] or all(map(_is_one_value, secrets))):
        return sent
    for secret in secrets:
        learn(secret)
    return recorded


def _is_one_value(text: str) -> bool:
    return text.startswith("-----BEGIN") or not re.search(r'[\s"&]', text)


def redact_request_like(sent: Request, recorded: Request, learn: Callable[[str], None]) -> Request:
    def field(name: str) -> Any:
        return redact_like(getattr(sent.parts, name), getattr(recorded.parts, name), learn)

    url = sent.parts._replace(path=field("path"), query=field("query")).geturl()
    if sent.json is None and redact_like(sent.payload, recorded.payload, learn) == recorded.payload:
        headers = sent.headers | {"content-type": recorded.headers.get("content-type", "")}
        return replace(sent, url=url, headers=headers, content=recorded.content)
    return replace(sent, url=url, json=redact_like(sent.json, recorded.json, learn))
