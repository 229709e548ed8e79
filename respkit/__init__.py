"""Record, replay, fuzz and check code built on OpenAI's Responses API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from respkit.cassette import Cassette, CassetteError
    from respkit.catalogue import check_request, quirk, rule
    from respkit.checks import Finding
    from respkit.client import (
        AsyncClient,
        Client,
        Rates,
        ToolResult,
        User,
        build_request,
        cost,
        dump_history,
        load_history,
    )
    from respkit.library import Session, use_cassette
    from respkit.protocol import (
        ContextOverflow,
        Delta,
        FunctionCall,
        Model,
        Parser,
        ProviderError,
        RateLimited,
        StopReason,
        StreamEnded,
        Turn,
        Usage,
        parse,
    )
    from respkit.review import run_view
    from respkit.session import ReplayError

__all__ = [
    "AsyncClient",
    "Cassette",
    "CassetteError",
    "Client",
    "ContextOverflow",
    "Delta",
    "Finding",
    "FunctionCall",
    "Model",
    "Parser",
    "ProviderError",
    "RateLimited",
    "Rates",
    "ReplayError",
    "Session",
    "StopReason",
    "StreamEnded",
    "ToolResult",
    "Turn",
    "Usage",
    "User",
    "build_request",
    "check_request",
    "cost",
    "dump_history",
    "load_history",
    "parse",
    "quirk",
    "rule",
    "run_view",
    "use_cassette",
]


def __getattr__(name: str) -> object:
    # pytest imports this package in every run, so a name is loaded only when it is used.
    if name in __all__:
        for layer in ("protocol", "cassette", "checks", "catalogue", "review", "library", "session", "client"):
            module = import_module(f"respkit.{layer}")
            if name in module.__all__:
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'respkit' has no attribute {name!r}")
