"""The tools and output formats that a request offers, wherever it declares them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from respkit.checks.flaws import Flaw, value_flaws, within
from respkit.checks.rules import Hit
from respkit.protocol.table import SHAPES
from respkit.protocol.values import Json, as_dict, as_list, as_str, dumps, try_loads

# The items that declare tools.
DECLARING = frozenset({"additional_tools", "tool_search_output", "configuration_update"})


class Declared(NamedTuple):
    path: str
    tool: Json
    namespace: str = ""


@dataclass
class Offer:
    """An agent offers the same in each request, so all that follows from the offer alone is worked out once."""

    tools: list[Declared]
    formats: list[tuple[str, Json]]
    flaws: list[Flaw]
    """Those of the request's own `tools` and `text`."""
    features: frozenset[str]
    """Each type of tool, and `async` and `defer_loading` if a tool has them."""
    hits: dict[str, list[Hit]] = field(default_factory=dict)
    """By rule, for the rules that read nothing else."""


def offer_of(body: Json, declaring: list[tuple[int, Json]]) -> Offer:
    return _read(dumps([body.get("tools"), body.get("text"), declaring]))


@lru_cache(32)
def _read(encoded: bytes) -> Offer:
    tools, text, declaring = try_loads(encoded) or (None, None, [])
    declared = list(tools_in(tools, "tools"))
    formats = [("text.format", as_dict(as_dict(text).get("format")))]
    for index, item in declaring:
        declared += tools_of_item(item, f"input[{index}]")
        formats.append((f"input[{index}].text.format", as_dict(as_dict(item.get("text")).get("format"))))
    flaws: list[Flaw] = []
    for key, value in (("tools", tools), ("text", text)):
        if value is not None:
            flaws += within(value_flaws(value, SHAPES["request"].fields[key]), key)
    features = {as_str(each.tool.get("type")) for each in declared}
    features |= {flag for flag in ("async", "defer_loading") for each in declared if each.tool.get(flag) is True}
    return Offer(declared, formats, flaws, frozenset(features))


def tools_in(tools: Any, path: str, namespace: str = "") -> Iterator[Declared]:
    for index, tool in enumerate(as_list(tools)):
        yield from _with_members(tool, f"{path}[{index}]", namespace)


def tools_of_item(item: Json, path: str) -> Iterator[Declared]:
    tools = item.get("tools")
    yield from tools_in(tools, f"{path}.tools")
    for change in ("add", "replace"):
        for index, entry in enumerate(as_list(as_dict(tools).get(change))):
            yield from _with_members(as_dict(entry).get("definition"), f"{path}.tools.{change}[{index}].definition")


def _with_members(tool: Any, path: str, namespace: str = "") -> Iterator[Declared]:
    if isinstance(tool, dict):
        yield Declared(path, tool, namespace)
        if tool.get("type") == "namespace":
            yield from tools_in(tool.get("tools"), f"{path}.tools", as_str(tool.get("name")))
