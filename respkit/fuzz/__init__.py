"""The search for the quirks that a client mishandles."""
