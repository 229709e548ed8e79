"""Record, replay, fuzz and check code built on OpenAI's Responses API."""

from types import LazyImportType

# pytest imports this package in every run, so a name is loaded only when it is used.
lazy from respkit.cassette import Cassette, CassetteError
lazy from respkit.catalogue import check_request, quirk, rule
lazy from respkit.checks import Finding
lazy from respkit.client import (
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
lazy from respkit.library import Session, use_cassette
lazy from respkit.protocol import (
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
lazy from respkit.review import run_view
lazy from respkit.session import ReplayError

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


def __dir__() -> list[str]:
    # freezegun reads each name of each module, which would load them all.
    return [name for name, value in globals().items() if type(value) is not LazyImportType]
