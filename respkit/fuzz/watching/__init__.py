"""Gathers the evidence of a trial that is not on the wire: whose code failed, what ran, and what the test saw."""
