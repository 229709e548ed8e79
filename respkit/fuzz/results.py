"""What fuzzing one test came to."""

import linecache
import os
from dataclasses import dataclass, field

from respkit.fuzz.timeline import Stream
from respkit.fuzz.trial import Frame
from respkit.fuzz.verdicts import Undecided, Wrong
from respkit.fuzz.watching.codebase import install_folders
from respkit.quirks.plan import Plan, write_plan

_LEFT_STATE = Undecided(
    "an example left state behind, so that the test no longer passes untouched, and fuzzing it stopped",
    "Reset that state, such as a cache or a circuit breaker, in a fixture.",
)


@dataclass(frozen=True)
class Sighting:
    case: str
    did: str


@dataclass
class Bug:
    title: str
    cause: str
    """With the title, it tells one bug from another, also across tests."""
    case: str
    quirks: dict[str, Sighting]
    """Each quirk that shows it."""
    server: list[str]
    sent_by: str
    client: str
    frames: list[str]
    should: str
    command: str
    known: bool
    saved: str = ""
    streams: list[Stream] = field(default_factory=list)
    """Only for a report."""
    file: str = ""
    line: int = 0

    @classmethod
    def of(cls, plan: Plan, wrong: Wrong, command: str, known: bool) -> Bug:
        faults_first = sorted(plan, key=lambda use: not use.is_fault)
        return cls(
            wrong.title,
            wrong.cause,
            write_plan(plan),
            {use.quirk.name: Sighting(write_plan(plan), wrong.did) for use in faults_first},
            [f"In response {use.number}: {use.quirk.about}" for use in plan],
            "; ".join(dict.fromkeys(f"{use.quirk.senders} ({use.quirk.grade})" for use in plan)),
            wrong.did,
            [_where(frame) for frame in wrong.frames],
            wrong.should or faults_first[0].quirk.should,
            command,
            known,
            file=wrong.frames[0].file if wrong.frames else "",
            line=wrong.frames[0].line if wrong.frames else 0,
        )

    @property
    def key(self) -> tuple[str, str, bool]:
        # A known quirk must not hide another that trips over the same line.
        return self.title, self.cause, self.known


@dataclass
class OpenQuestion:
    reason: str
    remedy: str
    cases: list[str]


@dataclass
class FuzzResult:
    examples: int = 0
    runs: int = 0
    """With those that find the test's course and confirm a finding."""
    bugs: list[Bug] = field(default_factory=list)
    undecided: list[OpenQuestion] = field(default_factory=list)
    tried: list[str] = field(default_factory=list)
    not_played: list[str] = field(default_factory=list)
    """The quirks that the client's HTTP library cannot be given."""
    left_out: list[str] = field(default_factory=list)
    """The cases that were tried in another test, on the same code."""
    skipped: str = ""
    """Why nothing was fuzzed."""
    last_case: str = ""
    left_state: bool = False
    """An untouched run no longer passes."""
    out_of_time: bool = False

    def add(self, other: FuzzResult) -> None:
        """What another process, or a later visit, has found in the same test."""
        self.examples += other.examples
        self.runs += other.runs
        self.tried = sorted({*self.tried, *other.tried})
        self.not_played = sorted({*self.not_played, *other.not_played})
        self.last_case = other.last_case or self.last_case
        self.left_state |= other.left_state
        self.out_of_time |= other.out_of_time
        self.bugs += other.bugs
        for question in other.undecided:
            self.leave_open(Undecided(question.reason, question.remedy), question.cases)

    def leave_open(self, undecided: Undecided, cases: list[str]) -> None:
        asked = next((each for each in self.undecided if each.reason == undecided.reason), None)
        if asked is None:
            self.undecided.append(asked := OpenQuestion(undecided.reason, undecided.remedy, []))
        asked.cases += cases

    def note_left_state(self, case: str) -> None:
        if not self.left_state:
            self.left_state = True
            self.leave_open(_LEFT_STATE, [case])

    def put_in_order(self, cases: list[str]) -> None:
        """Each bug once, under the first of these cases that shows it, whichever process came to it first."""
        ranks = {case: rank for rank, case in enumerate(cases)}

        def rank_of(case: str) -> tuple[int, str]:
            return ranks.get(case, len(ranks)), case

        merged: dict[object, Bug] = {}
        for bug in sorted(self.bugs, key=lambda each: rank_of(each.case)):
            first = merged.setdefault(bug.key, bug)
            sightings = sorted([*first.quirks.items(), *bug.quirks.items()], key=lambda each: rank_of(each[1].case))
            first.quirks = {name: next(seen for each, seen in sightings if each == name) for name, _ in sightings}
        self.bugs = list(merged.values())

    @property
    def new_bugs(self) -> list[Bug]:
        return [bug for bug in self.bugs if not bug.known]


def _where(frame: Frame) -> str:
    file = frame.file
    for folder in (*install_folders(), os.getcwd() + os.sep):
        file = file.removeprefix(folder)
    function = f" in {frame.function}" if frame.function else ""
    return f"{file}:{frame.line}{function}: {linecache.getline(frame.file, frame.line).strip()[:100]}"
