"""How a session fails, and how it words a miss."""

from collections.abc import Callable, Iterable, Sequence

from respkit.checks import Finding
from respkit.review.diff import Hunk, hunks, lines_of, shorten
from respkit.review.mask import Mask
from respkit.review.transcript import transcript
from respkit.review.volatile import setting_for
from respkit.scrubbing import Scrubber
from respkit.scrubbing.redactions import redact_request_like
from respkit.sources import Miss, Remedy
from respkit.traffic import Exchange, Request

Hints = Callable[[Remedy], str]
"""How the user does a thing from one front, such as the command to run. Empty if it cannot be done."""

OUR_FAULT = "This is a fault in respkit, or in a quirk or rule that the project added, and not in your client."
_ACTIONS = {
    Remedy.record: "record it",
    Remedy.record_again: "record it again",
    Remedy.record_new: "record what has changed",
    Remedy.approve: "approve the change",
}


class ReplayError(AssertionError):
    """The client sent what it should not have. As an AssertionError, it passes through the SDK's retry loop."""

    finding: Finding | None = None
    hunks: Sequence[Hunk] = ()
    """Where all that is wrong is that the requests have changed."""
    volatile = ""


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


def volatile_advice(pairs: Iterable[tuple[Request, Request]], mask: Mask, found: Iterable[Hunk] = ()) -> str:
    """Each pair is a recorded request and the one that was sent for it. `found` are the changes to report."""
    setting = setting_for((mask.apply(recorded.payload), mask.apply(sent.payload)) for recorded, sent in pairs)
    # The value may have come in with an edit that was approved since the recording.
    setting = setting or setting_for(lines for hunk in found for lines in zip(hunk.removed, hunk.added, strict=False))
    return f"That looks like a clock or a random id. To let it differ, pass `{setting}`." if setting else ""


def difference(recorded: Exchange, request: Request, mask: Mask, scrubber: Scrubber, approved: str = "") -> str:
    """Without what the snapshot `approved` shows to have been approved."""
    (old,) = scrubber.exchanges([recorded])
    new = redact_request_like(scrubber.request(request), old.request, scrubber.learn_value)
    found = hunks(transcript([old], mask), transcript([old.answering(new)], mask))
    if approved:
        lines = set(map(_bare, mask.without_days(approved).splitlines()))
        found = [hunk for hunk in found if not _is_approved(hunk, lines)]
    return "\n".join(shorten(lines_of(found)))


def _bare(line: str) -> str:
    return line.lstrip(" 0123456789")


def _is_approved(hunk: Hunk, approved: set[str]) -> bool:
    has_the_old = bool(hunk.removed) and approved.issuperset(map(_bare, hunk.removed))
    return approved.issuperset(map(_bare, hunk.added)) and not has_the_old


def describe_miss(miss: Miss, request: Request, mask: Mask, hints: Hints, scrubber: Scrubber, approved: str) -> str:
    if miss.nearest and (change := difference(miss.nearest, request, mask, scrubber, approved)):
        volatile = volatile_advice([(miss.nearest.request, request)], mask)
        return "\n".join(filter(None, [f"{miss.reason} It differs in:", change, advice(miss.remedy, hints), volatile]))
    lines = [f"{miss.reason} {advice(miss.remedy, hints)}".rstrip()]
    if miss.remedy in (Remedy.record_again, Remedy.record_new) and not request.route:
        lines.append(per_process_advice(request))
    return "\n".join(lines)
