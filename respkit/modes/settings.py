"""What the user has asked for, and where a test's files are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from msgspec import Struct, field

from respkit.cassette import Cassette, CassetteError, files
from respkit.checks.rulebook import Rulebook
from respkit.review.mask import Mask
from respkit.session import Hints, Stalls, code_hints
from respkit.sources import Source
from respkit.sources.budget import Budget
from respkit.traffic import Request
from respkit.wire import DELIVERIES

RECORD_MODES = ("none", "once", "new", "all")


class Settings(Struct, frozen=True):
    rulebook: Rulebook
    mask: Mask = field(default_factory=Mask)
    record: str = "none"
    record_hosts: Sequence[str] = ()
    ignore_hosts: Sequence[str] = ()
    per_process: Sequence[str] = ()
    delivery: str = "events"
    update: bool = False
    """Approve what is sent."""
    budget: Budget | None = None
    hints: Hints = code_hints
    wrap_source: Callable[[Source], Source] = lambda source: source
    """The fuzzer puts its quirks between the session and the source."""
    stalls: Stalls = Stalls()

    def __post_init__(self) -> None:
        for name, value, allowed in (("record", self.record, RECORD_MODES), ("delivery", self.delivery, DELIVERIES)):
            if value not in allowed:
                raise ValueError(f"Unknown {name} {value!r}. Use one of: {', '.join(allowed)}.")

    def is_per_process(self, request: Request) -> bool:
        """Whichever test runs first makes such a call, so it is in no snapshot, and any cassette may answer it."""
        for pattern in self.per_process:
            if fnmatch(request.parts.path, pattern) or fnmatch(request.host + request.parts.path, pattern):
                return True
        return False


class Files(Struct, frozen=True):
    cassette: Path
    own_snapshot: Path | None = None
    """The one that is written with a recording. Without it, one that lies beside the cassette is used."""
    root: Path | None = None
    """The folder that holds the other tests' cassettes."""

    @property
    def snapshot(self) -> Path:
        return self.own_snapshot or files.snapshot_path(self.cassette)

    def neighbours(self) -> Iterator[Cassette]:
        paths: Iterable[Path] = self.root.rglob("*.json") if self.root else self.cassette.parent.glob("*.json")
        for path in sorted(paths):
            if not files.is_set_aside(path):
                # Its own test says what is wrong with it.
                with suppress(CassetteError):
                    yield Cassette.load(path)
