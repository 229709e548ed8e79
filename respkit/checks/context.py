"""Runs the request rules, and holds what they all need to know."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from respkit.checks.flaws import Flaw, object_flaws, unknown_value, within
from respkit.checks.offer import DECLARING, offer_of
from respkit.checks.rules import Finding, RuleSet, Severity
from respkit.protocol.grammar import call_key, input_items, kind_of
from respkit.protocol.models import is_listed, is_loopback, origin_of
from respkit.protocol.table import ITEMS, SHAPES
from respkit.protocol.values import Json, as_dict, as_list, as_str
from respkit.traffic.ledger import Carrier, Chain, Issued, Ledger

_OPENAI_MODEL = re.compile(r"gpt-\d|o\d|chatgpt-|codex-")
_ITEM_SHAPES = {kind: SHAPES[f"item.{kind}"] for kind in ITEMS}
_PAIRED = {name for kind, item in ITEMS.items() if item.answer for name in (kind, item.answer)}
SOCKET_FIELDS = ("stream_id", "generate")
_PARTS = {"message": "content", "function_call_output": "output", "custom_tool_call_output": "output"}


class Part(NamedTuple):
    path: str
    item: Json
    part: Json


class Paired(NamedTuple):
    """A call or an output. `position` is None for a call that the server holds."""

    position: int | None
    kind: str
    key: str
    item: Json


class Effort(NamedTuple):
    level: str
    certain: bool
    """False if an update that we have not seen may have changed it."""


class Context:
    def __init__(self, body: Json, url: str, ledger: Ledger, carrier: Carrier) -> None:
        self.body = body
        self.url = url
        self.ledger = ledger
        self.carrier = carrier
        self.origin = origin_of(url)
        self.compacting = _is_compaction(url)
        self.model = as_str(body.get("model"))
        self.effort = as_str(as_dict(body.get("reasoning")).get("effort"))
        """The request's own. An update may override it: see `effort_in_force`."""
        self.include = as_list(body.get("include"))
        self.stored = body.get("store") is not False
        self.on_server = bool(body.get("previous_response_id") or body.get("conversation"))
        self.previous = ledger.responses.get(as_str(body.get("previous_response_id")) or "none")
        self.items = input_items(body)
        self.kinds: list[str] = []
        self.traced: list[tuple[int, Json, Issued]] = []
        self.sources: dict[int, Issued] = {}
        self.changed: list[tuple[int, Json, Issued]] = []
        """The traced items that do not go back as they came, or not to where they came from."""
        self.paired: list[Paired] = []
        """The calls and outputs. A reference counts as the item that it stands for."""
        self.flaws: list[Flaw] = []
        self.parts: list[Part] = []
        """The content parts, but for text in its usual place."""
        self._by_kind: dict[str, list[tuple[int, Json]]] = defaultdict(list)
        self._read_items()
        declaring = [] if DECLARING.isdisjoint(self._by_kind) else self.of_any(DECLARING)
        self.offer = offer_of(body, declaring)
        shape = SHAPES["compact" if self.compacting else "request"]
        # The offer and the items have had their turn.
        skip = ("tools", "text", "input") if isinstance(body.get("input"), list | tuple) else ("tools", "text")
        self.flaws += object_flaws(body, shape, (*skip, *SOCKET_FIELDS)) + self.offer.flaws

    def of(self, kind: str) -> list[tuple[int, Json]]:
        return self._by_kind.get(kind, [])

    def of_any(self, kinds: Iterable[str]) -> list[tuple[int, Json]]:
        return sorted((entry for kind in kinds for entry in self.of(kind)), key=lambda entry: entry[0])

    def topics(self) -> set[str]:
        """What a rule's `when` can name."""
        topics = {*self._by_kind, *self.offer.features}
        # `reasoning` is the request's field. The item of that name is `reasoning_item`.
        if "reasoning" in topics:
            topics.remove("reasoning")
            topics.add("reasoning_item")
        topics.update(self.body)
        if self.carrier.on_socket:
            topics.add("socket")
        if self.traced:
            topics.add("traced")
        if self.changed:
            topics.add("changed")
        if self.paired:
            topics.add("paired")
        if self.flaws:
            topics.add("flaws")
        if self.parts:
            topics.add("parts")
        return topics

    @property
    def tools(self) -> list[tuple[str, Json]]:
        """Each tool with its path, also those in a namespace or in an item."""
        return [(each.path, each.tool) for each in self.offer.tools]

    @property
    def blobs(self) -> list[tuple[int, Json, Issued]]:
        """The changed items that have `encrypted_content`."""
        return [each for each in self.changed if each[1].get("encrypted_content")]

    @property
    def known_model(self) -> str:
        """The model's name, or nothing where the name says nothing: an Azure deployment is named by its owner."""
        return "" if self.origin == "azure" and not is_listed(self.model) else self.model

    @property
    def model_level(self) -> Severity | None:
        """The level of a hit that rests on what the model is. A deployment named gpt-5 may run another model."""
        return "warning" if self.origin == "azure" else None

    @cached_property
    def chain(self) -> Chain:
        """It grows with the conversation, so rules ask for it only when the request alone looks wrong."""
        return self.ledger.chain(self.body)

    def effort_in_force(self) -> Effort:
        for item in reversed(self.chain.items + self.items):
            if item.get("type") == "configuration_update" and (level := as_dict(item.get("reasoning")).get("effort")):
                return Effort(as_str(level), True)
        return Effort(self.effort, self.chain.whole)

    def issued_here(self, index: int) -> Json | None:
        """The item as it was issued, if the API that gets this request issued it."""
        source = self.sources.get(index)
        return source.item if source and source.turn.origin == self.origin else None

    def _read_items(self) -> None:
        for index, item in enumerate(self.items):
            kind = kind_of(item)
            self.kinds.append(kind)
            self._by_kind[kind].append((index, item))
            if kind in _PAIRED:
                self.paired.append(Paired(index, kind, call_key(item), item))
            source = self.ledger.source(item)
            is_as_issued = source is not None and item == source.item and source.turn.origin == self.origin
            if source:
                self._trace(index, item, source)
                if not is_as_issued:
                    self.changed.append((index, item, source))
            # A server takes back what it issued. An odd name is the exception: the model made that up.
            if not is_as_issued or _has_odd_name(item):
                self._inspect(index, item, kind)

    def _trace(self, index: int, item: Json, source: Issued) -> None:
        self.traced.append((index, item, source))
        self.sources[index] = source
        if self.kinds[index] == "item_reference" and kind_of(source.item) in _PAIRED:
            self.paired.append(Paired(index, kind_of(source.item), call_key(source.item), source.item))

    def _inspect(self, index: int, item: Json, kind: str) -> None:
        if flaws := _item_flaws(item, kind):
            self.flaws += within(self._not_issued(flaws, index), "input", index)
        if kind in _PARTS and isinstance(parts := item.get(_PARTS[kind]), list):
            usual = "output_text" if item.get("role") == "assistant" else "input_text"
            for position, part in enumerate(parts):
                if isinstance(part, dict) and part.get("type") != usual:
                    self.parts.append(Part(f"input[{index}].{_PARTS[kind]}[{position}]", item, part))

    def _not_issued(self, flaws: list[Flaw], index: int) -> list[Flaw]:
        """Without the flaws of fields that go back as they came."""
        issued = self.issued_here(index)
        if issued is None:
            return flaws
        kept = []
        for flaw in flaws:
            key = str(flaw.place[0])
            if (key in issued, issued.get(key)) != (key in self.items[index], self.items[index].get(key)):
                kept.append(flaw)
            elif flaw.fault == "pattern":
                kept.append(flaw._replace(certain=False))
        return kept


