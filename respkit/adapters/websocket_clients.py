"""websockets, websocket-client and aiohttp. Each is patched where it connects, and where it reads."""

import asyncio
import math
import ssl
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

import anyio

from respkit.adapters import active
from respkit.session.trace import current_task
from respkit.traffic.request import with_transport

if TYPE_CHECKING:
    from respkit.adapters.socket_pairs import ClientEnd

Function = Callable[..., Any]
_NO_TIMEOUT = "The read timed out."
_ROUTING_OPTIONS = ("ssl", "ssl_context", "server_hostname", "host", "port", "proxy", "proxy_ssl")


def _connect(url: str, *, times_out: bool, tls: object = None, proxy: object = None) -> ClientEnd | None:
    __tracebackhide__ = True
    if active.current() is None:
        return None
    from respkit.adapters.relay import Route
    from respkit.adapters.socket_pairs import client_end

    route = Route(tls if isinstance(tls, ssl.SSLContext) else None, str(proxy) if proxy and proxy is not True else None)
    end = client_end(url, route)
    if end:
        end.expect_handshake(url, times_out=times_out)
    return end


def _redirected(uri: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The arguments for websockets' `connect`."""
    __tracebackhide__ = True
    if options.get("sock") or options.get("unix"):
        return uri, options
    times_out = options.get("open_timeout", 10) is not None or _has_deadline()
    end = _connect(uri, times_out=times_out, tls=options.get("ssl"), proxy=options.get("proxy"))
    if end is None:
        return uri, options
    kept = {name: value for name, value in options.items() if name not in _ROUTING_OPTIONS}
    # A client that closes with many messages unread would wait for its queue. And we answer each ping anyway.
    for name in ("max_queue", "ping_interval"):
        if name in kept or _has_keepalive():
            kept[name] = None
    return uri.replace("wss://", "ws://", 1), kept | {"sock": end}


def _has_deadline() -> bool:
    return current_task() is not None and anyio.current_effective_deadline() < math.inf


def _has_keepalive() -> bool:
    """Before version 15, the sync client takes neither option."""
    return int(sys.modules["websockets.version"].version.partition(".")[0]) >= 15


def wrap_websockets_init(init: Function) -> Function:
    @wraps(init)
    def remember(connector: Any, uri: str, **options: Any) -> None:
        init(connector, uri, **options)

        def prepare() -> None:
            # One of these objects may connect again and again, and a socket serves once.
            __tracebackhide__ = True
            new_uri, new_options = _redirected(uri, options)
            if new_options is not options:
                init(connector, new_uri, **new_options)

        connector._respkit_prepare = prepare

    return remember


def wrap_websockets_open(open_connection: Function) -> Function:
    @wraps(open_connection)
    def prepared(connector: Any) -> Any:
        __tracebackhide__ = True
        if prepare := getattr(connector, "_respkit_prepare", None):
            prepare()
        return open_connection(connector)

    return prepared


def wrap_websockets_function(connect: Function) -> Function:
    """Before version 17.1 the sync client is a function, which modules will have imported by name."""
    if hasattr(sys.modules["websockets.sync.client"], "reconnect"):
        return connect

    @wraps(connect)
    def redirected(uri: str, **options: Any) -> Any:
        __tracebackhide__ = True
        uri, options = _redirected(uri, options)
        return connect(uri, **options)

    for module in list(sys.modules.values()):
        # Not all that stands there is a module.
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")
            namespace.update({name: redirected for name, value in list(namespace.items()) if value is connect})
    return redirected


def wrap_websocket_client(connect: Function) -> Function:
    @wraps(connect)
    def redirected(client: Any, url: str, **options: Any) -> Any:
        __tracebackhide__ = True
        timeout, tls = options.get("timeout", client.gettimeout()), client.sock_opt.sslopt.get("context")
        if not options.get("socket") and (end := _connect(url, times_out=timeout is not None, tls=tls)):
            end.settimeout(timeout)
            options["socket"] = end
        return connect(client, url, **options)

    return redirected


def wrap_aiohttp_connect(connect: Function) -> Function:
    @wraps(connect)
    async def redirected(connector: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        is_upgrade = request.headers.get("upgrade", "").lower() == "websocket"
        url = with_transport(str(request.url), socket=True)
        end = _connect(url, times_out=True, tls=request.ssl, proxy=request.proxy) if is_upgrade else None
        if end is None:
            return await connect(connector, request, *args, **kwargs)
        loop = asyncio.get_running_loop()
        _, protocol = await loop.create_connection(connector._factory, sock=end)
        return sys.modules["aiohttp.connector"].Connection(connector, request.connection_key, protocol, loop)

    return redirected


def _end_behind(sock: Any) -> ClientEnd | None:
    pairs = sys.modules.get("respkit.adapters.socket_pairs")
    return pairs.ClientEnd.behind(sock) if pairs else None


def reading(
    socket_of: Callable[[Any], Any],
    timeout_of: Callable[..., object],
    timeout_error: Callable[[str], Exception] = TimeoutError,
    is_message: Callable[[Any], bool] = lambda result: True,
) -> Callable[[Function], Function]:
    """Counts what the client has read, and raises at once where it could only time out.

    `timeout_of` is given the arguments of the library's own method.
    """

    def wrap(receive: Function) -> Function:
        @wraps(receive)
        def watched(connection: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            end = _end_behind(socket_of(connection))
            if end is None:
                return receive(connection, *args, **kwargs)
            if end.would_wait_for_ever():
                if timeout_of(connection, *args, **kwargs) is None:
                    end.stalls.met()
                raise timeout_error(_NO_TIMEOUT)
            with end.reading():
                result = receive(connection, *args, **kwargs)
            end.link.player.received += is_message(result)
            return result

        return watched

    return wrap


def reading_async(
    socket_of: Callable[[Any], Any],
    timeout_of: Callable[..., object],
    timeout_error: Callable[[str], Exception] = asyncio.TimeoutError,
) -> Callable[[Function], Function]:
    def wrap(receive: Function) -> Function:
        @wraps(receive)
        async def watched(connection: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            end = _end_behind(socket_of(connection))
            if end is None:
                return await receive(connection, *args, **kwargs)
            if end.would_wait_for_ever():
                if timeout_of(connection, *args, **kwargs) is None:
                    await end.stalls.met_async()
                raise timeout_error(_NO_TIMEOUT)
            with end.reading():
                result = await receive(connection, *args, **kwargs)
            end.link.player.received += 1
            return result

        return watched

    return wrap


def _given_timeout(connection: Any, timeout: object = None, *more: Any, **keywords: Any) -> object:
    return timeout


def _httpx_socket(session: Any) -> Any:
    return session.stream.get_extra_info("socket")


wrap_websockets_recv = reading(lambda connection: connection.socket, _given_timeout)
wrap_websockets_recv_async = reading_async(
    lambda connection: connection.transport.get_extra_info("socket"), lambda *args, **kwargs: None
)
wrap_websocket_client_recv = reading(
    lambda client: client.sock,
    lambda client, *args, **kwargs: client.gettimeout(),
    lambda message: sys.modules["websocket"].WebSocketTimeoutException(message),
    # The opcodes of text and of bytes.
    lambda result: result[0] in (1, 2),
)
wrap_aiohttp_receive = reading_async(
    lambda connection: connection.get_extra_info("socket"),
    lambda connection, timeout=None: timeout or getattr(connection._timeout, "ws_receive", None),
)
wrap_httpx_receive = reading(_httpx_socket, _given_timeout)
wrap_httpx_receive_async = reading_async(_httpx_socket, _given_timeout, TimeoutError)
