"""Builds a client's default TLS context only when a real connection needs it.

Loading the CA bundle takes longer than the rest of a replayed test. Nothing is shared or cached:
each transport that does connect gets a context of its own, built as httpx would have built it.
"""

import os
import ssl
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from respkit.adapters import active


class _LazyContext:
    def __init__(self, create: Callable[[], ssl.SSLContext]) -> None:
        vars(self)["_context"] = cache(create)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return ssl.SSLContext

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_context"](), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(vars(self)["_context"](), name, value)


def wrap(create: Callable[..., ssl.SSLContext]) -> Callable[..., Any]:
    def create_ssl_context(verify: Any = True, cert: Any = None, trust_env: bool = True) -> Any:
        interception = active.current()
        if interception is None or interception.online or verify is not True or cert:
            return create(verify=verify, cert=cert, trust_env=trust_env)
        # The environment is read now, as httpx would, in case the test changes it later.
        file, folder = (os.environ.get(name) if trust_env else None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        if file or folder:
            return _LazyContext(partial(ssl.create_default_context, cafile=file, capath=None if file else folder))
        return _LazyContext(partial(create, verify=True, trust_env=False))

    return create_ssl_context
