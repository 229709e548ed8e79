"""What turns cost, in US dollars."""

from collections.abc import Iterable
from dataclasses import dataclass

from respkit.protocol import Turn


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens. Cached tokens cost the `input` rate unless they have their own.

    `above` is a prompt size, with the rates for the whole of any turn whose prompt is larger.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    above: "tuple[int, Rates] | None" = None


def cost(turns: Turn | Iterable[object], rates: Rates | None = None) -> float | None:
    """The cost of a turn or of a whole history. None if a model's price is not listed."""
    costs = [_cost(each, rates) for each in ([turns] if isinstance(turns, Turn) else turns) if isinstance(each, Turn)]
    return None if None in costs else sum(each or 0.0 for each in costs)


def _cost(turn: Turn, rates: Rates | None) -> float | None:
    usage = turn.usage
    if rates is None:
        return _listed(turn)
    while rates.above and usage.prompt > rates.above[0]:
        rates = rates.above[1]
    read, write = (rates.input if rate is None else rate for rate in (rates.cache_read, rates.cache_write))
    prompt = usage.input * rates.input + usage.cache_read * read + usage.cache_write * write
    return (prompt + usage.output * rates.output) / 1e6


def _listed(turn: Turn) -> float | None:
    try:
        import genai_prices
    except ImportError:
        raise ImportError("Listed prices need the `prices` extra of respkit. Install it, or pass `rates`.") from None
    usage = genai_prices.Usage(
        input_tokens=turn.usage.prompt,
        output_tokens=turn.usage.output,
        cache_read_tokens=turn.usage.cache_read,
        cache_write_tokens=turn.usage.cache_write,
    )
    try:
        price = genai_prices.calc_price(
            usage,
            turn.model,
            provider_id="azure" if turn.origin == "azure" else "openai",
            price_context={"service_tier": turn.service_tier} if turn.service_tier else None,
        )
    except LookupError:
        return None
    return float(price.total_price)
