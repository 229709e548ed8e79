"""The real server."""

from dataclasses import dataclass

from respkit.protocol.models import is_loopback
from respkit.sources.budget import Budget
from respkit.sources.source import Forward, Miss, Reply
from respkit.traffic import Exchange, Request

DUMMY_KEY = "respkit-dummy-key-not-a-secret"


@dataclass(frozen=True)
class Upstream:
    budget: Budget | None = None

    def answer(self, request: Request) -> Reply:
        if not is_loopback(request.host) and any(DUMMY_KEY in value for value in request.headers.values()):
            return Miss(f"There is no key for {request.host}. Set OPENAI_API_KEY, or AZURE_OPENAI_API_KEY for Azure.")
        if self.budget and self.budget.limit and request.method == "POST":
            spent, limit = self.budget.spent(), self.budget.limit
            if spent >= limit:
                return Miss(f"This run has used {spent:,} tokens of its budget of {limit:,}. Raise --respkit-budget.")
        return Forward(self._charge)

    def _charge(self, exchange: Exchange) -> None:
        if self.budget and not exchange.request.opens_socket:
            self.budget.charge(exchange)
