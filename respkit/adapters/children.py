"""Threads stay with the test that started them. Child processes get no real key, and a fork gets no answers."""

import inspect
import mmap
import os
import pkgutil
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from operator import methodcaller
from typing import Any

from respkit.adapters import active
from respkit.adapters.active import Interception
from respkit.protocol.models import KEY_VARIABLE
from respkit.session import Reach, Session
from respkit.sources import DUMMY_KEY

KEY_VARIABLES = (*KEY_VARIABLE.values(), "OPENAI_ADMIN_KEY", "AZURE_OPENAI_AD_TOKEN", "CODEX_API_KEY")
_FORKED = (
    "A forked process called the API, and its traffic cannot be recorded or checked. "
    "Point it at the `respkit_server` fixture, or use threads."
)
_forks: dict[Session, tuple[int, mmap.mmap]] = {}
"""For each open session that has been forked, its process and a byte that a fork of it can set."""


def _before_fork() -> None:
    for interception in active.opened:
        if interception.session not in _forks:
            _forks[interception.session] = os.getpid(), mmap.mmap(-1, 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


def _carrying(function: Callable[..., Any], variable: ContextVar[Any]) -> Callable[..., Any]:
    value = variable.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        token = variable.set(value)
        try:
            return function(*args, **kwargs)
        finally:
            variable.reset(token)

    return run


def wrap_thread_start(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def start_thread(thread: threading.Thread, *args: Any, **kwargs: Any) -> None:
        if active.started_under.get():
            thread.run = _carrying(thread.run, active.started_under)  # type: ignore[method-assign]
        start(thread, *args, **kwargs)

    return start_thread


def wrap_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def submit_work(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # A pool outlives tests, so its work belongs to whoever submits it.
        return submit(pool, _carrying(function, active.started_under), *args, **kwargs)

    return submit_work


def _withholds_keys(interception: Interception | None) -> bool:
    if interception is None:
        return False
    scope = interception.session.scope
    if interception.online and (scope.has_own_server or Reach.foreign not in scope.handles):
        # Our server passes the child's key on when it records, and a live test is live.
        return False
    return not scope.ignores(("api.openai.com", 443))


def wrap_popen(init: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(init)

    @wraps(init)
    def start_process(*args: Any, **kwargs: Any) -> None:
        interception = active.current()
        keys = {os.environ.get(name) for name in KEY_VARIABLES} - {None, "", DUMMY_KEY}
        if keys and interception:
            bound = signature.bind(*args, **kwargs)
            environment = bound.arguments.get("env")
            environment = dict(os.environ if environment is None else environment)
            if _withholds_keys(interception):
                # A short key is a word such as `test`, which another variable may hold by chance.
                withheld = [n for n, v in environment.items() if v in keys and (n in KEY_VARIABLES or len(v) >= 16)]
                environment |= dict.fromkeys(withheld, DUMMY_KEY)
            bound.arguments["env"] = environment
            args, kwargs = bound.args, bound.kwargs
        init(*args, **kwargs)

    return start_process


class _InTheChild:
    """A call that is made where this is unpickled."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def wrap_preparation_data(prepare: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    @wraps(prepare)
    def with_keys(*args: Any, **kwargs: Any) -> dict[str, Any]:
        """A fork server outlives tests, and its workers would get the keys of the time when it was started."""
        is_withheld, environ = _withholds_keys(active.current()), _InTheChild(pkgutil.resolve_name, "os:environ")
        changes = []
        for name in KEY_VARIABLES:
            if (key := os.environ.get(name)) is None:
                changes.append(methodcaller("pop", name, None))
            else:
                changes.append(methodcaller("update", {name: DUMMY_KEY if key and is_withheld else key}))
        return prepare(*args, **kwargs) | {"respkit": [_InTheChild(change, environ) for change in changes]}

    return with_keys


def withhold_keys(interception: Interception) -> list[str]:
    """`os.system` and multiprocessing pass on the process's own environment, which `os.environ` only mirrors."""
    withheld = []
    for name in KEY_VARIABLES:
        if os.environ.get(name, "") not in ("", DUMMY_KEY) and _withholds_keys(interception):
            os.putenv(name, DUMMY_KEY)
            withheld.append(name)
    return withheld


def end(interception: Interception, withheld: list[str]) -> None:
    """It is no longer among the open ones."""
    report_fork(interception.session)
    _forks.pop(interception.session, None)
    if not any(map(_withholds_keys, active.opened)):
        for name in withheld:
            if name in os.environ:
                os.putenv(name, os.environ[name])


def refuse_if_forked(session: Session) -> None:
    """What a fork does to its copy of the session is lost, so it tells the parent through shared memory."""
    if session in _forks and _forks[session][0] != os.getpid():
        _forks[session][1][0] = 1
        session.refuse(_FORKED)


def report_fork(session: Session) -> None:
    if session in _forks and _forks[session][1][0]:
        _forks[session][1][0] = 0
        session.note_failure(_FORKED)
