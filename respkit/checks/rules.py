"""What a rule and a finding are, and how evidence and settings bear on severity."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from respkit.protocol.values import printable, unknown_name

Severity = Literal["error", "warning", "note"]
Levels = Mapping[str, str]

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


@dataclass(frozen=True)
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

    def finding(self, hit: Hit, ceiling: Severity = "error") -> Finding:
        severity = max(hit.severity or self.severity, ceiling, key=get_args(Severity).index)
        path, message = (printable(text).replace("\n", "\\n") for text in hit[:2])
        return Finding(self.name, severity, path, message, self.fix)


REQUEST_RULES: dict[str, Rule] = {}
STREAM_RULES: dict[str, Rule] = {}
SECRET_RULE = "secret"
_Check = TypeVar("_Check", bound=Callable[[Any], Hits])


def rule(
    severity: Severity,
    fix: str,
    evidence: str = "bug reports",
    *,
    hosts: tuple[str, ...] = OPENAI,
    code: str | None = None,
    status: int = 400,
    registry: dict[str, Rule] = REQUEST_RULES,
) -> Callable[[_Check], _Check]:
    """Register a function as a rule. Its name and docstring are the rule's."""

    def register(check: _Check) -> _Check:
        name, about = check.__name__.replace("_", "-"), " ".join((check.__doc__ or "").split())
        registry[name] = Rule(name, about, severity, fix, evidence, hosts, check, code, status)
        return check

    return register


def validate_levels(levels: Levels) -> None:
    for name, level in levels.items():
        known = [*REQUEST_RULES, *STREAM_RULES, SECRET_RULE]
        if name not in known:
            raise unknown_name("rule", name, known)
        if level not in ("off", *get_args(Severity)):
            raise ValueError(f"Unknown level {level!r} for rule {name}. Use off, note, warning or error.")


def parse_levels(lines: Iterable[str]) -> dict[str, str]:
    """Settings written as `rule-name=level`."""
    levels = {name.strip(): level.strip() for name, _, level in (line.partition("=") for line in lines)}
    validate_levels(levels)
    return levels


def apply_levels(findings: list[Finding], levels: Levels) -> list[Finding]:
    changed: Iterator[tuple[Finding, Any]] = ((f, levels.get(f.rule, f.severity)) for f in findings)
    return [f if level == f.severity else replace(f, severity=level) for f, level in changed if level != "off"]


def excuse(findings: list[Finding], evidence: list[Finding]) -> list[Finding]:
    """An error is no error if a real server answered a request that has it too."""
    shown = {_shape(finding) for finding in evidence}
    return [
        replace(finding, severity="note", fix="The recording shows how the server answers this.")
        if finding.severity == "error" and _shape(finding) in shown
        else finding
        for finding in findings
    ]


def _shape(finding: Finding) -> tuple[str, str]:
    return finding.rule, re.sub(r"\[\d+\]", "", finding.path)
