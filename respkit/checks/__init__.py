"""Rules for requests and for streams."""

from respkit.checks import costs, items, reasoning, settings, tools
from respkit.checks.context import Context
from respkit.checks.rules import Finding, Hit, Hits, rules_in
from respkit.checks.streams import STREAM_RULES

REQUEST_RULES = rules_in(*map(vars, (costs, items, reasoning, settings, tools)))

__all__ = ["REQUEST_RULES", "STREAM_RULES", "Context", "Finding", "Hit", "Hits"]
