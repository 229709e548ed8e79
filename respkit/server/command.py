"""Fuzzes any program, by the wire, its output and its exit status."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from respkit.adapters.children import KEY_VARIABLES
from respkit.fuzz.rig import Rig
from respkit.fuzz.trial import Ending, Frame, Observation, Outcome, Trial, Wait
from respkit.fuzz.watching.describing import Describer
from respkit.modes import Mode, Settings
from respkit.portable import is_windows
from respkit.server.app import Front
from respkit.server.desk import Desk
from respkit.sources import DUMMY_KEY

URL_PLACEHOLDER = "{base_url}"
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
    settings: Settings
    open_mode: Callable[[Settings], Mode]
    timeout: float
    stall: float | None = None
    _idle: SimpleQueue[tuple[Desk, str]] = field(default_factory=SimpleQueue)
    _servers: ExitStack = field(default_factory=ExitStack)

    def close(self) -> None:
        self._servers.close()

    def run(self, mode: Mode, on_silence: Callable[[], None] = lambda: None) -> Ended:
        """Runs that go side by side have a server each."""
        try:
            desk, url = self._idle.get_nowait()
        except Empty:
            desk = Desk(mode, stall_limit=self.stall)
            url = self._servers.enter_context(Front(desk).serving())
        desk.use(mode)
        desk.on_silence = on_silence
        try:
            return self._run_against(url)
        finally:
            desk.hang_up()
            self._idle.put((desk, url))

    def _run_against(self, url: str) -> Ended:
        program, *arguments = (each.replace(URL_PLACEHOLDER, url) for each in self.command)
        environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}
        environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": DUMMY_KEY}
        # On Windows, `npm` is `npm.cmd`, which only a shell would find.
        command, pipe = [shutil.which(program) or program, *arguments], subprocess.PIPE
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
        # Beside starting a process, it costs nothing.
        rig.observes = True
        mode = self.open_mode(rig.adapt(self.settings))
        ended = self.run(mode, lambda: rig.waits.note(Wait("was still reading when --stall had passed")))
        if ended.outcome.ending is Ending.stopped:
            rig.waits.note(Wait(f"was still running after {self.timeout:g} seconds"))
        describer = Describer()
        describer.add(("printed", ""), ended.output)
        return rig.trial(mode.session, ended.outcome, Observation(describer.leaves))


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
