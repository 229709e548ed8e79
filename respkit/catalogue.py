from collections.abc import Iterable

from respkit.checks import REQUEST_RULES, Finding
from respkit.checks.rulebook import Rulebook
from respkit.protocol import Turn
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import Json, as_dict
from respkit.traffic.ledger import Ledger

__all__ = ["check_request"]


def check_request(
    body: Json, *, url: str = f"{OPENAI_URL}/responses", history: Iterable[tuple[Json, Turn]] = ()
) -> list[Finding]:
    """Judge a request to create a response. `history` is the earlier (body, turn) pairs."""
    if not isinstance(body, dict):
        raise TypeError(f"check_request takes the body as a dict, not as {type(body).__name__}.")
    ledger = Ledger()
    for earlier, turn in history:
        ledger.add(as_dict(earlier), turn)
    return list(Rulebook(REQUEST_RULES).check(body, url, ledger).findings)
