"""The quirks and rules in force: ours, and those that the project has declared."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from respkit.checks import REQUEST_RULES, STREAM_RULES, Context, Finding, Hits, rules
from respkit.checks.rulebook import Rulebook
from respkit.checks.rules import OPENAI, SECRET_RULE, Rule, RuleSet, Severity
from respkit.protocol import Turn
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import Json, as_dict, listed, unknown_name
from respkit.quirks import QUIRKS, Draft, Effect, Quirk, Stage
from respkit.quirks.definition import HOSTS, NETWORK, PROFILES
from respkit.quirks.plan import Plan, read_plan
from respkit.traffic.ledger import Carrier, Ledger

__all__ = ["Catalogue", "check_request", "in_force", "quirk", "rule"]


@dataclass(frozen=True)
class Catalogue:
    quirks: Mapping[str, Quirk]
    rules: RuleSet

    def with_quirk(self, quirk: Quirk) -> Catalogue:
        if not isinstance(quirk.stage, Stage) or not isinstance(quirk.effect, Effect):
            raise TypeError(f"The quirk {quirk.name} needs a Stage and an Effect, both from respkit.quirks.")
        if quirk.name in self.quirks:
            _refuse_clash("quirk", quirk.name, self.quirks[quirk.name].change, quirk.change)
        for host in quirk.hosts:
            if host not in (*HOSTS, NETWORK):
                raise ValueError(
                    f"The quirk {quirk.name} names the unknown host {host!r}. Use documented, legal or broken, "
                    f"or some of: {', '.join(HOSTS)}."
                )
        if quirk.brings:
            self.quirk(quirk.brings)
        return replace(self, quirks=frozendict({**self.quirks, quirk.name: quirk}))

    def with_rule(self, rule: Rule) -> Catalogue:
        if rule.severity not in get_args(Severity):
            raise ValueError(
                f"The rule {rule.name} has the unknown level {rule.severity!r}. Use error, warning or note."
            )
        if rule.name == SECRET_RULE:
            raise ValueError(f"The rule {rule.name} is one of respkit's own. Give yours another name.")
        if taken := self.rules.get(rule.name) or STREAM_RULES.get(rule.name):
            _refuse_clash("rule", rule.name, taken.check, rule.check)
        for host in rule.hosts:
            if host not in (*OPENAI, "localhost") and "." not in host:
                raise ValueError(
                    f"The rule {rule.name} names the unknown host {host!r}. Use openai, azure or a domain."
                )
        return replace(self, rules=RuleSet([*self.rules.values(), rule]))

    def quirk(self, name: str) -> Quirk:
        if name not in self.quirks:
            raise unknown_name("quirk", name, self.quirks)
        return self.quirks[name]

    def select(self, profile: str = "default", names: Iterable[str] = ()) -> list[Quirk]:
        """The named quirks, or else those of the comma-separated profiles. Each profile includes the default one."""
        wanted = {"openai", "azure", NETWORK}
        for name in profile.split(","):
            if name not in PROFILES:
                raise unknown_name("profile", name, PROFILES)
            wanted.add(name)
        if named := [self.quirk(name) for name in listed(names)]:
            return named
        if "all" in wanted:
            return list(self.quirks.values())
        return [quirk for quirk in self.quirks.values() if quirk.default or wanted.intersection(quirk.hosts)]

    def plan(self, case: str) -> Plan:
        return read_plan(case, self.quirk)

    def rulebook(self, levels: Mapping[str, str]) -> Rulebook:
        return Rulebook(self.rules, levels)


def _refuse_clash(kind: str, name: str, old: Callable[..., object], new: Callable[..., object]) -> None:
    def where(function: Callable[..., object]) -> str:
        return f"{inspect.getsourcefile(function)}:{function.__code__.co_firstlineno}"

    # A module that is imported twice declares the same thing twice.
    if where(old) != where(new):
        owner = "one of respkit's own" if old.__module__.startswith("respkit.") else f"already defined at {where(old)}"
        raise ValueError(f"The {kind} {name} is {owner}. Give the one at {where(new)} another name.")


_in_force = Catalogue(frozendict({each.name: each for each in QUIRKS}), REQUEST_RULES)


def in_force() -> Catalogue:
    """For a front to call once, and to pass in."""
    return _in_force


def quirk(
    stage: Stage, effect: Effect, sent_by: str, should: str, *, default: bool = True, **traits: Any
) -> Callable[[Callable[[Draft, int], None]], Quirk]:
    """Add a quirk of the project's own. It is in the default profile unless it says otherwise."""

    def declare(change: Callable[[Draft, int], None]) -> Quirk:
        global _in_force
        made = Quirk(change, stage, effect, sent_by, should, default=default, **traits)
        _in_force = _in_force.with_quirk(made)
        return made

    return declare


def rule(
    severity: Severity, fix: str, evidence: str = "this project", *, hosts: Iterable[str] = (), **traits: Any
) -> Callable[[Callable[[Context], Hits]], Rule]:
    """Add a request rule of the project's own. Without `hosts` it holds anywhere, and no recording excuses it."""

    def declare(check: Callable[[Context], Hits]) -> Rule:
        global _in_force
        made = rules.rule(severity, fix, evidence, hosts=tuple(listed(hosts)), **traits)(check)
        _in_force = _in_force.with_rule(made)
        return made

    return declare


def check_request(
    body: Json, *, url: str = f"{OPENAI_URL}/responses", history: Iterable[tuple[Json, Turn]] = ()
) -> list[Finding]:
    """Judge a request to create a response. `history` is the earlier (body, turn) pairs, of the same connection."""
    if not isinstance(body, dict):
        raise TypeError(f"check_request takes the body as a dict, not as {type(body).__name__}.")
    ledger = Ledger()
    for earlier, turn in history:
        ledger.add(as_dict(earlier), turn)
    on_socket = url.startswith("ws")
    if on_socket:
        body = {name: value for name, value in body.items() if name != "type"}
    carrier = Carrier(on_socket, has_seen_parent=on_socket)
    return list(in_force().rulebook({}).check(body, url, ledger, carrier).findings)
