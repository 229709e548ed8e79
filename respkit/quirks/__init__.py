"""The things that servers do, each a function that alters one response."""

from respkit.quirks import calls, content, endings, fields, framing, order, sockets
from respkit.quirks.definition import Draft, Effect, Over, Quirk, Stage, need

_MODULES = (content, calls, endings, fields, framing, order, sockets)
_DEFINED = [value for module in _MODULES for value in vars(module).values()]
QUIRKS = tuple(value for value in _DEFINED if isinstance(value, Quirk))
"""Within a stage they apply in this order."""

__all__ = ["QUIRKS", "Draft", "Effect", "Over", "Quirk", "Stage", "need"]
