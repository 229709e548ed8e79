"""Tells of each run of a function, in any thread and through any reference to it.

A profiler does not reach the threads that exist already, and frameworks keep references of their own. So the
function keeps its identity and gets other code, with the same signature, which reports and then runs the real code.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from respkit.fuzz.watching import heap

Report = Callable[[object, FrameType | None], None]
"""It is given the arguments and the caller's frame."""

_RELAY = "the relay goes here"
_SOURCE = """
def outer({free}):
    {keyword} inner({parameters}):
        {docstring!r}
        return ({verb} {relay!r}.run((lambda: [{free}]).__closure__, [{positional}], {{{named}}}))
"""


@dataclass(frozen=True, eq=False)
class _Relay:
    code: CodeType
    report: Report

    def run(self, closure: tuple[CellType, ...] | None, positional: list[Any], named: dict[str, Any]) -> Any:
        frame = sys._getframe(1)
        self.report([*positional, *named.values()], frame.f_back)
        return FunctionType(self.code, frame.f_globals, closure=closure)(*positional, **named)


def nested(code: CodeType) -> list[CodeType]:
    return [code, *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in nested(inner))]


@contextmanager
def installed(reports: Mapping[CodeType, Report]) -> Iterator[None]:
    wires = {id(code): _wire(code, report) for code, report in reports.items() if _can_wire(code)}
    files = {code.co_filename for code in reports}
    functions = heap.functions() if wires else []
    originals = {function: function.__code__ for function in functions if function.__code__.co_filename in files}
    for function, code in originals.items():
        function.__code__ = _with_wires(code, wires)
    try:
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code


def _can_wire(code: CodeType) -> bool:
    return not code.co_flags & inspect.CO_ASYNC_GENERATOR and all(map(str.isidentifier, inspect.getargs(code).args))


def _with_wires(code: CodeType, wires: Mapping[int, CodeType]) -> CodeType:
    if id(code) in wires:
        return wires[id(code)]
    constants = tuple(_with_wires(each, wires) if isinstance(each, CodeType) else each for each in code.co_consts)
    is_same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
    return code if is_same else code.replace(co_consts=constants)


def _wire(code: CodeType, report: Report) -> CodeType:
    names, rest, more = inspect.getargs(code)
    positional, named = names[: code.co_argcount], names[code.co_argcount :]
    parameters = list(positional)
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    if rest or named:
        parameters.append(f"*{rest or ''}")
    extra = [f"**{more}"] if more else []
    is_async = code.co_flags & inspect.CO_COROUTINE
    plain_verb = "yield from" if code.co_flags & inspect.CO_GENERATOR else ""
    source = _SOURCE.format(
        free=", ".join(code.co_freevars),
        keyword="async def" if is_async else "def",
        parameters=", ".join([*parameters, *named, *extra]),
        docstring=FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars)).__doc__,
        verb="await" if is_async else plain_verb,
        relay=_RELAY,
        positional=", ".join([*positional, f"*{rest}"] if rest else positional),
        named=", ".join([*(f"{name!r}: {name}" for name in named), *extra]),
    )
    inner = next(each for each in nested(compile(source, code.co_filename, "exec")) if each.co_name == "inner")
    constants = tuple(_Relay(code, report) if each == _RELAY else each for each in inner.co_consts)
    # Frameworks read a tool's name, and `inspect.getsource` goes by the first line.
    names_kept = {name: getattr(code, name) for name in ("co_name", "co_qualname") if hasattr(code, name)}
    return inner.replace(co_consts=constants, co_firstlineno=code.co_firstlineno, **names_kept)
