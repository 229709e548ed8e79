"""Which failures are tried again, and after how long. It follows the openai SDK."""

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from respkit.protocol import ProviderError, RateLimited

# A server that asks for a longer wait gets no retry: the caller should decide.
_MAX_DELAY = 120
_MAX_BACKOFF = 8


def worth_retrying(status: int, headers: Mapping[str, str], error: ProviderError) -> bool:
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        return advice == "true"
    # A spent quota is a 429 too, but no `RateLimited`. Waiting does not mend it.
    return isinstance(error, RateLimited) or status in (408, 409) or status >= 500


def asked_delay(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` names, as a number or a date. `retry-after-ms` comes first."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second) and seconds >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def delay_before(retry: int, asked: float | None) -> float | None:
    """`retry` counts from 0. None if the server asks for too long a wait."""
    if asked is not None and asked > 0:
        return asked if asked <= _MAX_DELAY else None
    return min(0.5 * 2.0 ** min(retry, 10), _MAX_BACKOFF) * random.uniform(0.75, 1)
