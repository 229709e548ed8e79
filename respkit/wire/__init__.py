"""An answer as things that happen on a connection, and back. Adapters map these to their own library."""

from respkit.wire.player import DELIVERIES, Abilities, Action, AwaitCancel, Break, Pause, Player
from respkit.wire.recorder import Recorder

__all__ = ["DELIVERIES", "Abilities", "Action", "AwaitCancel", "Break", "Pause", "Player", "Recorder"]
