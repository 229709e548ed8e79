"""Keeps secrets off the disk and out of reports, and leaves all else as it is."""

from respkit.scrubbing.evidence import Secret, SecretKind
from respkit.scrubbing.scrubber import Scrubber

__all__ = ["Scrubber", "Secret", "SecretKind"]
