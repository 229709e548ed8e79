"""Recorded traffic: its model, its file formats, and keeping secrets out of them."""

from respkit.cassette.files import CassetteError
from respkit.cassette.store import Cassette

__all__ = ["Cassette", "CassetteError"]
