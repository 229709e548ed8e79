"""The rules in force with the user's levels, and how evidence bears on a finding."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import cast, get_args

from msgspec import Struct

from respkit.checks.context import run_rules
from respkit.checks.rules import SECRET_RULE, Finding, RuleSet, Severity
from respkit.checks.streams import STREAM_RULES
from respkit.protocol.values import Json, unknown_name
from respkit.traffic.ledger import Carrier, Ledger

_HTTP = Carrier()


class Precedent(Struct, frozen=True):
    """A request that a real server answered. An error that it has too is no error."""

    body: Json
    carrier: Callable[[], Carrier] | None = None
    """None if it was carried as the request that is being checked."""


class Checked(Struct, frozen=True):
    findings: tuple[Finding, ...] = ()
    refusals: tuple[Finding, ...] = ()
    """The errors as they were before any precedent excused them."""

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


class Rulebook(Struct, frozen=True):
    rules: RuleSet
    levels: Mapping[str, str] = {}

    def __post_init__(self) -> None:
        for name, level in self.levels.items():
            known = [*self.rules, *STREAM_RULES, SECRET_RULE]
            if name not in known:
                raise unknown_name("rule", name, known)
            if level not in ("off", *get_args(Severity)):
                raise ValueError(f"Unknown level {level!r} for rule {name}. Use off, note, warning or error.")

    def check(
        self, body: Json, url: str, ledger: Ledger, carrier: Carrier = _HTTP, precedent: Precedent | None = None
    ) -> Checked:
        found = run_rules(body, url, ledger, carrier, self.rules)
        if not found:
            return Checked()
        refusals = [finding for finding in self.at_levels(found) if finding.severity == "error"]
        if refusals and precedent is not None:
            then = precedent.carrier() if precedent.carrier else carrier
            is_same = precedent.body is body and then == carrier
            shown = found if is_same else run_rules(precedent.body, url, ledger, then, self.rules)
            excused = set(map(without_indexes, shown))
            found = [self._excuse(finding) if without_indexes(finding) in excused else finding for finding in found]
        return Checked(tuple(self.at_levels(found)), tuple(refusals))

    def at_levels(self, findings: Iterable[Finding]) -> list[Finding]:
        kept = []
        for finding in findings:
            level = self.levels.get(finding.rule, finding.severity)
            if level != "off":
                kept.append(replace(finding, severity=cast(Severity, level)))
        return kept

    def _excuse(self, finding: Finding) -> Finding:
        # A rule that names no host is a policy. It makes no claim about a server, so no server can refute it.
        if finding.severity != "error" or not self.rules[finding.rule].hosts:
            return finding
        return replace(finding, severity="note", fix="The recording shows how the server answers this.")


def parse_levels(lines: Iterable[str]) -> dict[str, str]:
    """Settings written as `rule-name=level`."""
    return {name.strip(): level.strip() for name, _, level in (line.partition("=") for line in lines)}


def without_indexes(finding: Finding) -> tuple[str, str]:
    return finding.rule, re.sub(r"\[\d+\]", "", finding.path)
