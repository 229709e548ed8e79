"""How a session fails, and how it words a miss."""

from collections.abc import Callable

from respkit.checks import Finding
from respkit.review.diff import diff, shorten
from respkit.review.mask import Mask
from respkit.review.transcript import transcript
from respkit.scrubbing import Scrubber
from respkit.scrubbing.redactions import redact_request_like
from respkit.sources import Miss, Remedy
from respkit.traffic import Exchange, Request

Hints = Callable[[Remedy], str]
"""How the user does a thing from one front, such as the command to run. Empty if it cannot be done."""

OUR_FAULT = "This is a fault in respkit, or in a quirk or rule that the project added, and not in your client."
VOLATILE = 'If a value differs in each run, pass `ignore=["its.path"]` or `hide=["a regex"]`.'
_ACTIONS = {Remedy.record: "record it", Remedy.record_again: "record it again", Remedy.approve: "approve the change"}


class ReplayError(AssertionError):
    """The client sent what it should not have. As an AssertionError, it passes through the SDK's retry loop."""

    finding: Finding | None = None


class OurFault(ReplayError):
    """respkit itself failed. The app must not be able to swallow that."""


def code_hints(remedy: Remedy) -> str:
    return "" if remedy is Remedy.approve else f'pass `record="{remedy.value}"`'


def advice(remedy: Remedy | None, hints: Hints) -> str:
    how = hints(remedy) if remedy else ""
    return f"To {_ACTIONS[remedy]}, {how}." if remedy and how else ""


def per_process_advice(request: Request) -> str:
    return (
        "If your app makes this call once in a process, such as for a token, "
        f'pass `per_process=["{request.parts.path}"]`, or put that path in `respkit_per_process`.'
    )


def difference(recorded: Exchange, request: Request, mask: Mask, scrubber: Scrubber) -> str:
    (old,) = scrubber.exchanges([recorded])
    new = redact_request_like(scrubber.request(request), old.request, scrubber.learn_value)
    return "\n".join(shorten(diff(transcript([old], mask), transcript([old.answering(new)], mask))))


def describe_miss(miss: Miss, request: Request, mask: Mask, hints: Hints, scrubber: Scrubber) -> str:
    change = difference(miss.nearest, request, mask, scrubber) if miss.nearest else ""
    if change:
        return "\n".join([f"{miss.reason} It differs in:", change, advice(miss.remedy, hints), VOLATILE])
    lines = [f"{miss.reason} {advice(miss.remedy, hints)}".rstrip()]
    if miss.remedy is Remedy.record_again and not request.route:
        lines.append(per_process_advice(request))
    return "\n".join(lines)
