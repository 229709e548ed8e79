"""Runs the request rules, and holds what they all need to know."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from respkit.checks.ledger import Issued, Ledger
from respkit.checks.rules import OPENAI, REQUEST_RULES, Finding, Rule, Severity
from respkit.protocol import Turn
from respkit.protocol.grammar import input_items, kind_of
from respkit.protocol.models import OPENAI_URL, is_loopback, origin_of
from respkit.protocol.values import Json, as_dict, as_list, as_str, dicts, dumps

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


def check_request(
    body: Json, *, url: str = f"{OPENAI_URL}/responses", history: Iterable[tuple[Json, Turn]] = ()
) -> list[Finding]:
    """Judge a request to create a response. `history` is the earlier (body, turn) pairs."""
    if not isinstance(body, dict):
        raise TypeError(f"check_request takes the body as a dict, not as {type(body).__name__}.")
    ledger = Ledger()
    for earlier, turn in history:
        ledger.add(as_dict(earlier), turn)
    return run_rules(body, url, ledger)


def run_rules(body: Json, url: str, ledger: Ledger) -> list[Finding]:
    context = Context(body, url, ledger)
    # A model such as Qwen/Qwen3 is not OpenAI's, whatever the URL says.
    origin = "" if "/" in context.model else context.origin
    # Away from OpenAI its rules are about portability, unless the server is likely to stand in for it.
    elsewhere: Severity = "note"
    if _OPENAI_MODEL.match(context.model):
        elsewhere = "error" if is_loopback(origin) else "warning"
    findings = []
    for rule, here in _rules_for(origin):
        for hit in rule.check(context):
            findings.append(rule.finding(hit, "error" if here else elsewhere))
    return findings


@lru_cache(64)
def _rules_for(origin: str) -> list[tuple[Rule, bool]]:
    """Each rule that applies, and whether it is known to hold on this host."""
    known = [(rule, not rule.hosts or origin in rule.hosts) for rule in REQUEST_RULES.values()]
    return [(rule, here) for rule, here in known if here or OPENAI[0] in rule.hosts]
