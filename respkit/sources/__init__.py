"""Where answers come from. A mode is a composition of these."""

from respkit.sources.recorded import Closest, Elsewhere, Recorded, Unchanged
from respkit.sources.scripted import Scripted, ScriptedAnswer
from respkit.sources.socket_defaults import SocketDefaults
from respkit.sources.source import Answer, Either, FirstOf, Forward, Miss, Position, Remedy, Reply, Source
from respkit.sources.upstream import DUMMY_KEY, Upstream

__all__ = [
    "DUMMY_KEY",
    "Answer",
    "Closest",
    "Either",
    "Elsewhere",
    "FirstOf",
    "Forward",
    "Miss",
    "Position",
    "Recorded",
    "Remedy",
    "Reply",
    "Scripted",
    "ScriptedAnswer",
    "SocketDefaults",
    "Source",
    "Unchanged",
    "Upstream",
]
