"""Facts about models and hosts, shared by the request builder and the request rules."""

import re
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

OPENAI_URL = "https://api.openai.com/v1"
KEY_VARIABLE = {"openai": "OPENAI_API_KEY", "azure": "AZURE_OPENAI_API_KEY"}
ENCRYPTED_REASONING = "reasoning.encrypted_content"
EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
CEILINGS = EFFORTS[3:]
PRESETS = ("gpt-6-astra", "gpt-6-sol", "gpt-6.1-sol", "gpt-6-luna")
MAX_KEY_LENGTH = 64

_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_DATE = re.compile(r"-\d{4}-\d\d-\d\d$")


@dataclass(frozen=True)
class Facts:
    """What OpenAI accepts for a model. Models that are not listed get no verdict."""

    efforts: tuple[str, ...] = ()
    # When `temperature` and `top_p` are refused: always, with `effort` sent, or at all but effort `none`.
    sampling: str = ""


_O_SERIES = Facts(("low", "medium", "high"), "always")
_FACTS = {
    **dict.fromkeys(("o1", "o3", "o3-mini", "o4-mini"), _O_SERIES),
    **dict.fromkeys(("gpt-5", "gpt-5-mini", "gpt-5-nano"), Facts(("minimal", *_O_SERIES.efforts), "always")),
    "gpt-5.1": Facts(("none", *_O_SERIES.efforts), "effort"),
    "gpt-5.2": Facts(("none", *_O_SERIES.efforts, "xhigh"), "effort"),
    **dict.fromkeys(PRESETS, Facts(sampling="default")),
}


def facts(model_id: str) -> Facts:
    name = _DATE.sub("", model_id)
    return _FACTS.get(name) or Facts(sampling="effort" if name.startswith("gpt-5.") else "")


def reasons(model_id: str) -> bool:
    return not model_id.startswith(("gpt-3", "gpt-4", "chatgpt-")) and "-chat" not in model_id


def refuses_sampling(model_id: str, effort: str | None) -> bool:
    when = facts(model_id).sampling
    return when == "always" or (effort != "none" and (when == "default" or (when == "effort" and bool(effort))))


@dataclass(frozen=True)
class Model:
    """`reasoning` and `ceiling` follow from the id unless they are given."""

    id: str
    _: KW_ONLY
    encrypted_reasoning: bool = False
    reasoning: bool | None = None
    ceiling: str | None = None

    def __post_init__(self) -> None:
        if self.reasoning is None:
            object.__setattr__(self, "reasoning", reasons(self.id))
        if self.ceiling is None:
            object.__setattr__(self, "ceiling", "max" if _DATE.sub("", self.id) in PRESETS else "high")
        elif self.ceiling not in CEILINGS:
            raise ValueError(f"Unknown ceiling {self.ceiling!r}. Use one of: {', '.join(CEILINGS)}.")


@lru_cache(256)
def origin_of(url: str) -> str:
    """`openai`, `azure`, or any other server's host name."""
    host = urlsplit(url).hostname or ""
    if f".{host}".endswith(".api.openai.com"):
        return "openai"
    return "azure" if host.endswith(_AZURE) else host


def key_header(origin: str, key: str) -> dict[str, str]:
    return {} if not key else {"api-key": key} if origin == "azure" else {"authorization": f"Bearer {key}"}


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return f".{host}".endswith(".localhost")
