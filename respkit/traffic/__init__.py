"""What was sent and what came back, as plain data that no HTTP library or file format owns."""

from respkit.traffic.exchange import Concurrency, Exchange
from respkit.traffic.request import Kind, Request
from respkit.traffic.response import FRAMING, JSON_TYPE, SSE_TYPE, Close, Ending, Response

__all__ = [
    "FRAMING",
    "JSON_TYPE",
    "SSE_TYPE",
    "Close",
    "Concurrency",
    "Ending",
    "Exchange",
    "Kind",
    "Request",
    "Response",
]
