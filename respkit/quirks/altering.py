"""Applies quirks to a response, stage by stage, and leaves as it was all that they do not name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from respkit.checks.streams import check_response
from respkit.protocol import Parser, sse
from respkit.protocol.emitter import emit, renumber
from respkit.protocol.grammar import TERMINAL, channels_of
from respkit.protocol.values import Json, as_dict, canonical, clone, dicts, dumps
from respkit.quirks.definition import Draft, Effect, NotApplicable, Over, Quirk, Stage
from respkit.quirks.plan import Plan, Use
from respkit.traffic import Exchange, Kind, Request, Response


@dataclass(frozen=True)
class Altered:
    response: Response
    uses: Plan
    result: Json
    """The response object that the stream stands for."""
    cut_calls: list[Json]


class _DoesNotApply(Exception):
    def __init__(self, use: Use) -> None:
        self.use = use


def can_alter(exchange: Exchange) -> bool:
    whole = exchange.response.ending == "closed" and exchange.has_turn and not exchange.error
    is_alterable = exchange.request.kind in (Kind.create, Kind.retrieve) or _steers(exchange.request)
    return whole and not exchange.teardown and is_alterable


def _steers(request: Request) -> bool:
    return request.on_socket and request.fields.get("type") == "response.steer"


def _can_have(request: Request, quirk: Quirk) -> bool:
    if request.warms_up:
        # A client may rightly ignore the failure of a warm-up.
        return quirk.over is Over.warm_up or (quirk.over is Over.socket and quirk.effect is Effect.same)
    if _steers(request):
        return quirk.over is Over.steer
    if request.on_socket:
        return quirk.over in (Over.anything, Over.socket, Over.handshake)
    return quirk.over in (Over.anything, Over.http)


class Original:
    """A finished exchange, prepared once for many alterations. `quirks` are all that are in force, in their order."""

    def __init__(self, exchange: Exchange, quirks: Mapping[str, Quirk], built_from: Json | None = None) -> None:
        self.exchange, self.quirks = exchange, quirks
        self._result = built_from or exchange.result
        self.stream = exchange.response.streamed
        self._events = sse.events(exchange.response.body) if self.stream else []

    def alter(self, uses: Iterable[Use]) -> Altered:
        """Apply those that apply."""
        wanted = list(uses)
        while True:
            try:
                return self._apply(wanted)
            except _DoesNotApply as skipped:
                wanted.remove(skipped.use)

    def applicable(self, quirks: Iterable[Quirk], number: int = 1) -> list[Use]:
        """Each quirk that applies, in each of its forms."""
        uses = [Use(number, quirk, form) for quirk in quirks for form in quirk.forms]
        return [use for use in uses if self.alter([use]).uses]

    def afresh(self) -> Response:
        """With no quirk, but emitted as it is for one."""
        frames = [sse.frame(event) for event in self._emit(clone(self._result))]
        return replace(self.exchange.response, frames=frames)

    def _apply(self, uses: list[Use]) -> Altered:
        brought = [use._replace(quirk=self.quirks[use.quirk.brings]) for use in uses if use.quirk.brings]
        brought = [use for use in brought if all(use.quirk is not each.quirk for each in uses)]
        order = list(self.quirks)
        by_stage: dict[Stage, list[Use]] = defaultdict(list)
        for use in sorted([*uses, *brought], key=lambda each: order.index(each.quirk.name)):
            by_stage[use.quirk.stage].append(use)
        first_stage = min(by_stage, default=Stage.wire)
        wire = replace(self.exchange.response, headers=dict(self.exchange.response.headers), times=[], gaps=[])
        draft = Draft(self.exchange.request.fields, self.stream, clone(self._result), wire)

        def run(stage: Stage) -> None:
            for use in by_stage[stage]:
                if not self._run(use, draft) and use in uses:
                    raise _DoesNotApply(use)

        run(Stage.response)
        result = clone(draft.response) if by_stage[Stage.response] else self._result
        if self.stream and first_stage < Stage.wire:
            # Quirks find their way by indexes, so a stream that lacks them is emitted afresh.
            afresh = first_stage is Stage.response or (first_stage < Stage.frames and not self._is_regular)
            draft.events = self._emit(draft.response) if afresh else clone(self._events)
        run(Stage.order)
        run(Stage.ending)
        if by_stage[Stage.order] or by_stage[Stage.ending]:
            renumber(draft.events)
        run(Stage.fields)
        if first_stage < Stage.wire:
            wire.frames = [sse.frame(event) for event in draft.events] if self.stream else [dumps(draft.response)]
        run(Stage.frames)
        run(Stage.wire)
        return Altered(draft.wire, tuple(uses), result, draft.cut_calls)

    def _run(self, use: Use, draft: Draft) -> bool:
        if not _can_have(self.exchange.request, use.quirk):
            return False
        if not (self.stream or use.quirk.unstreamed or use.quirk.stage is Stage.response):
            return False
        try:
            use.quirk.change(draft, use.form)
        except NotApplicable:
            return False
        return True

    def _emit(self, response: Json) -> list[Json]:
        """An item that has not changed keeps its recorded events, such as a hosted tool's progress."""
        recorded = {
            index: track
            for index, item in enumerate(dicts(response.get("output")))
            if (track := self._tracks.get(canonical(item)))
        }
        events: list[Json] = []
        for event in emit(response, self._pieces):
            index = event.get("output_index")
            if index not in recorded:
                events.append(event)
            elif track := recorded[index]:
                events += [each | {"output_index": index} for each in clone(track)]
                recorded[index] = []
        return renumber(events)

    @cached_property
    def _tracks(self) -> dict[bytes, list[Json]]:
        """The recorded events of each item."""
        events = [event for event in self._events if event["type"] not in TERMINAL]
        by_index: dict[object, list[Json]] = defaultdict(list)
        by_id: dict[object, list[Json]] = defaultdict(list)
        for event in events:
            by_index[str(event.get("output_index"))].append(event)
            by_id[str(event.get("item_id") or as_dict(event.get("item")).get("id"))].append(event)
        tracks = {}
        for index, item in enumerate(dicts(self._result.get("output"))):
            if self._is_regular:
                tracks[canonical(item)] = by_index[str(index)]
            elif item.get("id") and not channels_of(item):
                tracks[canonical(item)] = by_id[item["id"]]
        return tracks

    @cached_property
    def _is_regular(self) -> bool:
        findings = check_response(self.exchange.response.body)
        return not any(finding.severity == "error" or finding.rule == "sequence-numbers" for finding in findings)

    @cached_property
    def _pieces(self) -> dict[str, list[str]]:
        """The recorded deltas of each text."""
        said: dict[tuple[int, str], list[str]] = defaultdict(list)
        for delta in Parser().feed(self.exchange.response.body):
            said[delta.item, delta.kind].append(delta.text)
        return {"".join(pieces): pieces for pieces in said.values()}
