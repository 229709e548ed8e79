"""Facts about models and hosts, shared by the request builder and the request rules."""

import re
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from respkit.protocol.table import TABLE

OPENAI_URL = "https://api.openai.com/v1"
KEY_VARIABLE = {"openai": "OPENAI_API_KEY", "azure": "AZURE_OPENAI_API_KEY"}
ENCRYPTED_REASONING = "reasoning.encrypted_content"
EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
CEILINGS = EFFORTS[3:]
MAX_KEY_LENGTH = 64

_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us")
_DATE = re.compile(r"-\d{4}-\d\d-\d\d$")


@dataclass(frozen=True)
class Facts:
    """What OpenAI accepts for a model. What is left empty is not known, and gets no verdict."""

    generation: float | None = None
    """Features come with a generation, such as tool search with 5.4. The o-series counts as 4."""
    efforts: tuple[str, ...] = ()
    sampling: Literal["", "always", "effort", "default"] = ""
    """When `temperature` and `top_p` are refused: always, with an effort sent, or at all but effort `none`."""
    lacks: tuple[str, ...] = ()
    """Features of its generation that it does not have."""
    tools: tuple[str, ...] = ()
    """The only types of tool that it takes, if it does not take all."""


def _family(names: str, known: Facts) -> dict[str, Facts]:
    return dict.fromkeys(names.split(), known)


_THREE = ("low", "medium", "high")
_TO_XHIGH = ("none", *_THREE, "xhigh")
_PRO = ("medium", "high", "xhigh")
_TO_MAX = (*_THREE, "xhigh", "max")
_RESEARCH_TOOLS = ("web_search", "file_search", "mcp", "code_interpreter")
# From OpenAI's model pages and recorded refusals, and from what pydantic-ai's model profiles say was measured.
# The SDK's other models are those of GPT-4 and before, which `facts` knows by their prefix.
_FACTS = {
    **_family("o1 o1-pro o3 o3-mini o3-pro o4-mini", Facts(4, _THREE, "always")),
    **_family("o1-mini o1-preview codex-mini-latest", Facts(4, (), "always")),
    **_family("o3-deep-research o4-mini-deep-research", Facts(4, (), "always", tools=_RESEARCH_TOOLS)),
    **_family("computer-use-preview gpt-audio-mini", Facts(4)),
    **_family("gpt-5 gpt-5-mini gpt-5-nano", Facts(5, ("minimal", *_THREE), "always")),
    "gpt-5-pro": Facts(5, ("high",), "always"),
    "gpt-5-chat-latest": Facts(5),
    "gpt-5-codex": Facts(5, (), "always"),
    "gpt-5.1": Facts(5.1, ("none", *_THREE), "effort"),
    **_family("gpt-5.1-mini gpt-5.1-codex gpt-5.1-codex-max", Facts(5.1, (), "effort")),
    "gpt-5.1-chat-latest": Facts(5.1, ("medium",), "always"),
    "gpt-5.2": Facts(5.2, _TO_XHIGH, "effort"),
    "gpt-5.2-pro": Facts(5.2, _PRO, "always"),
    "gpt-5.2-chat-latest": Facts(5.2, ("medium",), "always"),
    "gpt-5.3-chat-latest": Facts(5.3, ("medium",), "always"),
    "gpt-5.3-codex-spark": Facts(5.3, (), "effort", lacks=("reasoning.summary",)),
    **_family("gpt-5.4 gpt-5.4-mini", Facts(5.4, _TO_XHIGH, "effort")),
    "gpt-5.4-nano": Facts(5.4, _TO_XHIGH, "effort", lacks=("tool_search",)),
    "gpt-5.4-pro": Facts(5.4, _PRO, "always"),
    "gpt-5.5": Facts(5.5, _TO_XHIGH, "default"),
    "gpt-5.5-pro": Facts(5.5, _PRO, "always"),
    **_family("gpt-5.6 gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna", Facts(5.6, ("none", *_TO_MAX), "default")),
    **_family("gpt-6-sol gpt-6-luna gpt-6.1-terra", Facts(6, ("none", *_TO_MAX), "default")),
    **_family("gpt-6-astra gpt-6.1-sol gpt-6.2-sol gpt-6.2-astra", Facts(6, _TO_MAX, "default")),
    "gpt-6.3-astra": Facts(6, _TO_MAX, "default", lacks=("reasoning.mode",)),
    # Models for approved customers. Nothing public says what they accept.
    **_family("gpt-daybreak-blue-latest gpt-daybreak-red-latest gpt-rosalind-research gpt-6-rosalind", Facts()),
    **_family("gpt-5.6-cyber gpt-6-cyber gpt-6.2-cyber gpt-6.2-astra-law gpt-6.3-astra-law", Facts()),
    **_family("gpt-6-astra-healthcare gpt-6.2-astra-healthcare gpt-6.3-astra-healthcare", Facts()),
    **_family("gpt-6.1-sol-healthcare gpt-6.2-sol-healthcare", Facts()),
    **_family("gpt-6.1-terra-healthcare gpt-6-luna-healthcare", Facts()),
}
_BEFORE_REASONING = ("gpt-3", "gpt-4", "chatgpt-")


def is_listed(model_id: str) -> bool:
    """Whether OpenAI has a model of just this name, with or without a date."""
    name = _DATE.sub("", model_id)
    return name in _FACTS or (name in TABLE.models and name.startswith(_BEFORE_REASONING))


@lru_cache(256)
def facts(model_id: str) -> Facts:
    name = _DATE.sub("", model_id)
    if name in _FACTS:
        return _FACTS[name]
    if name.startswith(_BEFORE_REASONING):
        return Facts(4)
    return Facts(sampling="effort" if name.startswith("gpt-5.") else "")


def reasons(model_id: str) -> bool:
    return not model_id.startswith(_BEFORE_REASONING) and "-chat" not in model_id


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
            known = [effort for effort in facts(self.id).efforts if effort in CEILINGS]
            object.__setattr__(self, "ceiling", known[-1] if known else "high")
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
