"""One run of a test under a plan, as plain data. Verdicts read nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from respkit.checks import Finding
from respkit.protocol.values import Json
from respkit.quirks import Effect


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Ending(Enum):
    passed = "the test passed"
    rejected = "the client returned, and the test's own code failed"
    raised = "the client raised on purpose"
    crashed = "the client raised by accident"
    stopped = "it was still running at the deadline"


@dataclass(frozen=True)
class Outcome:
    ending: Ending = Ending.passed
    text: str = ""
    frames: tuple[Frame, ...] = ()
    """The deepest frame of the project's code, and the deepest of a library below it."""
    wraps_accident: bool = False
    saw_500: bool = False
    """The test failed on a web app's status 500, which may stand for an exception."""


@dataclass(frozen=True)
class ToolCall:
    call_id: str
    tool: str
    values: frozenset[str] = frozenset()
    """The strings and numbers in its input, as the model meant them."""


@dataclass(frozen=True)
class ToolRun:
    tool: str
    values: frozenset[str] = frozenset()
    """Those of the recorded calls' values that the function was given."""
    caller: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Alteration:
    """What the quirks made of one answer."""

    quirks: tuple[str, ...]
    effect: Effect = Effect.same
    fault: str = ""
    is_unfinished: bool = False
    """The failure is only that the answer broke off."""
    cut_calls: tuple[ToolCall, ...] = ()
    said: tuple[str, ...] = ()
    """The texts that got through."""
    shows_as: frozenset[str] = frozenset()
    """The strings that are on only one of the two wires."""
    has_output: bool = False


class Again(Enum):
    same = "the same request"
    changed = "with another model or other settings, or shortened"


@dataclass(frozen=True)
class Call:
    """A request to the Responses API, with the ids as they were recorded."""

    number: int
    """Of the recorded response that answered it. 0 if none did."""
    settings: Json = field(default_factory=dict)
    history: tuple[Json, ...] = ()
    connection: int = 0
    is_chained: bool = False
    """The server holds the start of the history."""
    warms_up: bool = False
    again: Again | None = None
    """Set if that response had been given before."""
    alteration: Alteration | None = None
    said: tuple[str, ...] = ()
    """The texts of the recorded answer."""
    event_types: frozenset[str] = frozenset()
    deltas: frozenset[str] = frozenset()
    streamed: str = ""
    """All the deltas, joined."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The whole calls that the client was given to run."""
    read_to_end: bool = True
    refusals: tuple[Finding, ...] = ()
    warnings: frozenset[str] = frozenset()
    sent_from: tuple[Frame, ...] = ()
    retried_in: tuple[Frame, ...] = ()
    """After a fault, the deepest of the project's functions that lived on to send this request."""
    built_by_test: bool = False
    """The test put the input together itself, so what is wrong with it is not the client's doing."""


@dataclass(frozen=True)
class Wait:
    """The client did not stop."""

    what: str
    certain: bool = True
    """False if something may have ended the wait later."""
    frames: tuple[Frame, ...] = ()


Path = tuple[str | int, ...]
RAW = "<a raw response>"


@dataclass(frozen=True)
class Observation:
    """All that the test could see of the client, as leaves by their paths.

    A path starts with `returned` and a line, `local` or `global` and a name, `printed`, or `exit`.
    """

    leaves: Mapping[Path, object] = field(default_factory=dict)
    last_line: int = 0
    is_partial: bool = False
    """A value was too large to read whole, or the client ran outside the test's body."""
    reads_traffic: bool = False
    """The test looks at the requests themselves."""


@dataclass(frozen=True)
class Trial:
    case: str = ""
    calls: tuple[Call, ...] = ()
    outcome: Outcome = Outcome()
    tool_runs: tuple[ToolRun, ...] = ()
    wait: Wait | None = None
    unanswered: bool = False
    """The client asked for something that the recording does not have."""
    observation: Observation | None = None

    @property
    def requests(self) -> int:
        """Without warm-ups. A client may send one only when it has the time, and so not in each run."""
        return sum(not call.warms_up for call in self.calls)

    @property
    def clients_calls(self) -> list[Call]:
        return [call for call in self.calls if not call.built_by_test]

    @property
    def altered(self) -> list[Call]:
        return [call for call in self.calls if call.alteration]

    @property
    def quirks(self) -> list[str]:
        """Those that were applied, in order."""
        return [*call.alteration.quirks for call in self.calls if call.alteration]

    @property
    def faulted(self) -> list[Call]:
        return [call for call in self.calls if call.alteration and call.alteration.fault]

    @property
    def unrecovered(self) -> Call | None:
        """The last call with a fault whose response the client did not then get untouched."""
        last_of = {call.number: call for call in self.calls}
        return next((call for call in reversed(self.faulted) if last_of[call.number] is call), None)

    @property
    def passed(self) -> bool:
        return self.outcome.ending is Ending.passed
