"""Text that a stream delivers in pieces. A secret may be split among them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from respkit.protocol.values import Json, as_dict, dicts, dumps


@dataclass(frozen=True)
class Piece:
    holder: Json
    key: str
    event: Json
    """What has the piece's `logprobs`, which spell it out again."""

    @property
    def text(self) -> str:
        return str(self.holder[self.key])

    def rewrite(self, text: str) -> None:
        if text != self.text:
            self.holder[self.key] = text
            if self.event.get("logprobs"):
                self.event["logprobs"] = []


def texts_in(events: list[Json]) -> list[list[Piece]]:
    """The pieces of each text, in order."""
    texts: dict[bytes, list[Piece]] = defaultdict(list)
    for event in events:
        for text, piece in _pieces(event):
            if isinstance(piece.holder.get(piece.key), str):
                texts[dumps(text)].append(piece)
    return list(texts.values())


def _pieces(event: Json) -> Iterator[tuple[object, Piece]]:
    yield [event["type"], event.get("output_index", event.get("item_id"))], Piece(event, "delta", event)
    # Anthropic's Messages and Chat Completions are recorded too.
    if isinstance(event.get("delta"), dict):
        for key in ("text", "partial_json"):
            yield [key, event.get("index")], Piece(event["delta"], key, event)
    for choice in dicts(event.get("choices")):
        delta = as_dict(choice.get("delta"))
        yield [choice.get("index")], Piece(delta, "content", choice)
        for call in dicts(delta.get("tool_calls")):
            yield [choice.get("index"), call.get("index")], Piece(as_dict(call.get("function")), "arguments", choice)
