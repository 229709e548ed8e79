"""Results. They cross from an xdist worker as JSON."""

from dataclasses import dataclass, field
from typing import ClassVar

from msgspec import Struct

from respkit.checks import Finding
from respkit.fuzz.results import Bug, FuzzResult
from respkit.report.conversations import TurnView
from respkit.review.diff import Change, Hunk, grouped


@dataclass(frozen=True)
class Edit:
    what: str
    where: str


@dataclass
class Adoption:
    """Of a test that has a cassette of vcrpy's or cassetter's."""

    not_adopted: str = ""
    """The reason."""
    not_migrated: str = ""
    is_migrated: bool = False
    edits: list[Edit] = field(default_factory=list)


class TestResult(Struct, omit_defaults=True):
    __test__: ClassVar[bool] = False

    test: str
    is_test: bool = True
    """False for a fixture of wider scope, or a late thread."""
    file: str = ""
    line: int = 0
    failure: str = ""
    requests: int = 0
    hunks: list[Hunk] = []
    """Set if it fails only because its requests have changed."""
    volatile: str = ""
    is_stale: bool = False
    was_moved: bool = False
    conversation: list[TurnView] = []
    """Only for a report."""
    cassettes_written: int = 0
    snapshots_written: int = 0
    notes: list[str] = []
    warnings: list[Finding] = []
    drift: list[str] | None = None
    fuzz: FuzzResult | None = None
    adoption: Adoption | None = None


@dataclass(frozen=True)
class Unused:
    gone: frozenset[str] = frozenset()
    """The files of tests that are gone from the source."""
    suspects: frozenset[str] = frozenset()
    """No test used them in this run, but one may elsewhere."""

    def __and__(self, other: Unused) -> Unused:
        return Unused(self.gone & other.gone, self.suspects & other.suspects)


@dataclass(frozen=True)
class Spending:
    calls: int
    tokens: int
    limit: int
    cost: str


@dataclass
class RunResult:
    tests: list[TestResult] = field(default_factory=list)
    fuzzing: bool = False
    pruning: bool = False
    adopting: bool = False
    migrating: bool = False
    unused: Unused | None = None
    """None unless this was a full run that passed."""
    spending: Spending | None = None
    approve_command: str = ""
    reports: list[str] = field(default_factory=list)

    @property
    def changed(self) -> list[TestResult]:
        return [each for each in self.tests if each.hunks]

    def changes(self) -> list[Change]:
        return grouped({each.test: each.hunks for each in sorted(self.changed, key=lambda each: each.test)})

    def fuzz_results(self) -> dict[str, FuzzResult]:
        in_order = sorted(self.tests, key=lambda each: each.test)
        return {each.test: each.fuzz for each in in_order if each.fuzz and not each.fuzz.skipped}

    def distinct_bugs(self) -> list[dict[str, Bug]]:
        """For each, how it shows in each test that it hits."""
        hits: dict[object, dict[str, Bug]] = {}
        for test, result in self.fuzz_results().items():
            for bug in result.bugs:
                hits.setdefault(bug.key, {})[test] = bug
        return list(hits.values())
