"""A plan says which quirks to apply to which responses. The empty plan is the untouched recording."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from respkit.quirks.definition import Effect, Quirk

_USE = re.compile(r"(?:([1-9]\d*):)?([^:@]+)(?:@(\d+))?")


class Use(NamedTuple):
    """`number` is the response's, from 1. `form` picks among the quirk's forms, such as where to cut."""

    number: int
    quirk: Quirk
    form: int = 0

    @property
    def label(self) -> str:
        return f"{self.quirk.name}@{self.form}" if self.form else self.quirk.name

    @property
    def is_fault(self) -> bool:
        return self.quirk.effect is not Effect.same

    def __str__(self) -> str:
        return f"{self.number}:{self.label}"

    def clashes_with(self, other: Use) -> bool:
        """A response has at most one fault, so that it has one verdict."""
        if self.number != other.number:
            return False
        one, two = self.quirk, other.quirk
        return one is two or (self.is_fault and other.is_fault) or (bool(one.group) and one.group == two.group)


Plan = tuple[Use, ...]


def write_plan(plan: Plan) -> str:
    return "+".join(map(str, plan))


def read_plan(text: str, find: Callable[[str], Quirk]) -> Plan:
    plan = []
    for part in text.split("+"):
        found = _USE.fullmatch(part.strip())
        if not found:
            raise ValueError(f"Cannot read the case {text!r}. It looks like `1:cut_arguments@3+2:crlf`.")
        plan.append(Use(int(found[1] or 1), find(found[2]), int(found[3] or 0)))
    return tuple(plan)


def compatible(uses: Iterable[Use]) -> Plan:
    """Without those that clash with an earlier one."""
    kept: list[Use] = []
    for use in uses:
        if not any(map(use.clashes_with, kept)):
            kept.append(use)
    return tuple(kept)


def quirk_name(case: str) -> str:
    """Of a case that has one quirk."""
    return case.partition(":")[2].partition("@")[0]
