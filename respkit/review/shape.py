"""The shape of responses, without ids or wording, to see how a server has drifted from a recording."""

from collections.abc import Iterator
from typing import Any

from respkit.protocol import sse
from respkit.protocol.values import as_dict, printable
from respkit.traffic import Exchange

# These hold the client's own keys, or items, whose shape is taken by their type.
_CLOSED = ("metadata", "tools", "text", "prompt", "output", "item")


def drift(recorded: list[Exchange], live: list[Exchange]) -> list[str]:
    old, new = _shape(recorded), _shape(live)
    lines = [f"{sign} {name}" for sign, a, b in (("+", new, old), ("-", old, new)) for name in a.keys() - b.keys()]
    for name in old.keys() & new.keys():
        for sign, paths in (("+", new[name] - old[name]), ("-", old[name] - new[name])):
            lines += [f"{sign} field {path} of {name}" for path in paths if path.rpartition(".")[0] not in paths]
    return [printable(line) for line in sorted(lines)]


def _shape(exchanges: list[Exchange]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for exchange in exchanges:
        if not exchange.request.route or exchange.teardown:
            continue
        named: list[tuple[str, Any]] = [(f"status {exchange.response.status}", {})]
        if exchange.has_turn:
            named += [("the response", exchange.result)]
            named += [(f"item {item.get('type')}", item) for item in exchange.turn.items]
            named += [(f"event {e['type']}", e | {"response": None}) for e in sse.events(exchange.response.body)]
        for name, value in named:
            found.setdefault(name, set()).update(_paths(value, ""))
    return found


def _paths(value: Any, prefix: str) -> Iterator[str]:
    for each in value if isinstance(value, list) else [value]:
        for key, inner in as_dict(each).items():
            yield prefix + key
            if key not in _CLOSED:
                yield from _paths(inner, f"{prefix}{key}.")
