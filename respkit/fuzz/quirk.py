"""What a quirk is, and the draft of a response that it works on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Literal, TypeVar

from respkit.protocol import ProviderError
from respkit.protocol.values import Json, dicts, listed, unknown_name
from respkit.traffic import Response

Grade = Literal["documented", "seen", "legal", "broken"]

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
ADDED_MARK = "respkit_added"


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


class NotApplicable(Exception):
    pass


def need(condition: object) -> None:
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

    @property
    def items(self) -> list[Json]:
        return dicts(self.response["output"])

    def of(self, kind: str) -> list[Json]:
        return [item for item in self.items if item.get("type") == kind]

    def where(self, *endings: str) -> list[Json]:
        """The events whose type ends in one of these. There must be some."""
        found = [event for event in self.events if event["type"].endswith(endings)]
        need(found)
        return found

    def drop(self, events: Iterable[Json]) -> None:
        gone = set(map(id, events))
        need(gone)
        self.events = [event for event in self.events if id(event) not in gone]


@dataclass(frozen=True)
class Quirk:
    name: str
    about: str
    stage: Stage
    effect: Effect
    grade: Grade
    hosts: tuple[str, ...]
    should: str
    change: Callable[[Draft, int], None]
    core: bool
    """In the default profile, whoever sends it."""
    json: bool
    """Also for responses that are not streamed."""
    sweep: tuple[int, ...]
    """The values of its number to try each time. Several mean that the number matters."""
    group: str
    """Two of one group do not combine: together they would lose what each alone keeps."""
    also: str
    """A quirk that it brings along."""
    error: type[ProviderError] | None
    stalls: bool

    @property
    def senders(self) -> str:
        names = ", ".join(HOSTS.get(host, host) for host in self.hosts)
        return {"legal": "nobody is known to, but it is legal", "broken": "only a broken server"}.get(self.grade, names)


QUIRKS: dict[str, Quirk] = {}
_Change = TypeVar("_Change", bound=Callable[[Draft, int], None])


def quirk(
    stage: Stage,
    effect: Effect,
    sent_by: str,
    should: str,
    *,
    core: bool = False,
    json: bool = False,
    sweep: tuple[int, ...] = (0,),
    group: str = "",
    also: str = "",
    error: type[ProviderError] | None = None,
    stalls: bool = False,
) -> Callable[[_Change], _Change]:
    """Register a function as a quirk. `sent_by` is `documented`, `legal`, `broken`, or the hosts that do it."""
    grades: dict[str, Grade] = {"documented": "documented", "legal": "legal", "broken": "broken"}
    grade = grades.get(sent_by, "seen")
    hosts = {"documented": ("openai", "azure"), "seen": tuple(sent_by.split(", "))}.get(grade, ())

    def register(change: _Change) -> _Change:
        name, about = change.__name__, " ".join((change.__doc__ or "").split())
        whole = json or stage is Stage.response
        QUIRKS[name] = Quirk(
            name, about, stage, effect, grade, hosts, should, change, core, whole, sweep, group, also, error, stalls
        )
        return change

    return register


def find(name: str) -> Quirk:
    if name not in QUIRKS:
        raise unknown_name("quirk", name, QUIRKS)
    return QUIRKS[name]


def select(profile: str = "default", names: Iterable[str] = ()) -> list[Quirk]:
    """The named quirks, or else those of the comma-separated profiles. Each profile includes the default one."""
    wanted = {"openai", "azure", NETWORK}
    for name in profile.split(","):
        if name not in PROFILES:
            raise unknown_name("profile", name, PROFILES)
        wanted.add(name)
    named = [find(name) for name in listed(names)]
    return named or [q for q in QUIRKS.values() if q.core or "all" in wanted or wanted.intersection(q.hosts)]
