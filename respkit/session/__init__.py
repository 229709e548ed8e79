"""The engine: one source of answers, the rules, and a trace of what happened. It does no network I/O."""

from respkit.session.errors import Hints, ReplayError, code_hints
from respkit.session.scope import Reach, Scope
from respkit.session.session import Session, Setup, Stalls
from respkit.session.trace import Sender, Step

__all__ = ["Hints", "Reach", "ReplayError", "Scope", "Sender", "Session", "Setup", "Stalls", "Step", "code_hints"]
