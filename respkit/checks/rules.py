"""What a rule and a finding are, and how evidence and settings bear on severity."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from respkit.protocol.values import printable

Severity = Literal["error", "warning", "note"]

CODEX = "chatgpt.com"
OPENAI = ("openai", "azure", CODEX, "api.githubcopilot.com")


@dataclass(frozen=True)
class Finding:
    """For a request that would be refused, `message` is in the API's own words where they are known."""

    rule: str
    severity: Severity
    path: str
    message: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.severity} {self.rule} at {self.path}: {self.message}\n  {self.fix}".rstrip()


class Hit(NamedTuple):
    path: str
    message: str
    severity: Severity | None = None


Hits = Iterator[Hit]


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    about: str
    severity: Severity
    fix: str
    evidence: str
    hosts: tuple[str, ...]
    """Where it is known to hold. Empty for a rule about cost, which holds anywhere."""
    check: Callable[[Any], Hits]
    code: str | None
    status: int
    when: frozenset[str] = frozenset()
    """It runs only on a request that has one of these, which keeps the others fast. Empty for every request."""
    compact: bool = False
    """Whether it holds for `/responses/compact` too."""

    def holds_at(self, origin: str) -> bool:
        return not self.hosts or origin in self.hosts

    def finding(self, hit: Hit, ceiling: Severity = "error") -> Finding:
        severity = max(hit.severity or self.severity, ceiling, key=get_args(Severity).index)
        path, message = (printable(text).replace("\n", "\\n") for text in hit[:2])
        return Finding(self.name, severity, path, message, self.fix)


SECRET_RULE = "secret"


def rule(
    severity: Severity,
    fix: str,
    evidence: str = "bug reports",
    *,
    hosts: tuple[str, ...] = OPENAI,
    code: str | None = None,
    status: int = 400,
    when: str = "",
    compact: bool = False,
) -> Callable[[Callable[[Any], Hits]], Rule]:
    """Make a rule of a function. Its name and docstring are the rule's.

    `when` lists, between spaces, request fields, types of item or tool, and the other words of `Context.topics`.
    """

    def make(check: Callable[[Any], Hits]) -> Rule:
        name, about = check.__name__.replace("_", "-"), " ".join((check.__doc__ or "").split())
        return Rule(name, about, severity, fix, evidence, hosts, check, code, status, frozenset(when.split()), compact)

    return make


class RuleSet(Mapping[str, Rule]):
    """By name."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = {each.name: each for each in rules}
        self.concerned = lru_cache(256)(self._concerned)

    def __getitem__(self, name: str) -> Rule:
        return self._rules[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def _concerned(self, topics: frozenset[str], origin: str, compacting: bool) -> list[Rule]:
        relevant = [each for each in self.values() if not each.when or each.when & topics]
        relevant = [each for each in relevant if each.compact or not compacting]
        return [each for each in relevant if each.holds_at(origin) or "openai" in each.hosts]


def rules_in(*namespaces: Mapping[str, object]) -> RuleSet:
    """The rules that these modules define, by name."""
    found = (value for namespace in namespaces for value in namespace.values())
    return RuleSet(value for value in found if isinstance(value, Rule))
