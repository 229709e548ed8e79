"""What differs between systems."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+", re.ASCII)


def is_windows() -> bool:
    return sys.platform == "win32"


def command_line(arguments: Iterable[str]) -> str:
    """For the user to paste into a shell."""
    return " ".join(map(_for_windows, arguments)) if is_windows() else shlex.join(arguments)


def _for_windows(argument: str) -> str:
    """cmd and PowerShell both take double quotes, and act on more characters than white space."""
    if _PLAIN_ON_WINDOWS.fullmatch(argument):
        return argument
    # It quotes only an argument that has white space.
    return '"' + subprocess.list2cmdline([" " + argument])[2:]


def relative_path(path: Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:
        # It is on another drive.
        return str(path)
