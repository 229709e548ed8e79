"""Fuzzes any program, by the wire, its output and its exit status."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from respkit.fuzz.rig import Rig
from respkit.fuzz.trial import Ending, Frame, Observation, Outcome, Trial, Wait
from respkit.fuzz.watching.describing import Describer
from respkit.modes import Mode, Settings
from respkit.portable import is_windows
from respkit.protocol.models import KEY_VARIABLE
from respkit.server.app import Front
from respkit.sources import DUMMY_KEY

# How Node, Python, Java, Rust and Go report an accident.
_CRASH = re.compile(
    r"^(?:Uncaught |[\w.]+\.)?(?:(?:Type|Reference|Syntax|Attribute|Key|Index|UnboundLocal|JSONDecode)Error\b.*)"
    r"|NullPointerException.*|panicked at .*|panic: runtime error.*",
    re.M,
)
_LINE = re.compile(
    r'^\s+at (?:.*\()?(?:file://(?:/(?=\w:))?)?((?:/|\w:[/\\])[^:)]+):(\d+)|^  File "(.+)", line (\d+)', re.M
)
_LIBRARY = re.compile(r"node_modules|/lib/python|\\Lib\\")


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    output: str = ""


@dataclass
class Program:
    """It never sees a real key."""

    command: Sequence[str]
    front: Front
    url: str
    settings: Settings
    open_mode: Callable[[Settings], Mode]
    timeout: float

    def run(self, mode: Mode) -> Ended:
        self.front.use(mode)
        environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLE.values()}
        environment |= {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": DUMMY_KEY}
        # On Windows, `npm` is `npm.cmd`, which only a shell would find.
        command, pipe = [shutil.which(self.command[0]) or self.command[0], *self.command[1:]], subprocess.PIPE
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        ) as child:
            try:
                output, errors = child.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                return Ended(Outcome(Ending.stopped, f"it was still running after {self.timeout:g} seconds"))
            finally:
                _kill(child)
        return Ended(outcome_of(child.returncode, errors), _as_text(output))

    def execute(self, rig: Rig) -> Trial:
        mode = self.open_mode(rig.adapt(self.settings))
        self.front.on_silence = lambda: rig.waits.note(Wait("was still reading when --stall had passed"))
        ended = self.run(mode)
        if ended.outcome.ending is Ending.stopped:
            rig.waits.note(Wait("had to be stopped"))
        describer = Describer()
        describer.add(("printed", ""), ended.output)
        return rig.trial(mode.session, ended.outcome, Observation(describer.leaves) if rig.observes else None)


def _as_text(printed: bytes) -> str:
    return printed.decode(errors="replace").replace("\r\n", "\n")


def _kill(child: subprocess.Popen[bytes]) -> None:
    """It may be a shell, with children of its own."""
    if is_windows():
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def outcome_of(status: int, standard_error: bytes) -> Outcome:
    if status == 0:
        return Outcome()
    errors = _as_text(standard_error)
    is_python = "Traceback" in errors
    crashes = _CRASH.findall(errors)
    told = re.findall(r"^[\w.]*Error\b.*", errors, re.M) or errors.strip().splitlines() or ["no message"]
    frames = [Frame(js or py, int(js_line or py_line), "") for js, js_line, py, py_line in _LINE.findall(errors)]
    own = [frame for frame in frames if not _LIBRARY.search(frame.file)]
    # Python also prints the errors that were handled on the way. Only its last one counts.
    crashed = bool(crashes) and (not is_python or crashes[-1] in told[-1])
    text = f"{(crashes if crashed else told)[-1][:200]} (exit status {status})"
    return Outcome(
        Ending.crashed if crashed or status < 0 else Ending.raised, text, tuple(own[-1:] if is_python else own[:1])
    )
