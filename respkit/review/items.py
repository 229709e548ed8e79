"""An input item as lines of a transcript: what the client chose, or how it differs from what the server issued."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from respkit.protocol.grammar import kind_of, message_text
from respkit.protocol.values import Json, try_loads
from respkit.review.layout import Layout, label
from respkit.review.mask import Mask
from respkit.traffic.ledger import Issued
from respkit.traffic.sameness import same

_PAIRED = ("id", "encrypted_content", "phase", "namespace")
UNSET = object()


def origin(number: int, index: int) -> str:
    return f"response {number}, output {index}"


@dataclass(frozen=True)
class ItemWriter:
    layout: Layout
    mask: Mask
    shows_white_space: bool

    def chosen(self, item: Json) -> list[str]:
        names = [label(item[key]) for key in ("type", "role") if key in item]
        fields = [self.layout.lines(label(key), item[key]) for key in sorted(item.keys() - {"type", "role"})]
        lines = [line for field in fields for line in field]
        joined = "  ".join([" ".join(names), *lines]).strip()
        short = len(lines) == 1 or (len(lines) == len(fields) and len(joined) < 120)
        return [joined] if short else [" ".join(names) or "item", *lines]

    def returned(self, item: Json, source: Issued) -> list[str]:
        issued = self.mask.apply(source.item)
        notes = [note for key in _PAIRED if (note := self._pairing(key, item, source))]
        rest = [{key: value for key, value in each.items() if key not in _PAIRED} for each in (item, issued)]
        changes = list(dict.fromkeys(self._changes("", *rest)))
        dropped = [path for path, change in changes if change is None]
        notes += [f"{path} {change}" for path, change in changes if change is not None]
        if dropped:
            notes.append(f"without {' '.join(dropped)}")
        name = f" {label(item['name'])}" if "name" in item else ""
        where = origin(source.number, source.index)
        return [f"{label(kind_of(item))}{name} from {where}: {', '.join(notes) or 'as issued'}"]

    def _pairing(self, key: str, item: Json, source: Issued) -> str:
        sent, issued = item.get(key), source.item.get(key)
        if key not in item:
            return f"{key} DROPPED" if issued else ""
        if not sent:
            return f"{key} {'DROPPED, ' if issued else ''}sent as {self.layout.inline(sent)}"
        event = source.blob_event(sent) if key == "encrypted_content" else "done" if sent == issued else None
        if event == "done" or (key == "id" and source.has_id(sent)):
            return f"{key} kept"
        if event:
            return f"{key} from the {event} event"
        # Another id or blob is new in each recording, so its value cannot be shown.
        return f"{key} CHANGED" + (f" to {self.layout.inline(sent)}" if key in ("phase", "namespace") else "")

    def _changes(self, path: str, sent: Any, issued: Any) -> Iterator[tuple[str, str | None]]:
        """How an item differs from the one issued, in terms that do not depend on the model's wording."""
        if same(sent, issued):
            return
        if isinstance(sent, dict) and isinstance(issued, dict):
            for key in sorted(sent.keys() | issued.keys()):
                inner = f"{path}.{label(key)}" if path else label(key)
                if key not in sent:
                    yield inner, None
                else:
                    yield from self._changes(inner, sent[key], issued.get(key, UNSET))
        elif isinstance(sent, list) and isinstance(issued, list) and len(sent) == len(issued):
            for new, old in zip(sent, issued, strict=True):
                yield from self._changes(path, new, old)
        elif isinstance(sent, str) and isinstance(issued, str) and sent.strip() == issued.strip():
            if self.shows_white_space:
                yield path, "with other white space"
        elif isinstance(sent, str) and isinstance(issued, str) and try_loads(sent) == try_loads(issued) is not None:
            yield path, "reformatted"
        elif isinstance(sent, str) and sent.strip() == message_text({"content": issued}).strip() != "":
            respaced = self.shows_white_space and sent != message_text({"content": issued})
            yield path, "as plain text, with other white space" if respaced else "as plain text"
        else:
            verb = "sent as" if issued is UNSET or not sent else "CHANGED to"
            yield path, f"{verb} {self.layout.inline(sent)}"
