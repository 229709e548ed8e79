"""What a test could be tried on, and what trying it there would cover. It is plain data, for any worker to read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

from respkit.fuzz.course import Course
from respkit.fuzz.watching.footprint import DATA, NOTHING, Footprint, Passage
from respkit.protocol.grammar import kind_of
from respkit.protocol.values import as_dict, canonical
from respkit.quirks import Effect, Quirk, Stage
from respkit.quirks.altering import Original
from respkit.quirks.plan import Use


@dataclass(frozen=True)
class Reach:
    """Of one response. Each number stands for a function, a call, a switch or a kind of item."""

    near: frozenset[int]
    """What sends the request, and so meets any failure to get an answer."""
    far: frozenset[int]
    """That, and what is in the answer and what is done with it."""


@dataclass(frozen=True)
class Candidate:
    number: int
    label: str
    goes_far: bool

    @property
    def case(self) -> str:
        return f"{self.number}:{self.label}"


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    reaches: dict[int, Reach] = field(default_factory=dict)
    for_combining: frozenset[int] = frozenset()
    body: int = 0
    """The same for two tests that differ only in their constants."""
    policy: str = ""
    """Tests whose markers differ in how they are judged do not stand for each other."""
    known: frozenset[str] = frozenset()
    always: frozenset[str] = frozenset()
    """The quirks under which its own assertions are what is tested."""

    def as_a_whole(self) -> "Survey":
        """One that only a test with just the same code can stand for."""
        reaches = {}
        for number, reach in self.reaches.items():
            whole = frozenset({hash((self.body, *sorted(reach.far)))})
            reaches[number] = Reach(whole, whole)
        return replace(self, reaches=reaches, for_combining=frozenset().union(*(each.far for each in reaches.values())))

    def reach_of(self, candidate: Candidate) -> frozenset[int]:
        reach = self.reaches[candidate.number]
        return reach.far if candidate.goes_far else reach.near


def survey_of(course: Course, footprint: Footprint, quirks: Sequence[Quirk]) -> Survey:
    survey = Survey()
    switches, inputs = _sorted_out(footprint, course)
    passages = {course.numbers[position]: passage for position, passage in footprint.passages.items()}
    for use in course.uses(quirks):
        original, passage = course.originals[use.number], passages[use.number]
        if use.number not in survey.reaches:
            sender = " ".join([passage.callers, *sorted(footprint.waits_by)])
            # After the first turn there is something to lose, or to do twice.
            is_first = use.number == min(course.originals)
            near = _numbered(original, [sender, *(f"{switch} {is_first}" for switch in switches)])
            contents = _contents(original, is_last=use.number == max(course.originals))
            far = near | _numbered(original, [*passage.afterwards, *contents, *inputs])
            survey.reaches[use.number] = Reach(near, far)
            survey.for_combining |= _numbered(original, [sender])
        survey.candidates.append(Candidate(use.number, use.label, _goes_far(use, original, passage)))
    return survey


def _sorted_out(footprint: Footprint, course: Course) -> tuple[list[str], list[str]]:
    """What the test passes that names a branch, and what is only there or not."""
    exchanges = (original.exchange for original in course.originals.values())
    traffic = b"".join(canonical(each.request.json) + each.turn.id.encode() for each in exchanges)
    switches, inputs = [], []
    for name, word in footprint.switches:
        # A word that is in the traffic is only passed on.
        if word in (DATA, NOTHING) or word.encode(errors="replace") in traffic:
            inputs.append(name + (NOTHING if word == NOTHING else DATA))
        else:
            switches.append(name + word)
    return switches, inputs


def _numbered(original: Original, names: Iterable[str]) -> frozenset[int]:
    kind = f"{original.stream} {original.exchange.request.on_socket} "
    return frozenset(crc32((kind + name).encode(errors="replace")) for name in names)


def _contents(original: Original, *, is_last: bool) -> list[str]:
    exchange = original.exchange
    text_format = as_dict(as_dict(exchange.request.fields.get("text")).get("format")).get("type")
    return [f"format {text_format}", *(f"{kind_of(item)} {is_last}" for item in exchange.turn.items)]


def _goes_far(use: Use, original: Original, passage: Passage) -> bool:
    """The SDK reads the status, and a body that is not streamed, before it returns.

    One outage still goes far, since the code after it may mishandle what its caller makes of that.
    """
    if use.quirk.stage is not Stage.wire or not passage.is_read_by_sdk or use.quirk.name == "lasting_outage":
        return True
    if not original.stream:
        return False
    return use.quirk.effect is not Effect.failure or original.alter([use]).response.ok
