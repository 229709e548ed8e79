"""How a run ended, from its exception."""

import inspect
import json
import re
import traceback
from collections.abc import Iterator

from respkit.fuzz.trial import Ending, Outcome
from respkit.fuzz.watching.codebase import (
    ACCESSORS,
    Codebase,
    Stack,
    instruction_at,
    is_machinery,
    module_of,
    without_machinery,
)

_ACCIDENTS = (TypeError, AttributeError, LookupError, NameError, ZeroDivisionError, StopIteration, UnicodeError)
_STATUS = ("status_code", "_status_code", "status")


def classify(error: BaseException | None, codebase: Codebase, seen: tuple[BaseException, ...] = ()) -> Outcome:
    if error is None:
        return Outcome()
    seen = (*seen, error)
    stack: Stack = list(traceback.walk_tb(error.__traceback__))
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
        stack += traceback.walk_tb(error.__traceback__)
    if accident := _wrapped_by_library(error, stack, codebase, seen):
        return classify(accident, codebase, seen)
    first_line = str(error).strip().partition("\n")[0]
    text = f"{type(error).__name__}: {first_line[:200]}"
    if _is_the_tests(error, stack, codebase):
        # A test that fails while it handles the client's exception has still had one.
        handled = error.__context__
        # A library that unwraps an exception group makes the group the context of its own member.
        is_new = all(handled is not each for each in seen)
        if handled and is_new and codebase.failed_in_client(list(traceback.walk_tb(handled.__traceback__))):
            return classify(handled, codebase, seen)
        return Outcome(Ending.rejected, text, codebase.test_frames(stack), saw_500=_saw_500(text, stack))
    ending = Ending.crashed if _is_accident(error) else Ending.raised
    wraps_accident = any(_is_accident(each) or _is_validation(each) for each in _chain(error))
    return Outcome(ending, text, codebase.blamed_frames(stack), wraps_accident)


def _wrapped_by_library(
    error: BaseException, stack: Stack, codebase: Codebase, seen: tuple[BaseException, ...]
) -> BaseException | None:
    """A framework's `raise ... from` does not make an accident in the project's own code deliberate."""
    frames = without_machinery(stack)
    if not frames or codebase.is_own(frames[-1][0].f_code):
        return None
    for cause in _chain(error):
        if cause is not error and _is_accident(cause) and all(cause is not each for each in seen):
            own = [each for each in traceback.walk_tb(cause.__traceback__) if codebase.is_own(each[0].f_code)]
            if own and codebase.failed_in_client(own) and not codebase.is_test(own[-1][0].f_code):
                return cause
    return None


def _saw_500(text: str, stack: Stack) -> bool:
    values = (value for frame, _ in without_machinery(stack) for value in list(frame.f_locals.values()))
    statuses = (inspect.getattr_static(value, name, None) for value in values for name in _STATUS)
    return bool(re.search(r"\b500\b", text)) or any(type(each) is int and each == 500 for each in statuses)


def _is_the_tests(error: BaseException, stack: Stack, codebase: Codebase) -> bool:
    if not codebase.failed_in_client(stack):
        return True
    if type(error).__name__ == "Failed":
        return True
    # A helper that asserts is the test's, unless it is the very function that sends the request.
    deepest = without_machinery(stack)[-1][0].f_code
    return (
        isinstance(error, AssertionError) and codebase.is_test_support(deepest) and not codebase.is_last_sender(deepest)
    )


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause.__cause__ or cause.__context__


def _is_validation(error: BaseException) -> bool:
    return type(error).__name__ == "ValidationError"


def _is_accident(error: BaseException) -> bool:
    # pydantic has its own way of saying JSONDecodeError.
    if isinstance(error, json.JSONDecodeError) or (_is_validation(error) and "json_invalid" in str(error)):
        return True
    return isinstance(error, _ACCIDENTS) and type(error).__module__ == "builtins" and not _has_a_raise_statement(error)


def _has_a_raise_statement(error: BaseException) -> bool:
    """A `raise TypeError(...)` is on purpose, wherever the client is installed."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return False
    code = last.tb_frame.f_code
    if is_machinery(module_of(last.tb_frame), code.co_filename) or code.co_name in (*ACCESSORS, "__next__"):
        return False
    return instruction_at(code, last.tb_lasti) == "RAISE_VARARGS"
