"""What a verdict is given, and what it can say."""

from dataclasses import dataclass

from respkit.fuzz.trial import Call, Frame, Trial


@dataclass(frozen=True)
class Policy:
    """What a test says about its app."""

    returns_errors: bool = False
    must_pass: frozenset[str] = frozenset()
    has_assertions: bool = True
    """A program has none, so what it prints is judged."""


@dataclass(frozen=True)
class Evidence:
    trial: Trial
    baseline: Trial
    repeat: Trial
    """A second untouched run. What differs between the two, such as a clock, is no quirk's doing."""
    policy: Policy = Policy()
    partial_twin: Trial | None = None
    """The same content as the failed answer's, but it ends well."""
    empty_twin: Trial | None = None

    def untouched(self, call: Call) -> Call | None:
        return next((each for each in self.baseline.calls if each.number == call.number), None)

    def stops_early(self, call: Call) -> bool:
        """A test that stops reading early cannot know how the answer ends, nor count on where it stopped."""
        untouched = self.untouched(call)
        return untouched is not None and not untouched.read_to_end


@dataclass(frozen=True)
class Wrong:
    title: str
    did: str
    frames: tuple[Frame, ...] = ()
    """The line that is at fault, if one is."""
    cause: str = ""
    """With the title, it tells one bug from another."""
    should: str = ""
    """Where the quirk's own advice is not to the point."""


@dataclass(frozen=True)
class Undecided:
    reason: str
    remedy: str
    depends_on_test: bool = False
    """Another test of the same code, which expects another answer, may decide it."""


@dataclass(frozen=True)
class Observe:
    """Run it again, and note what the test observes. That is slow, so it is done only when it matters."""


Verdict = Wrong | Undecided | Observe


def cause_at(frames: tuple[Frame, ...]) -> str:
    return f"{frames[-1].file}:{frames[-1].line}" if frames else ""


def client_of(call: Call) -> str:
    """For a bug that no one line is to blame for."""
    return " ".join(f"{frame.file}:{frame.function}" for frame in call.sent_from)