def _has_odd_name(item: Json) -> bool:
    return "name" in item and not as_str(item["name"]).isidentifier()


def _item_flaws(item: Json, kind: str) -> list[Flaw]:
    if kind == "item_reference" and "type" not in item and "id" not in item:
        return [Flaw("missing", ("type",), "Missing required parameter: '{path}'. An item needs a type or a role.")]
    if kind not in _ITEM_SHAPES:
        return [unknown_value(("type",), kind)]
    return object_flaws(item, _ITEM_SHAPES[kind])


@lru_cache(256)
def _is_compaction(url: str) -> bool:
    return urlsplit(url).path.rstrip("/").endswith("/responses/compact")


def run_rules(body: Json, url: str, ledger: Ledger, carrier: Carrier, rules: RuleSet) -> list[Finding]:
    context = Context(body, url, ledger, carrier)
    # A model such as Qwen/Qwen3 is not OpenAI's, whatever the URL says.
    origin = "" if "/" in context.model else context.origin
    # Away from OpenAI its rules are about portability, unless the server is likely to stand in for it.
    elsewhere: Severity = "note"
    if _OPENAI_MODEL.match(context.model):
        elsewhere = "error" if is_loopback(origin) else "warning"
    findings = []
    for rule in rules.concerned(frozenset(context.topics()), origin, context.compacting):
        for hit in rule.check(context):
            findings.append(rule.finding(hit, "error" if rule.holds_at(origin) else elsewhere))
    return findings
