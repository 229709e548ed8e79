"""Runs the request rules, and holds what they all need to know."""

import re
from collections import defaultdict
from collections.abc import Iterable

from respkit.checks.rules import Finding, Rule, Severity
from respkit.protocol.grammar import input_items, kind_of
from respkit.protocol.models import is_loopback, origin_of
from respkit.protocol.values import Json, as_dict, as_list, as_str, dicts, dumps
from respkit.traffic.ledger import Issued, Ledger

_OPENAI_MODEL = re.compile(r"gpt-\d|o\d|chatgpt-|codex-")


class Context:
    def __init__(self, body: Json, url: str, ledger: Ledger) -> None:
        self.body = body
        self.ledger = ledger
        self.origin = origin_of(url)
        self.model = as_str(body.get("model"))
        self.effort = as_str(as_dict(body.get("reasoning")).get("effort"))
        self.include = as_list(body.get("include"))
        self.stored = body.get("store") is not False
        self.on_server = bool(body.get("previous_response_id") or body.get("conversation"))
        self.previous = ledger.responses.get(as_str(body.get("previous_response_id")) or "none")
        self.tools = [(f"tools[{index}]", tool) for index, tool in enumerate(dicts(body.get("tools")))]
        self.declared = dumps([body.get("tools"), body.get("text")])
        self.items = input_items(body)
        self.kinds = [kind_of(item) for item in self.items]
        self.traced: list[tuple[int, Json, Issued]] = [
            (index, item, source) for index, item in enumerate(self.items) if (source := ledger.source(item))
        ]
        self.sources = {index: source for index, _, source in self.traced}
        self._by_kind: dict[str, list[tuple[int, Json]]] = defaultdict(list)
        for index, kind in enumerate(self.kinds):
            self._by_kind[kind].append((index, self.items[index]))

    def of(self, kind: str) -> list[tuple[int, Json]]:
        return self._by_kind.get(kind, [])


def run_rules(body: Json, url: str, ledger: Ledger, rules: Iterable[Rule]) -> list[Finding]:
    context = Context(body, url, ledger)
    # A model such as Qwen/Qwen3 is not OpenAI's, whatever the URL says.
    origin = "" if "/" in context.model else context.origin
    # Away from OpenAI its rules are about portability, unless the server is likely to stand in for it.
    elsewhere: Severity = "note"
    if _OPENAI_MODEL.match(context.model):
        elsewhere = "error" if is_loopback(origin) else "warning"
    findings = []
    for rule in rules:
        holds_here = not rule.hosts or origin in rule.hosts
        if holds_here or "openai" in rule.hosts:
            for hit in rule.check(context):
                findings.append(rule.finding(hit, "error" if holds_here else elsewhere))
    return findings
