"""The reference client."""

from respkit.client.fronts import AsyncClient, Client
from respkit.client.history import ToolResult, User, dump_history, load_history
from respkit.client.prices import Rates, cost
from respkit.client.request import build_request

__all__ = [
    "AsyncClient",
    "Client",
    "Rates",
    "ToolResult",
    "User",
    "build_request",
    "cost",
    "dump_history",
    "load_history",
]
