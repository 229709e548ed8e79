"""How a session is set up, and how it fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from respkit.checks import REQUEST_RULES, Finding
from respkit.checks.rulebook import Rulebook
from respkit.review.mask import Mask
from respkit.session.budget import Budget

RECORD_MODES = ("none", "once", "all")
DELIVERIES = ("events", "paced", "whole")


class ReplayError(AssertionError):
    """The client sent what it should not have. As an AssertionError, it passes through the SDK's retry loop."""

    finding: Finding | None = None


def _hint(action: str) -> str:
    return "" if action == "approve" else f'pass `record="{action}"`'


@dataclass(frozen=True)
class Settings:
    record: str = "none"
    mask: Mask = field(default_factory=Mask)
    rules: Mapping[str, str] = field(default_factory=dict)
    record_hosts: Sequence[str] = ()
    ignore_hosts: Sequence[str] = ()
    delivery: str = "events"
    live: bool = False
    """Go to the real server, and write nothing."""
    lenient: bool = False
    """Exchanges may repeat, go unplayed or differ from their recording. The rules still apply."""
    update: bool = False
    budget: Budget | None = None
    hint: Callable[[str], str] = _hint
    """How the user does `once`, `all` or `approve` from this front. Empty if it cannot be done."""

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("record", self.record, RECORD_MODES),
            ("delivery", self.delivery, DELIVERIES),
        ):
            if value not in allowed:
                raise ValueError(f"Unknown {name} {value!r}. Use one of: {', '.join(allowed)}.")
        Rulebook(REQUEST_RULES, self.rules)
