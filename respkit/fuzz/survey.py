"""What a test could be tried on, and what trying it there would cover. It is plain data, for any worker to read."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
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
_FOLLOWING = ("content_filter", "summary_parts")
_LEAVES_ITEMS_ALONE = (Stage.ending, Stage.frames, Stage.wire)


class Part(Enum):
    """Of a client. Only some parts can tell a given quirk from the others."""

    callers = "the functions that send the request, and so meet its failure"
    stream_readers = "those that read the events, or the response as a whole"
    item_readers = "those that read its items"
    rest = "all else that is done with the answer"


EVERYTHING = frozenset(Part)


@dataclass(frozen=True)
class Reach:
    """Of one response. Each number stands for a function, a line, a switch or a kind of item."""

    kind: str
    """Two responses stand for each other only if they are of one kind."""
    by_part: dict[Part, frozenset[int]]
    lines: int = 0
    """The same for two that take the same branches."""


@dataclass(frozen=True)
class Candidate:
    number: int
    label: str
    parts: frozenset[Part]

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

    def as_a_whole(self) -> Survey:
        """One that only a test with just the same code can stand for."""
        reaches, wholes = {}, set()
        for number, reach in self.reaches.items():
            wholes.add(whole := hash((self.body, reach.lines, self.reach_of(number, EVERYTHING))))
            reaches[number] = Reach(reach.kind, dict.fromkeys(Part, frozenset({whole})))
        return replace(self, reaches=reaches, for_combining=frozenset(wholes))

    def with_switches(self, names: Container[str]) -> Survey:
        """One in which each quirk is to meet these switches."""
        switches = [name + word for name, word in self.switches if name in names]
        reaches = {}
        for number, reach in self.reaches.items():
            more = _numbered(reach.kind, switches)
            reaches[number] = replace(reach, by_part={part: each | more for part, each in reach.by_part.items()})
        return replace(self, reaches=reaches)

    def reach_of(self, number: int, parts: Iterable[Part]) -> frozenset[int]:
        return frozenset().union(*(self.reaches[number].by_part[part] for part in parts))


def survey_of(course: Course, footprint: Footprint, quirks: Sequence[Quirk]) -> Survey:
    switches, inputs = _sorted_out(footprint, course)
    survey = Survey(switches=switches, size=sum(len(each.exchange.response.body) for each in course.originals.values()))
    passages = {course.numbers[position]: passage for position, passage in footprint.passages.items()}
    for use in course.uses(quirks):
        original, passage = course.originals[use.number], passages[use.number]
        survey.candidates.append(Candidate(use.number, use.label, _parts_that_tell(use, original, passage)))
    for number in {each.number for each in survey.candidates}:
        original, passage = course.originals[number], passages[number]
        # After the first turn there is something to lose, or to do twice. Before the last, something to send back.
        first, last = f" first {number == min(course.originals)}", f" last {number == max(course.originals)}"
        sender = " ".join([passage.callers, *sorted(footprint.waits_by)])
        lines = {f"{name_of(code)} {line}": code for code, line in passage.lines}
        branching = passage.readers | footprint.entries
        names = {
            Part.callers: [sender + first],
            Part.stream_readers: [last, *map(name_of, passage.readers_of_whole)],
            Part.item_readers: [*map(name_of, passage.readers)],
            Part.rest: [
                *map(name_of, passage.afterwards),
                *(line for line, code in lines.items() if code in branching),
                *(name + word + first for name, word in switches),
                *inputs,
                *(each + last for each in _contents(original)),
            ],
        }
        kind = f"{original.stream} {original.exchange.request.on_socket} "
        by_part = {part: _numbered(kind, each) for part, each in names.items()}
        survey.reaches[number] = Reach(kind, by_part, hash(_numbered(kind, lines)))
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


def _parts_that_tell(use: Use, original: Original, passage: Passage) -> frozenset[Part]:
    quirk = use.quirk
    if not passage.is_read_by_sdk or _leads(use):
        return EVERYTHING
    is_failure = quirk.effect is Effect.failure
    # The SDK reads the status, and a body that is not streamed, before it returns.
    if is_failure and quirk.stage is Stage.wire and not (original.stream and original.alter([use]).response.ok):
        return frozenset({Part.callers})
    if not passage.shows_its_readers and (original.stream or quirk.stage is not Stage.wire):
        return EVERYTHING
    parts = {Part.stream_readers}
    if is_failure or quirk.stalls:
        parts.add(Part.callers)
    if quirk.stage not in _LEAVES_ITEMS_ALONE:
        parts.add(Part.item_readers)
    return frozenset(parts)


def _leads(use: Use) -> bool:
    quirk = use.quirk
    if quirk not in QUIRKS:
        return True
    changes_answer = quirk.effect in (Effect.answer, Effect.cut) and quirk.name not in _FOLLOWING
    return use.form == quirk.forms[0] and (changes_answer or quirk.name in _LEADING)
