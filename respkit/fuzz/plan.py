"""A plan says which quirks to apply to which responses. The empty plan is the untouched recording."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from respkit.checks.streams import check_response
from respkit.fuzz.quirk import QUIRKS, Draft, Effect, NotApplicable, Quirk, Stage, find
from respkit.protocol import Parser, sse
from respkit.protocol.emitter import emit, renumber
from respkit.protocol.values import Json, clone, dumps
from respkit.traffic import Exchange, Response

_USE = re.compile(r"(?:(\d+):)?([^:@]+)(?:@(\d+))?")


class Use(NamedTuple):
    """`place` counts from 0. `n` picks among the quirk's forms, such as where to cut."""

    place: int
    name: str
    n: int = 0

    @property
    def quirk(self) -> Quirk:
        return QUIRKS[self.name]

    def __str__(self) -> str:
        return f"{self.place + 1}:{self.name}" + (f"@{self.n}" if self.n else "")


Plan = tuple[Use, ...]


def write_plan(plan: Plan) -> str:
    return "+".join(map(str, plan))


def read_plan(text: str) -> Plan:
    plan = []
    for part in text.split("+"):
        found = _USE.fullmatch(part.strip())
        if not found:
            raise ValueError(f"Cannot read the case {text!r}. It looks like `1:cut_arguments@3+2:crlf`.")
        plan.append(Use(int(found[1] or 1) - 1, find(found[2]).name, int(found[3] or 0)))
    return tuple(plan)


def compatible(uses: Iterable[Use]) -> Plan:
    """Without those that clash with an earlier one. A plan has at most one fault, so that it has one verdict."""
    taken: set[object] = set()
    kept = []
    for use in uses:
        quirk = use.quirk
        claims: set[object] = {(use.place, use.name), (use.place, quirk.group or use.name)}
        claims |= set() if quirk.effect is Effect.same else {"fault"}
        if not claims & taken:
            taken |= claims
            kept.append(use)
    return tuple(kept)


@dataclass
class Altered:
    response: Response
    uses: Plan
    result: Json
    """The response object that the stream stands for."""
    cut_calls: list[Json]


class Original:
    """A finished exchange, prepared once for many alterations."""

    def __init__(self, exchange: Exchange, built_from: Json | None = None) -> None:
        self.exchange = exchange
        self._result = built_from or exchange.result
        response = exchange.response
        self.stream = response.streamed
        self._events = sse.events(response.body) if self.stream else []
        # Quirks find their way by indexes, so a stream that lacks them is emitted afresh.
        self._regular = not any(
            f.severity == "error" or f.rule == "sequence-numbers" for f in check_response(response.body)
        )
        said: dict[tuple[int, str], list[str]] = defaultdict(list)
        for delta in Parser().feed(response.body):
            said[delta.item, delta.kind].append(delta.text)
        self._pieces = {"".join(pieces): pieces for pieces in said.values()}

    @staticmethod
    def can_alter(exchange: Exchange) -> bool:
        whole = exchange.response.ending == "closed" and exchange.has_turn and not exchange.error
        return whole and exchange.strict and (exchange.request.creates or exchange.request.method == "GET")

    def alter(self, uses: Iterable[Use]) -> Altered:
        """Apply those that apply."""
        wanted = list(uses)
        while True:
            try:
                return self._apply(wanted)
            except _Skip as skip:
                wanted.remove(skip.use)

    def _apply(self, uses: list[Use]) -> Altered:
        exchange, order = self.exchange, list(QUIRKS)
        brought = {use._replace(name=use.quirk.also): use for use in uses if use.quirk.also}
        by_stage: dict[Stage, list[Use]] = defaultdict(list)
        for use in sorted({*uses, *brought}, key=lambda each: order.index(each.name)):
            by_stage[use.quirk.stage].append(use)
        wire = replace(exchange.response, headers=dict(exchange.response.headers), times=[])
        draft = Draft(exchange.request.fields, self.stream, clone(self._result), wire)
        reshaped = min(by_stage, default=Stage.wire)

        def run(stage: Stage) -> None:
            for use in by_stage[stage]:
                try:
                    if not (self.stream or use.quirk.json):
                        raise NotApplicable
                    use.quirk.change(draft, use.n)
                except NotApplicable:
                    if use in uses:
                        raise _Skip(use) from None

        run(Stage.response)
        result = clone(draft.response)
        if self.stream and reshaped < Stage.wire:
            afresh = reshaped is Stage.response or (reshaped < Stage.frames and not self._regular)
            draft.events = emit(draft.response, self._pieces) if afresh else clone(self._events)
        run(Stage.order)
        run(Stage.ending)
        if by_stage[Stage.order] or by_stage[Stage.ending]:
            renumber(draft.events)
        run(Stage.fields)
        if reshaped < Stage.wire:
            wire.frames = [sse.frame(event) for event in draft.events] if self.stream else [dumps(draft.response)]
        run(Stage.frames)
        run(Stage.wire)
        return Altered(draft.wire, tuple(uses), result, draft.cut_calls)

    def applicable(self, quirks: Iterable[Quirk], place: int = 0) -> list[Use]:
        """The sweep: each quirk that applies, in each of its forms."""
        uses = [Use(place, quirk.name, n) for quirk in quirks for n in quirk.sweep]
        return [use for use in uses if self.alter([use]).uses]


class _Skip(Exception):
    def __init__(self, use: Use) -> None:
        self.use = use
