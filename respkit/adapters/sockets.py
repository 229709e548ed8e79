"""Stops, at the socket, the traffic of a library that no adapter covers."""

import socket
from collections.abc import Callable
from functools import wraps
from ipaddress import ip_address
from typing import Any

from respkit.adapters import active
from respkit.session import Reach, Session

_WEB_PORTS = (80, 443)
_names: dict[str, str] = {}
"""The host name that each IP address was last looked up under."""


def _is_public(host: str) -> bool:
    try:
        return ip_address(host).is_global
    except ValueError:
        return False


def _check(session: Session, host: str, port: int) -> None:
    __tracebackhide__ = True
    scope, name = session.scope, _names.get(host, host)
    reaches = {scope.reach_of_socket((each, port)) for each in (host, name)}
    if Reach.ignored in reaches or Reach.foreign not in scope.handles:
        return
    if reaches & {Reach.api, Reach.listed}:
        session.refuse(
            f"The test connected to {name}:{port} through a library that respkit does not intercept, so its traffic "
            "cannot be recorded or checked. Point that library at the `respkit_server` fixture."
        )
    # A database or a cache on a private network is no call to the outside.
    if Reach.local not in reaches and (port in _WEB_PORTS or _is_public(host)):
        session.refuse_host(name)


def wrap_connect(connect: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(connect)
    def guarded(sock: socket.socket, address: Any) -> Any:
        __tracebackhide__ = True
        interception = active.current()
        is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
        if interception and is_tcp and not active.vetted.get():
            _check(interception.session, _text(address[0]), address[1])
        return connect(sock, address)

    return guarded


def wrap_getaddrinfo(getaddrinfo: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(getaddrinfo)
    def guarded(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        interception = active.current()
        # With no network the look-up fails first, and an app may swallow that.
        if interception and not interception.online and not active.vetted.get() and host and port in _WEB_PORTS:
            _check(interception.session, _text(host), port)
        found = getaddrinfo(host, port, *args, **kwargs)
        if host:
            _names.update((address[0], _text(host)) for *_, address in found)
        return found

    return guarded


def wrap_create_connection(create: Callable[..., Any]) -> Callable[..., Any]:
    """For an event loop that looks up and connects from C."""

    @wraps(create)
    async def guarded(loop: Any, factory: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        __tracebackhide__ = True
        interception = active.current()
        if interception and host and str(port).isdecimal() and not active.vetted.get():
            _check(interception.session, _text(host), int(port))
        return await create(loop, factory, host, port, **options)

    return guarded


def _text(host: str | bytes) -> str:
    return host.decode() if isinstance(host, bytes) else host
