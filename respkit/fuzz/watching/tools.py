"""Finds the function behind each tool, and notes its runs."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from respkit.fuzz.trial import ToolCall, ToolRun
from respkit.fuzz.watching import heap
from respkit.fuzz.watching.codebase import Codebase, is_machinery, module_of, stack_of
from respkit.fuzz.watching.profiling import monitoring
from respkit.protocol.values import try_loads

_DEPTH = 4


def values_in(value: Any, depth: int = _DEPTH) -> Iterator[str]:
    """The strings and numbers in a call's input, or in the arguments that a function was given."""
    if isinstance(value, str | int | float):
        yield str(getattr(value, "value", value))
        return
    if isinstance(value, dict | frozendict):
        parts: Mapping[Any, Any] = value
    elif isinstance(value, list | tuple | set):
        parts = dict(enumerate(value))
    else:
        # A framework's context holds the whole conversation, so only the surface of an object counts.
        parts, depth = getattr(value, "__dict__", {}), min(depth, 2)
    # Whoever is given the call itself is its handler, and has yet to decide whether to run it.
    if depth and "call_id" not in parts and "tool_call_id" not in parts:
        for each in list(parts.values()):
            yield from values_in(each, depth - 1)


def code_of(tool: object) -> CodeType:
    code = getattr(inspect.unwrap(tool), "__code__", None) if callable(tool) else None
    if not isinstance(code, CodeType):
        raise ValueError(f"`watch` takes plain functions, not {tool!r}. Pass the function that the tool wraps.")
    return code


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *[*_nested(inner) for inner in code.co_consts if isinstance(inner, CodeType)]]


def _arguments(frame: FrameType) -> list[object]:
    names, rest, keywords, values = inspect.getargvalues(frame)
    given = [values[name] for name in names]
    return [*given, *(values[rest] if rest else ()), *(values[keywords].values() if keywords else ())]


def _on_each_run(functions: Collection[CodeType], note: Callable[[FrameType], None]) -> AbstractContextManager[None]:
    """In any thread, and through any reference to the function."""
    return monitoring({sys.monitoring.events.PY_START: lambda code, offset: note(sys._getframe(1))}, only=functions)


@dataclass
class ToolWatch:
    codebase: Codebase
    calls: list[ToolCall]
    """Those of the recording."""
    outputs: Mapping[str, object]
    """What the client answered to each, by call id."""
    runs: list[ToolRun] = field(default_factory=list)
    _run_by_client: set[CodeType] = field(default_factory=set)
    """If the test calls one of these too, it is only looking."""

    def find(self, named: Iterable[CodeType], run_untouched: Callable[[], bool]) -> dict[CodeType, str]:
        """The function of each tool that can be found, on the evidence of untouched runs."""
        if not self.calls:
            return {}
        tools = {call.tool for call in self.calls}
        found = self._confirmed([*named, *self._with_names(tools)], run_untouched, named)
        if tools - set(found.values()):
            candidates = self._with_matching_values(tools - set(found.values()), run_untouched)
            found = self._confirmed([*found, *candidates], run_untouched, [*named, *candidates])
        return found

    def watching(self, functions: Mapping[CodeType, str]) -> AbstractContextManager[None]:
        return _on_each_run(functions, lambda frame: self._note_run(functions[frame.f_code], frame))

    def _is_test(self, caller: FrameType | None) -> bool:
        return caller is not None and self.codebase.is_test_itself(caller.f_code)

    def _note_run(self, tool: str, frame: FrameType) -> None:
        if frame.f_code in self._run_by_client and self._is_test(frame.f_back):
            return
        meant = {value for call in self.calls if call.tool == tool for value in call.values}
        given = frozenset(meant.intersection(values_in(_arguments(frame))))
        self.runs.append(ToolRun(tool, given, self.codebase.blamed_frames(stack_of(frame.f_back))[-1:]))

    def _with_names(self, tools: set[str]) -> Iterator[CodeType]:
        owns_file = self.codebase.owns_file
        for function in heap.functions():
            code = function.__code__
            is_own = owns_file(code.co_filename)
            if code.co_name not in tools and not is_own:
                continue
            # A tool that a test defines anew in each run is, between runs, only a constant of the test's.
            for each in _nested(code) if is_own else (code,):
                if each.co_name in tools and not is_machinery(function.__module__ or "", each.co_filename):
                    yield each

    def _confirmed(
        self, candidates: list[CodeType], run_untouched: Callable[[], bool], any_name: Iterable[CodeType]
    ) -> dict[CodeType, str]:
        """A function is a tool's if it ran as often as that tool was called, with the values of the calls."""
        given: dict[CodeType, list[set[str]]] = {code: [] for code in candidates}
        if not given:
            return {}
        by_test: dict[CodeType, list[set[str]]] = {code: [] for code in candidates}

        def note(frame: FrameType) -> None:
            runs = by_test if self._is_test(frame.f_back) else given
            runs[frame.f_code].append(set(values_in(_arguments(frame))))

        with _on_each_run(candidates, note):
            if not run_untouched():
                return {}
        self._run_by_client |= {code for code, runs in given.items() if runs}
        given = {code: runs or by_test[code] for code, runs in given.items()}
        found: dict[str, CodeType] = {}
        for tool in {call.tool for call in self.calls}:
            calls = [call for call in self.calls if call.tool == tool]
            for code, runs in given.items():
                if (code.co_name == tool or code in any_name) and code not in found.values() and _fit(runs, calls):
                    found.setdefault(tool, code)
        return {code: tool for tool, code in found.items()}

    def _with_matching_values(self, tools: set[str], run_untouched: Callable[[], bool]) -> list[CodeType]:
        """For a function with another name: the innermost that was given a call's values and returned its output."""
        wanted = [call for call in self.calls if call.tool in tools and call.values and call.call_id in self.outputs]
        found: dict[str, CodeType] = {}

        def note_return(code: CodeType, offset: int, result: object) -> None:
            if result is None or not self.codebase.is_own(code) or self.codebase.is_test_itself(code):
                return
            frame = sys._getframe(1)
            if is_machinery(module_of(frame), code.co_filename):
                return
            given = set(values_in(dict(frame.f_locals)))
            for call in wanted:
                if call.values <= given and _is_output(result, self.outputs[call.call_id], call):
                    found.setdefault(call.tool, code)

        if wanted:
            events = sys.monitoring.events
            with monitoring({events.PY_RETURN: note_return, events.PY_YIELD: note_return}):
                run_untouched()
        return list(found.values())


def _fit(runs: list[set[str]], calls: list[ToolCall]) -> bool:
    meant = {value for call in calls for value in call.values}
    return 0 < len(runs) <= len(calls) and (not meant or any(meant & run for run in runs))


def _is_output(result: object, output: object, call: ToolCall) -> bool:
    returned = set(values_in(result))
    sent = {*values_in(output), *values_in(try_loads(output) if isinstance(output, str) else None)}
    return (returned <= sent and not returned <= call.values) or (bool(returned) and str(result) in sent)
