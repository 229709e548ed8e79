"""Fuzzes any program, by the wire and its exit status."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from respkit.fuzz.outcome import Outcome
from respkit.session.engine import DUMMY_KEY
from respkit.session.hooks import KEY_VARIABLES

# How Node, Python, Java, Rust and Go report an accident.
_CRASH = re.compile(
    r"^(?:Uncaught |[\w.]+\.)?(?:(?:Type|Reference|Syntax|Attribute|Key|Index|UnboundLocal|JSONDecode)Error\b.*)"
    r"|NullPointerException.*|panicked at .*|panic: runtime error.*",
    re.M,
)
_PLACE = re.compile(r'^\s+at (?:.*\()?(?:file://)?(/[^:)]+):(\d+)|^  File "(.+)", line (\d+)', re.M)


def run_command(command: Sequence[str], url: str, timeout: float) -> Outcome | None:
    """None if the program had to be stopped. It never sees a real key."""
    environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}
    environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": DUMMY_KEY}
    null = subprocess.DEVNULL
    with subprocess.Popen(
        command, env=environment, stdin=null, stdout=null, stderr=subprocess.PIPE, start_new_session=True
    ) as child:
        try:
            errors = child.communicate(timeout=timeout)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            return None
        finally:
            # It may be a shell, with children of its own.
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
    if child.returncode == 0:
        return Outcome()
    crashes = _CRASH.findall(errors)
    told = re.findall(r"^[\w.]*Error\b.*", errors, re.M) or errors.strip().splitlines() or ["no message"]
    places = [(js or py, int(at or line), "") for js, at, py, line in _PLACE.findall(errors)]
    own = [place for place in places if "node_modules" not in place[0] and "/lib/python" not in place[0]]
    frames = own[-1:] if "Traceback" in errors else own[:1]
    # Python also prints the errors that were handled on the way. Only its last one counts.
    crashed = bool(crashes) and ("Traceback" not in errors or crashes[-1] in told[-1])
    text = f"{(crashes if crashed else told)[-1][:200]} (exit status {child.returncode})"
    return Outcome("crashed" if crashed or child.returncode < 0 else "raised", text, tuple(frames))
