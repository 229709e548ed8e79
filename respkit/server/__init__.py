"""The engine over real HTTP, and the probe for other servers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from respkit.protocol.models import OPENAI_URL
from respkit.session import Session

if TYPE_CHECKING:
    from respkit.server.app import Front


def make_front(session: Session, upstream: str | None = None) -> "Front":
    try:
        from respkit.server.app import Front
    except ModuleNotFoundError as error:
        raise ImportError(f"This needs respkit's `server` extra, since {error.name} is not installed.") from None
    return Front(session, upstream)


@contextmanager
def serving_session(session: Session) -> Iterator[str]:
    upstream = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    with make_front(session, upstream).serving() as url:
        session.scope.ignored.append(url.split("/")[2])
        yield url
