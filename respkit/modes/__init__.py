"""The ways to run a test: each is a session over one composition of sources, and what to do with its trace."""

from respkit.modes.adopted import Adopted, StandIn
from respkit.modes.choosing import open_mode
from respkit.modes.live import Drift, Live
from respkit.modes.mode import Broken, Lenient, Mode
from respkit.modes.record import Record
from respkit.modes.replay import Replay, Sharing
from respkit.modes.settings import Files, Settings
from respkit.modes.view import SessionView

__all__ = [
    "Adopted",
    "Broken",
    "Drift",
    "Files",
    "Lenient",
    "Live",
    "Mode",
    "Record",
    "Replay",
    "SessionView",
    "Settings",
    "Sharing",
    "StandIn",
    "open_mode",
]
