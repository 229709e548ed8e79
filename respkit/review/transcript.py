"""The snapshot: all that the client chose, and what the server issued by where it came from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from respkit.protocol.grammar import UNFINISHED, input_items, kind_of, message_text, parts_of
from respkit.protocol.values import Json, as_dict, as_str, canonical, printable, try_loads
from respkit.review.layout import Layout, label
from respkit.review.mask import Mask
from respkit.traffic import Exchange
from respkit.traffic.ledger import Issued, Ledger

HEADER = "respkit snapshot 1"
_PINNED = ("include", "store")
_PAIRED = ("id", "encrypted_content", "phase", "namespace")
_UNSET = object()


@dataclass
class _Shown:
    number: int
    body: Json
    items: list[Json]


def transcript(exchanges: list[Exchange], mask: Mask | None = None, *, wording: bool = False) -> str:
    """`wording` adds what the model said, which a snapshot leaves out."""
    writer = _Writer(mask or Mask(), wording)
    # How often a client has to poll is up to the server.
    polls = {id(e) for e in exchanges if e.request.method == "GET" and e.has_turn and e.turn.status in UNFINISHED}
    return "\n".join(writer.lines([e for e in exchanges if id(e) not in polls or e.response.streamed])) + "\n"


def conversation_key(body: Any) -> bytes:
    """The same for each request of a conversation that is sent whole."""
    first = next((item for item in input_items(body) if item.get("role") == "user"), None)
    return canonical(first)


class _Writer:
    def __init__(self, mask: Mask, wording: bool) -> None:
        self.mask, self.wording = mask, wording
        self.layout = Layout()
        self.ledger = Ledger()
        self.latest: dict[bytes | None, _Shown] = {}

    def lines(self, exchanges: list[Exchange]) -> Iterator[str]:
        bodies: list[Json] = [self.mask.apply(e.request.fields) if e.strict else {} for e in exchanges]
        creating = [body for body, e in zip(bodies, exchanges, strict=True) if e.strict and e.request.creates]
        usual = {key: Counter(self._setting(key, body)[0] for body in creating).most_common(1) for key in _PINNED}
        pinned = {key: counts[0][0] for key, counts in usual.items() if counts}
        yield HEADER
        if pinned:
            yield from (
                "",
                "each request, unless it says otherwise",
                *(f"  {line}" for line in pinned.values()),
            )
        number = 0
        for exchange, body in zip(exchanges, bodies, strict=True):
            if exchange.strict:
                number += 1
                yield ""
                yield f"request {number}  {printable(exchange.request.method)} {self._target(exchange)}"
                for line in self._request(number, exchange, body, pinned if exchange.request.creates else {}):
                    yield f"  {line}"
                yield from self._response(number, exchange, body)
            elif not exchange.teardown and not exchange.response.streamed:
                made = as_dict(try_loads(exchange.response.body))
                self.layout.name_id(made.get("id"), f"id of a {label(made.get('object'))}")

    def _target(self, exchange: Exchange) -> str:
        parts = exchange.request.parts
        query = "&".join(f"{key}={self.layout.string(value)}" for key, value in sorted(parse_qsl(parts.query)))
        path = "/".join(map(self.layout.string, parts.path.split("/")))
        return printable(self.mask.apply(path + (f"?{query}" if query else ""))).replace("\n", "%0A")

    def _setting(self, key: str, body: Json) -> list[str]:
        if key not in body:
            return [f"{label(key)}: (unset)"]
        return (
            [f"{key}: {self.layout.inline(body[key])}"] if key in _PINNED else self.layout.lines(label(key), body[key])
        )

    def _request(self, number: int, exchange: Exchange, body: Json, pinned: dict[str, str]) -> Iterator[str]:
        request = exchange.request
        if not body:
            if request.body:
                yield from self.layout.lines("body", request.body.decode(errors="replace"))
            return
        key = conversation_key(body)
        base = self.latest.get(key) or self.latest.get(None)
        given = body.get("input")
        listed = bool(given) and isinstance(given, list) and all(isinstance(item, dict) for item in given)
        shown = self.latest[key] = self.latest[None] = _Shown(number, body, input_items(body) if listed else [])
        before = base.body if base else {}
        if base:
            yield f"settings as request {base.number}"
        for name in sorted((body.keys() | before.keys() | pinned.keys()) - {"input"}, key=lambda n: (n != "model", n)):
            if name in pinned:
                yield from (line for line in self._setting(name, body) if line != pinned[name])
            elif name == "previous_response_id" or not _same(body.get(name, _UNSET), before.get(name, _UNSET)):
                yield from self._setting(name, body)
        if listed:
            yield "input:"
            yield from (f"  {line}" for line in self._input(shown, base))
        else:
            yield from self._setting("input", body)

    def _input(self, shown: _Shown, base: _Shown | None) -> Iterator[str]:
        items, earlier = shown.items, base.items if base else []
        shared, changed = 0, []
        for old, new in zip(earlier, items, strict=False):
            if old != new:
                if self._identity(old) != self._identity(new):
                    break
                changed.append(shared)
            shared += 1
        if base and shared > len(changed):
            yield f"{'0' if shared == 1 else f'0-{shared - 1}':<3}  as request {base.number}"
        sources = set()
        for index in [*changed, *range(shared, len(items))]:
            source = self.ledger.source(items[index])
            if source and index >= shared:
                sources.add(source)
            first, *rest = self._returned(items[index], source) if source else self._chosen(items[index])
            yield f"{index:<3}  {first}"
            yield from (f"       {line}" for line in rest)
        dropped = {source.reasoning for source in sources if source.reasoning} - sources
        for reasoning in sorted(dropped, key=lambda issued: (issued.number, issued.index)):
            yield f"-    reasoning from {_place(reasoning)} NOT SENT"

    def _identity(self, item: Json) -> object:
        source = self.ledger.source(item)
        return source or (kind_of(item), item.get("role"), item.get("call_id"))

    def _chosen(self, item: Json) -> list[str]:
        names = [label(item[key]) for key in ("type", "role") if key in item]
        fields = [self.layout.lines(label(key), item[key]) for key in sorted(item.keys() - {"type", "role"})]
        lines = [line for field in fields for line in field]
        joined = "  ".join([" ".join(names), *lines]).strip()
        short = len(lines) == 1 or (len(lines) == len(fields) and len(joined) < 120)
        return [joined] if short else [" ".join(names) or "item", *lines]

    def _returned(self, item: Json, source: Issued) -> list[str]:
        issued = self.mask.apply(source.item)
        notes = [note for key in _PAIRED if (note := self._pairing(key, item, source))]
        rest = [{key: value for key, value in each.items() if key not in _PAIRED} for each in (item, issued)]
        changes = list(dict.fromkeys(self._changes("", *rest)))
        dropped = [path for path, change in changes if change is None]
        notes += [f"{path} {change}" for path, change in changes if change is not None]
        notes += [f"without {' '.join(dropped)}"] if dropped else []
        name = f" {label(item['name'])}" if "name" in item else ""
        return [f"{label(kind_of(item))}{name} from {_place(source)}: {', '.join(notes) or 'as issued'}"]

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
        if sent == issued:
            return
        if isinstance(sent, dict) and isinstance(issued, dict):
            for key in sorted(sent.keys() | issued.keys()):
                inner = f"{path}.{label(key)}" if path else label(key)
                if key not in sent:
                    yield inner, None
                else:
                    yield from self._changes(inner, sent[key], issued.get(key, _UNSET))
        elif isinstance(sent, list) and isinstance(issued, list) and len(sent) == len(issued):
            for new, old in zip(sent, issued, strict=True):
                yield from self._changes(path, new, old)
        elif isinstance(sent, str) and isinstance(issued, str) and sent.strip() == issued.strip():
            return
        elif isinstance(sent, str) and isinstance(issued, str) and try_loads(sent) == try_loads(issued) is not None:
            yield path, "reformatted"
        elif isinstance(sent, str) and sent.strip() == message_text({"content": issued}).strip() != "":
            yield path, "as plain text"
        else:
            yield (
                path,
                f"{'sent as' if issued is _UNSET or not sent else 'CHANGED to'} {self.layout.inline(sent)}",
            )

    def _response(self, number: int, exchange: Exchange, body: Json) -> Iterator[str]:
        response, turn = exchange.response, exchange.turn
        if not exchange.has_turn:
            code = exchange.error.code if exchange.error else None
            yield f"response {number}  HTTP {response.status or 'no answer'}" + (f" {label(code)}" if code else "")
            return
        ending = label(exchange.error.code or turn.status) if exchange.error else turn.stop_reason.value
        # How much of a cut stream arrived differs from run to run.
        items = [] if response.ending == "abandoned" else [_outline(item) for item in turn.items]
        ending = ending if response.ending == "closed" else response.ending
        yield f"response {number}  {ending}: {', '.join(items)}".rstrip(": ")
        self.layout.name_id(turn.id, f"id of response {number}")
        self.layout.name_id(as_dict(exchange.result.get("conversation")).get("id"), "id of a conversation")
        for issued in self.ledger.add(body, turn, number):
            item, place = issued.item, _place(issued)
            said = message_text(item) or as_str(item.get("arguments"))
            if self.wording and said:
                yield from (f"  {line}" for line in Layout().lines(f"output[{issued.index}]", said))
            self.layout.name_text(message_text(item), f"text of {place}")
            for key in ("id", "call_id", "container_id", "encrypted_content"):
                self.layout.name_id(item.get(key), place if key == "call_id" else f"{key} of {place}")


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _place(issued: Issued) -> str:
    return f"response {issued.number}, output {issued.index}"


def _outline(item: Json) -> str:
    refusal = any(part.get("type") == "refusal" for part in parts_of(item))
    detail = "refusal" if refusal else item.get("name") or item.get("phase")
    return label(kind_of(item)) + (f" {label(detail)}" if detail else "")
