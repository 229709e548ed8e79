"""The Responses protocol, with no I/O."""

from respkit.protocol.errors import ContextOverflow, ProviderError, RateLimited, StreamEnded
from respkit.protocol.models import Model
from respkit.protocol.parser import Parser, parse
from respkit.protocol.turn import Delta, FunctionCall, StopReason, Turn, Usage

__all__ = [
    "ContextOverflow",
    "Delta",
    "FunctionCall",
    "Model",
    "Parser",
    "ProviderError",
    "RateLimited",
    "StopReason",
    "StreamEnded",
    "Turn",
    "Usage",
    "parse",
]
