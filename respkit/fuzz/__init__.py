"""Quirks, and the search for those that a client mishandles."""

# Importing the quirks registers them.
from respkit.fuzz import quirks  # noqa: F401
