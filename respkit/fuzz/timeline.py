"""The answers of a finding's run as a list of steps, with what the quirks changed marked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from respkit.fuzz.course import Course
from respkit.fuzz.fresh_ids import as_recorded
from respkit.protocol import sse
from respkit.protocol.values import Json, as_dict, as_str, brief, try_loads
from respkit.quirks.altering import Original
from respkit.scrubbing import Scrubber
from respkit.session import Step
from respkit.traffic import Exchange, Response

_MOST_STEPS = 60


@dataclass(frozen=True)
class Beat:
    """An event, a run of deltas, or how the connection ended."""

    name: str
    detail: str = ""
    mark: str = ""
    """`changed`, `missing` or nothing."""


@dataclass(frozen=True)
class Stream:
    number: int
    quirks: tuple[str, ...]
    beats: list[Beat]


def streams_of(trace: Sequence[Step], course: Course, scrubber: Scrubber) -> list[Stream]:
    """Only the altered answers, each once."""
    streams: dict[int, Stream] = {}
    for step in trace:
        if step.answer and step.answer.quirks:
            number = course.numbers.get(step.answer.position, 0)
            original = course.originals.get(number)
            untouched = [Exchange(step.exchange.request, each) for each in _untouched(original)]
            after, *befores = (_beats(each.response) for each in scrubber.exchanges([step.exchange, *untouched]))
            marked = min((list(_marked(before, after)) for before in befores), key=_marks_in)
            streams.setdefault(number, Stream(number, step.answer.quirks, _shortened(marked)))
    return list(streams.values())


def _untouched(original: Original | None) -> list[Response]:
    """An irregular stream is emitted afresh for some quirks. What that changes is not the fault."""
    if original is None:
        return [Response(101)]
    return [original.exchange.response, original.afresh()] if original.stream else [original.exchange.response]


def _marks_in(beats: list[Beat]) -> int:
    return sum(bool(beat.mark) for beat in beats)


def _marked(before: list[Beat], after: list[Beat]) -> Iterator[Beat]:
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        new = after[new_from:new_to]
        if tag == "equal":
            yield from new
            continue
        yield from (Beat(each.name, each.detail, "changed") for each in new)
        replaced = Counter(each.name for each in new)
        for each in before[old_from:old_to]:
            replaced[each.name] -= 1
            if replaced[each.name] < 0:
                yield Beat(each.name, each.detail, "missing")


def _shortened(beats: list[Beat]) -> list[Beat]:
    first = next((at for at, beat in enumerate(beats) if beat.mark), 0)
    start = max(min(first - 10, len(beats) - _MOST_STEPS), 0)
    shown, after = beats[start : start + _MOST_STEPS], len(beats) - start - _MOST_STEPS
    return [*([Beat(f"{start} more")] if start else []), *shown, *([Beat(f"{after} more")] if after > 0 else [])]


def _beats(response: Response) -> list[Beat]:
    beats = [Beat(f"HTTP {response.status}" if response.status else "no answer")]
    if response.streamed:
        beats += _of_events(sse.events(response.body))
    elif body := as_dict(try_loads(response.body)):
        beats += [Beat("item", _about_item(as_dict(item))) for item in body.get("output") or ()]
        beats.append(Beat("body", _about_response(body)))
    elif response.frames:
        beats.append(Beat("body", brief(response.body[:200].decode(errors="replace"))))
    if response.close:
        beats.append(Beat("the WebSocket closes", f"code {response.close.code}"))
    if response.ending != "closed":
        beats.append(Beat(f"the connection is {response.ending}"))
    return [Beat(beat.name, as_recorded(beat.detail)) for beat in beats]


def _of_events(events: list[Json]) -> Iterator[Beat]:
    for kind, run in groupby(events, lambda event: event["type"]):
        same = list(run)
        if kind.endswith(".delta"):
            yield Beat(kind, f"{len(same)} x, {brief(''.join(as_str(each.get('delta')) for each in same))}")
        else:
            yield from (Beat(kind, _about(event)) for event in same)


def _about(event: Json) -> str:
    if "item" in event:
        return _about_item(as_dict(event["item"]))
    if "response" in event:
        return _about_response(as_dict(event["response"]))
    return _about_response(event) if event["type"] == "error" else ""


def _about_item(item: Json) -> str:
    return " ".join(str(item[key])[:80] for key in ("type", "name", "arguments", "status") if item.get(key))


def _about_response(response: Json) -> str:
    error = as_dict(response.get("error")).get("message") or response.get("message")
    reason = as_dict(response.get("incomplete_details")).get("reason")
    return ", ".join(brief(each).strip('"') for each in (response.get("status"), reason, error) if each)
