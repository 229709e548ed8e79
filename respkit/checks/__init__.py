"""Rules for requests and for streams."""

from respkit.checks import (
    conflicts,
    costs,
    fields,
    items,
    models,
    pairing,
    parts,
    reasoning,
    schemas,
    settings,
    sockets,
    tools,
)
from respkit.checks.context import Context
from respkit.checks.rules import Finding, Hit, Hits, rules_in
from respkit.checks.streams import STREAM_RULES

_MODULES = (costs, pairing, items, reasoning, parts, models, settings, conflicts, tools, schemas, fields, sockets)
REQUEST_RULES = rules_in(*map(vars, _MODULES))

__all__ = ["REQUEST_RULES", "STREAM_RULES", "Context", "Finding", "Hit", "Hits"]
