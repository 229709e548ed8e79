"""How a run of the client ended, and where in its code."""

import dis
import json
import os
import sysconfig
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Literal

import respkit

_ACCIDENTS = (
    TypeError,
    AttributeError,
    LookupError,
    NameError,
    json.JSONDecodeError,
    UnicodeDecodeError,
    StopIteration,
)
_OURS = tuple(str(Path(respkit.__file__).parent / name) for name in ("session", "fuzz", "plugin"))
_STDLIB = sysconfig.get_path("stdlib")
_RUNNERS = ("_pytest", "pytest", "pluggy", "pytest_asyncio", "anyio", "xdist", "execnet")

Frame = tuple[str, int, str]


@dataclass
class Outcome:
    """`rejected`: the client returned, and the test's own assertions failed. `raised`: on purpose."""

    kind: Literal["passed", "rejected", "raised", "crashed"] = "passed"
    text: str = ""
    frames: tuple[Frame, ...] = ()
    """The deepest frame of the user's code, and the deepest of a library below it."""
    wraps_accident: bool = False

    @property
    def place(self) -> str:
        return str(self.frames[-1]) if self.frames else self.text


def own_frames(stack: list[tuple[FrameType, int]]) -> tuple[Frame, ...]:
    """Those of the user's code. `stack` runs from the outermost frame in."""
    return tuple(frame for frame in _frames(stack) if "-packages" not in frame[0])


def _frames(stack: list[tuple[FrameType, int]]) -> list[Frame]:
    frames = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in stack]
    return [frame for frame in frames if not _is_machinery(frame[0])]


@cache
def _is_machinery(file: str) -> bool:
    in_stdlib = file.startswith(_STDLIB) and "-packages" not in file
    in_runner = any(f"-packages{os.sep}{name}{os.sep}" in file for name in _RUNNERS)
    return in_stdlib or in_runner or file.startswith(_OURS) or not file.endswith(".py")


def _is_accident(error: BaseException) -> bool:
    # pydantic's way of saying JSONDecodeError.
    raw_json = type(error).__name__ == "ValidationError" and "json_invalid" in str(error)
    subclassed = type(error).__module__ not in ("builtins", "json.decoder") and not isinstance(
        error, json.JSONDecodeError
    )
    return raw_json or (isinstance(error, _ACCIDENTS) and not subclassed)


def classify(error: BaseException | None, test: CodeType | None, senders: set[tuple[str, str]]) -> Outcome:
    """`senders` holds the file and name of each function that sent a request. Its assertions are the client's."""
    if error is None:
        return Outcome()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    stack = list(traceback.walk_tb(error.__traceback__))
    codes = [frame.f_code for frame, _ in stack]
    below = codes[codes.index(test) + 1 :] if test in codes else None
    asserted = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
    helpers = (
        below is not None
        and test
        and all(_is_helper(code, test) and (code.co_filename, code.co_name) not in senders for code in below)
    )
    causes = []
    cause = error.__cause__ or error.__context__
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    outcome = Outcome(
        "raised",
        f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}",
        tuple(dict.fromkeys([*own_frames(stack)[-1:], *_frames(stack)[-1:]])),
    )
    outcome.wraps_accident = any(
        _is_accident(each) or type(each).__name__ == "ValidationError" for each in [error, *causes]
    )
    if below == [] or (asserted and helpers):
        # A test that fails while it handles the client's exception has still had one.
        outcome.kind = "raised" if asserted and error.__context__ else "rejected"
    elif _is_accident(error) and not _raised_by_the_user(error):
        outcome.kind = "crashed"
    return outcome


def _raised_by_the_user(error: BaseException) -> bool:
    """A `raise TypeError(...)` in the user's own code is no accident."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not own_frames([(last.tb_frame, last.tb_lineno)]):
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _is_helper(code: CodeType, test: CodeType) -> bool:
    file = code.co_filename
    return file == test.co_filename or file.endswith("conftest.py") or _is_machinery(file)
