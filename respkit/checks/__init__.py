"""Rules for requests and for streams."""

# Importing a module of rules registers them.
from respkit.checks import costs, items, reasoning, settings, streams, tools  # noqa: F401
from respkit.checks.context import check_request
from respkit.checks.rules import Finding

__all__ = ["Finding", "check_request"]
