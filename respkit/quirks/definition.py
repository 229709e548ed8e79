"""What a quirk is, and the draft of a response that it works on."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, IntEnum
from typing import Any
from zlib import crc32

from respkit.protocol import ProviderError
from respkit.protocol.grammar import input_items
from respkit.protocol.values import Json, dicts
from respkit.traffic import Response

_GRADES = ("documented", "legal", "broken")

HOSTS = {
    "openai": "OpenAI",
    "azure": "Azure",
    "chatgpt": "the ChatGPT backend",
    "copilot": "GitHub Copilot",
    "openrouter": "OpenRouter",
    "litellm": "the LiteLLM proxy",
    "vllm": "vLLM",
    "llama.cpp": "llama.cpp",
    "lmstudio": "LM Studio",
    "xai": "xAI",
    "bedrock": "Bedrock",
    "gateways": "other gateways",
}
PROFILES = ("default", "all", *HOSTS)
NETWORK = "any network"
# In the id of each item that a quirk adds, so that a verdict can overlook it.
ADDED_TAG = "respkit_added"


class Effect(Enum):
    same = "keeps the meaning"
    answer = "changes the answer"
    usage = "loses the usage"
    cut = "cuts a call"
    failure = "fails the response"


class Stage(IntEnum):
    """Quirks apply in this order. Each stage is built from the one before, which keeps a stream consistent."""

    response = 0
    order = 1
    ending = 2
    fields = 3
    frames = 4
    wire = 5


class Over(Enum):
    anything = "any transport"
    http = "HTTP"
    socket = "a WebSocket"
    handshake = "a WebSocket's handshake"
    warm_up = "a warm-up"
    steer = "a steer"


class NotApplicable(Exception):
    pass


def need(condition: object) -> None:
    """The quirk applies only if this holds."""
    if not condition:
        raise NotApplicable


@dataclass
class Draft:
    request: Json
    stream: bool
    response: Json
    wire: Response
    events: list[Json] = field(default_factory=list)
    cut_calls: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._serial = crc32(ascii([self.response.get("id"), len(input_items(self.request))]).encode())

    @property
    def items(self) -> list[Json]:
        return dicts(self.response["output"])

    def new_id(self, prefix: str) -> str:
        """For something that a quirk adds. It differs from one response to the next."""
        return f"{prefix}_{ADDED_TAG}_{self._serial:08x}"

    def of(self, kind: str) -> list[Json]:
        return [item for item in self.items if item.get("type") == kind]

    def end_after(self, item: Json) -> None:
        position = [each is item for each in self.items].index(True)
        self.response["output"] = self.items[: position + 1]

    def where(self, *endings: str) -> list[Json]:
        """The events whose type ends in one of these. There must be some."""
        found = [event for event in self.events if event["type"].endswith(endings)]
        need(found)
        return found

    def drop(self, events: Iterable[Json]) -> None:
        gone = set(map(id, events))
        need(gone)
        self.events = [event for event in self.events if id(event) not in gone]


@dataclass(frozen=True, eq=False)
class Quirk:
    change: Callable[[Draft, int], None] = field(repr=False)
    stage: Stage
    effect: Effect
    sent_by: str
    """`documented`, `legal`, `broken`, or the hosts that do it, separated by commas."""
    should: str
    _: KW_ONLY
    default: bool = False
    """In the default profile, whoever sends it."""
    unstreamed: bool = False
    """Also for responses that are not streamed."""
    forms: tuple[int, ...] = (0,)
    """The values of its number to try each time. Several mean that the number matters."""
    group: str = ""
    """Two of one group do not combine: together they would lose what each alone keeps."""
    alone: bool = False
    """It is slow to play, so the search does not combine it with others."""
    brings: str = ""
    """The name of a quirk that it brings along."""
    error: type[ProviderError] | None = None
    stalls: bool = False
    chunked: bool = False
    """It shows only to a client that gets the body chunk by chunk."""
    lasts: bool = False
    """A retry meets it again."""
    over: Over = Over.anything

    @property
    def name(self) -> str:
        return self.change.__name__

    @property
    def about(self) -> str:
        return " ".join((self.change.__doc__ or "").split())

    @property
    def grade(self) -> str:
        return self.sent_by if self.sent_by in _GRADES else "seen"

    @property
    def hosts(self) -> tuple[str, ...]:
        if self.sent_by in _GRADES:
            return ("openai", "azure") if self.sent_by == "documented" else ()
        return tuple(host.strip() for host in self.sent_by.split(","))

    @property
    def senders(self) -> str:
        names = ", ".join(HOSTS.get(host, host) for host in self.hosts)
        return {"legal": "nobody is known to, but it is legal", "broken": "only a broken server"}.get(self.grade, names)


def quirk(
    stage: Stage, effect: Effect, sent_by: str, should: str, **traits: Any
) -> Callable[[Callable[[Draft, int], None]], Quirk]:
    """Make a quirk of a function. Its name and docstring are the quirk's, and `traits` are those of `Quirk`."""
    return lambda change: Quirk(change, stage, effect, sent_by, should, **traits)
