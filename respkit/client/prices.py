"""What turns cost, in US dollars."""

import inspect
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from respkit.protocol import Turn
from respkit.protocol.models import reasons
from respkit.protocol.values import Json, as_dict, as_str

_SEARCH, _PREVIEW_SEARCH = 0.01, 0.025
_NEEDS_EXTRA = "Listed prices need the `prices` extra of respkit. Install it, or pass `rates`."


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens. Cached tokens cost the `input` rate unless they have their own.

    `above` is a prompt size, with the rates for the whole of any turn whose prompt is larger.
    The rest are dollars for one use of a hosted tool, and OpenAI's list prices unless they are given.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    above: tuple[int, Rates] | None = None
    _: KW_ONLY
    web_search: float | None = None
    file_search: float = 0.0025
    container: float = 0.03
    """For each gigabyte of its memory."""
    image: float | None = None
    """Without it, an image costs what its model lists for its tokens."""


def cost(turns: Turn | Iterable[object], rates: Rates | None = None) -> float | None:
    """The cost of a turn or of a whole history, with the fees of hosted tools. None if a price is not known."""
    priced = [each for each in ([turns] if isinstance(turns, Turn) else turns) if isinstance(each, Turn)]
    fees = rates or Rates(0, 0)
    # A container is paid for once, however many turns use it.
    sizes = {_container(item): turn.tool_tier.container_gigabytes for turn in reversed(priced) for item in turn.items}
    costs: list[float | None] = [size * fees.container for container, size in sizes.items() if container]
    for turn in priced:
        costs += [_tokens(turn, rates), _searches(turn, fees), _images(turn, fees)]
    return None if None in costs else sum(each or 0.0 for each in costs)


def _container(item: Json) -> str:
    return as_str(item.get("container_id") or as_dict(item.get("environment")).get("container_id"))


def _finished(turn: Turn, kind: str) -> list[Json]:
    return [item for item in turn.items if item.get("type") == kind and item.get("status") != "failed"]


def _searches(turn: Turn, fees: Rates) -> float:
    if turn.tool_usage:
        searches = turn.tool_usage.web_searches
    else:
        # Opening a page and looking in it are free.
        actions = [as_dict(item.get("action")).get("type", "search") for item in _finished(turn, "web_search_call")]
        searches = actions.count("search")
    listed = _PREVIEW_SEARCH if turn.tool_tier.has_preview_search and not reasons(turn.model) else _SEARCH
    fee = listed if fees.web_search is None else fees.web_search
    return searches * fee + len(_finished(turn, "file_search_call")) * fees.file_search


def _images(turn: Turn, fees: Rates) -> float | None:
    count = len(_finished(turn, "image_generation_call"))
    if not count or fees.image is not None:
        return count * (fees.image or 0)
    usage = turn.tool_usage
    if not usage or not usage.image_model:
        return None
    return _listed(
        usage.image_model,
        "openai",
        input_tokens=usage.image_prompt,
        input_image_tokens=usage.image_input,
        output_tokens=usage.image_output,
        output_image_tokens=usage.image_output,
    )


def _tokens(turn: Turn, rates: Rates | None) -> float | None:
    usage = turn.usage
    if rates is None:
        return _listed(
            turn.model,
            "azure" if turn.origin == "azure" else "openai",
            turn.service_tier,
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
    while rates.above and usage.prompt > rates.above[0]:
        rates = rates.above[1]
    read, write = (rates.input if rate is None else rate for rate in (rates.cache_read, rates.cache_write))
    prompt = usage.input * rates.input + usage.cache_read * read + usage.cache_write * write
    return (prompt + usage.output * rates.output) / 1e6


def _listed(model: str, provider: str, tier: str = "", **tokens: int) -> float | None:
    try:
        import genai_prices
    except ImportError:
        raise ImportError(_NEEDS_EXTRA) from None
    # Another package may have brought along an older version.
    if "price_context" not in inspect.signature(genai_prices.calc_price).parameters:
        raise ImportError(_NEEDS_EXTRA)
    context = {"service_tier": tier} if tier else None
    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(**tokens), model, provider_id=provider, price_context=context
        )
    except LookupError:
        return None
    return float(price.total_price)
