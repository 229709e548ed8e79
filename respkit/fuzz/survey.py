"""What a test could be tried on, and what trying it there would cover. It is plain data, for any worker to read."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from zlib import crc32

from respkit.fuzz.course import Course
from respkit.fuzz.watching.footprint import DATA, NOTHING, Footprint, Passage, name_of
from respkit.protocol.grammar import kind_of
from respkit.protocol.values import as_dict, canonical
from respkit.quirks import QUIRKS, Effect, Quirk, Stage
from respkit.quirks.altering import Original
from respkit.quirks.plan import Use

# Of the quirks that look alike once an answer has been read, these stand for the others.
LEADING_FAILURES = ("response_failed", "ends_early", "lasting_outage")
_LEADING = (*LEADING_FAILURES, "null_usage", "unknown_item", "tiny_deltas")
_LEAVES_ITEMS_ALONE = (Stage.ending, Stage.frames, Stage.wire)
_FOLLOWING = ("content_filter", "summary_parts")


class Extent(IntEnum):
    """How much of a client can tell a quirk from the others. Each holds the one before."""

    sending = 0
    streaming = 1
    """With what reads the events, or the response as a whole."""
    reading = 2
    """With what reads its items."""
    all = 3


@dataclass(frozen=True)
class Reach:
    """Of one response. Each number stands for a function, a call, a switch or a kind of item."""

    kind: str
    """Two responses stand for each other only if they are of one kind."""
    by_extent: tuple[frozenset[int], ...]
    lines: int = 0
    """The same for two that take the same branches."""


@dataclass(frozen=True)
class Candidate:
    number: int
    label: str
    extent: Extent

    @property
    def case(self) -> str:
        return f"{self.number}:{self.label}"


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    reaches: dict[int, Reach] = field(default_factory=dict)
    switches: list[tuple[str, str]] = field(default_factory=list)
    for_combining: frozenset[int] = frozenset()
    size: int = 0
    """Of its answers. A run's time would do better, but differs from one process to the next."""
    body: int = 0
    """The same for two tests that differ only in their constants."""
    policy: str = ""
    """Tests whose markers differ in how they are judged do not stand for each other."""
    known: frozenset[str] = frozenset()
    always: frozenset[str] = frozenset()
    """The quirks under which its own assertions are what is tested."""

    def as_a_whole(self) -> "Survey":
        """One that only a test with just the same code can stand for."""
        reaches, wholes = {}, set()
        for number, reach in self.reaches.items():
            wholes.add(whole := hash((self.body, reach.lines, *sorted(reach.by_extent[Extent.all]))))
            reaches[number] = Reach(reach.kind, (frozenset({whole}),) * len(Extent))
        return replace(self, reaches=reaches, for_combining=frozenset(wholes))

    def with_switches(self, names: Container[str]) -> "Survey":
        """One in which each quirk is to meet these switches."""
        switches = [name + word for name, word in self.switches if name in names]
        reaches = {}
        for number, reach in self.reaches.items():
            more = _numbered(reach.kind, switches)
            reaches[number] = replace(reach, by_extent=tuple(each | more for each in reach.by_extent))
        return replace(self, reaches=reaches)

    def reach_of(self, number: int, extent: Extent) -> frozenset[int]:
        return self.reaches[number].by_extent[extent]


def survey_of(course: Course, footprint: Footprint, quirks: Sequence[Quirk]) -> Survey:
    switches, inputs = _sorted_out(footprint, course)
    survey = Survey(switches=switches, size=sum(len(each.exchange.response.body) for each in course.originals.values()))
    passages = {course.numbers[position]: passage for position, passage in footprint.passages.items()}
    for use in course.uses(quirks):
        original, passage = course.originals[use.number], passages[use.number]
        survey.candidates.append(Candidate(use.number, use.label, _extent(use, original, passage)))
    for number in {each.number for each in survey.candidates}:
        original, passage = course.originals[number], passages[number]
        # After the first turn there is something to lose, or to do twice. Before the last, something to send back.
        turn = f"first {number == min(course.originals)}", f"last {number == max(course.originals)}"
        sender = " ".join([passage.callers, *sorted(footprint.waits_by)])
        sending = [sender + turn[0]]
        streaming = [*sending, turn[1], *map(name_of, passage.readers_of_whole)]
        reading = [*streaming, *map(name_of, passage.readers)]
        branching = passage.readers | footprint.entries
        everything = [*reading, *map(name_of, passage.afterwards), *inputs]
        everything += [name + word + turn[0] for name, word in switches]
        everything += [f"{name_of(code)} {line}" for code, line in passage.lines if code in branching]
        everything += [each + turn[1] for each in _contents(original)]
        kind = f"{original.stream} {original.exchange.request.on_socket} "
        by_extent = (_numbered(kind, names) for names in (sending, streaming, reading, everything))
        lines = _numbered(kind, (f"{name_of(code)} {line}" for code, line in passage.lines))
        survey.reaches[number] = Reach(kind, tuple(by_extent), hash(lines))
        meeting = map(name_of, passage.readers_of_whole) if passage.shows_its_readers else [sender]
        survey.for_combining |= _numbered(kind, meeting)
    return survey


def _sorted_out(footprint: Footprint, course: Course) -> tuple[list[tuple[str, str]], list[str]]:
    """What the test passes that names a branch, and what is more likely data."""
    exchanges = [original.exchange for original in course.originals.values()]
    traffic = b"".join(canonical([each.request.json, each.turn.text]) for each in exchanges)
    ids = {each.turn.id for each in exchanges}
    switches, inputs = [], []
    for name, word in sorted(footprint.switches):
        if word in ids:
            inputs.append(name + DATA)
        elif word in (DATA, NOTHING) or word.encode(errors="replace") in traffic:
            inputs.append(name + word)
        else:
            switches.append((name, word))
    return switches, inputs


def _numbered(kind: str, names: Iterable[str]) -> frozenset[int]:
    return frozenset(crc32((kind + name).encode(errors="replace")) for name in names)


def _contents(original: Original) -> list[str]:
    exchange = original.exchange
    text_format = as_dict(as_dict(exchange.request.fields.get("text")).get("format")).get("type")
    return [f"format {text_format}", *map(kind_of, exchange.turn.items)]


def _extent(use: Use, original: Original, passage: Passage) -> Extent:
    if not passage.is_read_by_sdk or _leads(use):
        return Extent.all
    if use.quirk.stage is Stage.wire:
        # The SDK reads the status, and a body that is not streamed, before it returns.
        if not original.stream or (use.quirk.effect is Effect.failure and not original.alter([use]).response.ok):
            return Extent.sending
    if not passage.shows_its_readers:
        return Extent.all
    return Extent.streaming if use.quirk.stage in _LEAVES_ITEMS_ALONE else Extent.reading


def _leads(use: Use) -> bool:
    quirk = use.quirk
    if quirk not in QUIRKS:
        return True
    changes_answer = quirk.effect in (Effect.answer, Effect.cut) and quirk.name not in _FOLLOWING
    return use.form == quirk.forms[0] and (changes_answer or quirk.name in _LEADING)
