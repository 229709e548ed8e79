"""Windows is not there to test on, so these run its branches on what it would give them."""

import ntpath
import os

import pytest

from respkit import portable
from respkit.fuzz.trial import Ending, Frame
from respkit.server import command


@pytest.mark.parametrize(
    ("argument", "quoted"),
    [
        (r"tests\test_a.py::test_b", r"tests\test_a.py::test_b"),
        ("test_b[x y]", '"test_b[x y]"'),
        ("--respkit-case=1:a@2+2:b", '"--respkit-case=1:a@2+2:b"'),
        ("a&b", '"a&b"'),
        ('say "hi"', r'"say \"hi\""'),
        ("C:\\my folder\\", '"C:\\my folder\\\\"'),
    ],
)
def test_a_command_is_quoted_for_windows(monkeypatch, argument, quoted):
    monkeypatch.setattr(portable, "is_windows", lambda: True)
    assert portable.command_line(["pytest", argument]) == f"pytest {quoted}"


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", ntpath.relpath)
        paths = [portable.relative_path(r"D:\app\test_a.py", start) for start in (r"C:\home", r"D:\app")]
    assert paths == [r"D:\app\test_a.py", "test_a.py"]


@pytest.mark.parametrize(
    ("printed", "file"),
    [
        (
            'Traceback (most recent call last):\r\n  File "C:\\app\\main.py", line 7, in <module>\r\n'
            '  File "C:\\Python\\Lib\\json\\decoder.py", line 9, in decode\r\nTypeError: no\r\n',
            r"C:\app\main.py",
        ),
        (
            "TypeError: no\r\n    at f (C:\\app\\node_modules\\a.js:1:1)\r\n    at g (C:\\app\\main.js:7:3)\r\n",
            r"C:\app\main.js",
        ),
        ("TypeError: no\r\n    at file:///C:/app/main.mjs:7:3\r\n", "C:/app/main.mjs"),
        ("TypeError: no\n    at file:///app/main.mjs:7:3\n", "/app/main.mjs"),
    ],
)
def test_a_programs_traceback_is_read(printed, file):
    outcome = command.outcome_of(1, printed.encode())
    assert (outcome.ending, outcome.text) == (Ending.crashed, "TypeError: no (exit status 1)")
    assert outcome.frames == (Frame(file, 7, ""),)
