"""Spares the openai SDK work that only a fuzzer gives it."""

import sys


def build_response_model() -> None:
    """At the first unknown event, the SDK builds a model for each known one.

    Several hold a `Response`, and pydantic builds that anew for each unless it is built already.
    """
    response = getattr(sys.modules.get("openai.types.responses"), "Response", None)
    # pydantic 1 has built it on import.
    if hasattr(response, "model_rebuild"):
        response.model_rebuild(raise_errors=False)  # type: ignore[union-attr]
