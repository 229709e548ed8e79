"""A token budget that all the processes of one run share, through a file of one line a call."""

import re
from copy import replace
from dataclasses import dataclass
from pathlib import Path

import msgspec

from respkit.protocol import Turn, Usage
from respkit.protocol.grammar import TEXT_ITEMS, kind_of
from respkit.protocol.values import Json, as_dict
from respkit.traffic import Exchange


def _priced_fields(item: Json) -> Json:
    """What a hosted tool's fee depends on, and nothing that it was asked or has found."""
    priced = {key: item[key] for key in ("type", "status", "container_id", "environment") if key in item}
    return priced | {"action": {"type": as_dict(item.get("action")).get("type", "search")}}


@dataclass(frozen=True)
class Budget:
    path: Path
    limit: int
    """In tokens. 0 means no limit."""

    def charge(self, exchange: Exchange) -> None:
        turn, usage = exchange.turn, exchange.turn.usage
        if not exchange.request.route:
            # Embeddings and Chat Completions have other names for the counts.
            found = re.findall(rb'"(prompt|completion)_tokens": ?(\d+)', exchange.response.body)
            usage = Usage(*(int(dict(found).get(name, 0)) for name in (b"prompt", b"completion")))
        elif exchange.response.ok and exchange.request.creates and usage == Usage():
            # A cut stream reports no usage but is paid for. Four bytes to a token is a rough guess.
            usage = Usage(len(exchange.request.body) // 4, len(msgspec.json.encode(turn.items)) // 4)
        model = turn.model or str(exchange.request.fields.get("model", ""))
        hosted = [_priced_fields(item) for item in turn.items if kind_of(item) not in TEXT_ITEMS]
        call = replace(turn, items=hosted, usage=usage, model=model, error_message=None, sightings=[])
        with self.path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(call) + b"\n")

    def calls(self) -> list[Turn]:
        whole_lines = self.path.read_bytes().rpartition(b"\n")[0]
        return msgspec.json.Decoder(Turn).decode_lines(whole_lines)

    def paid(self) -> list[Turn]:
        """Polling reports one response many times. Its last report counts."""
        return list({call.id or index: call for index, call in enumerate(self.calls())}.values())

    def spent(self) -> int:
        return sum(call.usage.prompt + call.usage.output for call in self.paid())
