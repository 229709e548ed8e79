"""The snapshot: all that the client chose, and what the server issued by where it came from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from respkit.protocol import sse
from respkit.protocol.grammar import RESULTS, call_key, input_items, kind_of, message_text, parts_of
from respkit.protocol.models import is_loopback, origin_of
from respkit.protocol.values import Json, as_dict, as_str, canonical, dicts, listed, printable, try_loads
from respkit.review.items import UNSET, ItemWriter, origin
from respkit.review.layout import Layout, label
from respkit.review.mask import Mask
from respkit.traffic import Exchange, Request
from respkit.traffic.conversation import Moment, walk
from respkit.traffic.ledger import Ledger
from respkit.traffic.messages import message_type
from respkit.traffic.request import responses_suffix
from respkit.traffic.sameness import JUDGED_HEADERS, same

HEADER = "respkit snapshot"
VERSION = 2
TEARDOWN = "after the test's body"
_PINNED = ("include", "store")


@dataclass(frozen=True)
class Style:
    version: int = VERSION
    headers: tuple[str, ...] = JUDGED_HEADERS
    sort_properties: bool = False
    wording: bool = False
    """Adds what the model said, which a snapshot leaves out."""


SNAPSHOT = Style()
FORMAT_1 = Style(version=1, headers=(), sort_properties=True)


def transcript(exchanges: list[Exchange], mask: Mask | None = None, style: Style = SNAPSHOT) -> str:
    if style.version == 1:
        exchanges = list(map(_with_format_1_route, exchanges))
    exchanges = _without_polls([exchange for exchange in exchanges if not exchange.opened_socket])
    return "\n".join(_Writer(mask or Mask(), style).lines(exchanges)) + "\n"


def last_request(exchanges: list[Exchange], mask: Mask) -> str:
    """The last request by itself, with what the earlier responses issued named as in a snapshot."""
    return "\n".join(_Writer(mask, SNAPSHOT).last_request(exchanges))


def in_format_1(exchange: Exchange) -> bool:
    """Format 1 held the test's body's requests to any path that ends like a Responses route, and no others."""
    return bool(responses_suffix(exchange.request.parts.path)) and not exchange.teardown


def _with_format_1_route(exchange: Exchange) -> Exchange:
    request = copy(exchange.request)
    request.route = responses_suffix(request.parts.path)
    return exchange.answering(request)


def conversation_key(body: Any) -> bytes:
    """The same for each request of a conversation that is sent whole."""
    first = next((item for item in input_items(body) if item.get("role") == "user"), None)
    return canonical(first)


def _without_polls(exchanges: list[Exchange]) -> list[Exchange]:
    """How often a client has to poll is up to the server."""
    kept: list[Exchange] = []
    for exchange in exchanges:
        request = exchange.request
        if request.only_reads and exchange.has_turn and not exchange.finished and not exchange.response.streamed:
            continue
        if request.only_reads and not request.route and kept and _asks_again(exchange, kept[-1]):
            kept.pop()
        kept.append(exchange)
    return kept


def _asks_again(exchange: Exchange, earlier: Exchange) -> bool:
    request, before = exchange.request, earlier.request
    return (request.method, request.url, exchange.teardown) == (before.method, before.url, earlier.teardown)


@dataclass(frozen=True)
class _Shown:
    number: int
    body: Json
    items: list[Json]


class _Writer:
    def __init__(self, mask: Mask, style: Style) -> None:
        self._mask, self._style = mask, style
        self._layout = Layout(sort_properties=style.sort_properties)
        self._items = ItemWriter(self._layout, mask, shows_white_space=style.version > 1)
        self._by_conversation: dict[bytes, _Shown] = {}
        self._latest: _Shown | None = None
        self._connections: dict[int, int] = {}

    def lines(self, exchanges: list[Exchange]) -> Iterator[str]:
        bodies = [self._mask.apply(exchange.request.payload) for exchange in exchanges]
        pinned = self._usual_settings(exchanges, bodies)
        yield f"{HEADER} {self._style.version}"
        if pinned:
            yield from ("", "each request, unless it says otherwise")
            yield from _indented(pinned.values())
        api_hosts = {_host(exchange) for exchange in exchanges if exchange.request.route}
        others = 0
        in_teardown = False
        for moment, body in zip(walk(exchanges), bodies, strict=True):
            exchange = moment.exchange
            if self._style.version == 1 and not in_format_1(exchange):
                self._name_made_object(exchange, "")
                continue
            if exchange.teardown and not in_teardown:
                in_teardown = True
                yield from ("", TEARDOWN)
            yield ""
            if exchange.request.route:
                yield from self._request(moment, body, pinned if exchange.request.creates else {})
                yield from self._response(moment.number, exchange)
                if close := exchange.response.close:
                    yield f"the server closes the connection, with code {close.code}"
            else:
                others += 1
                yield from self._other_call(others, exchange, body, api_hosts)

    def last_request(self, exchanges: list[Exchange]) -> Iterator[str]:
        for count, moment in enumerate(walk(exchanges), 1):
            if count < len(exchanges):
                # Writing a response names what it issued.
                list(self._response(moment.number, moment.exchange))
            else:
                yield from self._request(moment, self._mask.apply(moment.exchange.request.payload), {})

    def _usual_settings(self, exchanges: list[Exchange], bodies: list[Any]) -> dict[str, str]:
        pairs = zip(exchanges, bodies, strict=True)
        creating = [as_dict(body) for exchange, body in pairs if exchange.request.creates and not exchange.teardown]
        if not creating:
            return {}
        return {key: Counter(self._setting(key, body)[0] for body in creating).most_common(1)[0][0] for key in _PINNED}

    def _request(self, moment: Moment, body: Any, pinned: dict[str, str]) -> Iterator[str]:
        number, request = moment.number, moment.exchange.request
        if request.on_socket:
            connection = self._connections.setdefault(request.connection, len(self._connections) + 1)
            kind = printable(message_type(request)).replace("\n", " ")
            yield f"request {number}  {kind} on connection {connection} to {self._target(request)}"
        else:
            yield f"request {number}  {printable(request.method)} {self._target(request)}"
        yield from _indented(self._headers(request))
        if body and isinstance(body, dict) and request.method == "SEND":
            yield from _indented(self._fields({key: value for key, value in body.items() if key != "type"}))
        elif body and isinstance(body, dict):
            yield from _indented(self._settings_and_input(number, body, pinned, moment.ledger))
        elif request.body:
            yield from _indented(self._layout.lines("body", request.body.decode(errors="replace")))

    def _other_call(self, number: int, exchange: Exchange, body: Any, api_hosts: set[str]) -> Iterator[str]:
        request, host = exchange.request, _host(exchange)
        # A test that was recorded with a base URL replays without one.
        if host in api_hosts or is_loopback(host) or origin_of(exchange.answered_at) in ("openai", "azure"):
            host = ""
        method = "upgrade" if request.opens_socket else printable(request.method)
        yield f"other request {number}  {method} {printable(host)}{self._target(request)}"
        yield from _indented(self._headers(request))
        if body and isinstance(body, dict):
            yield from _indented(self._fields(body))
        elif request.body:
            yield from _indented(self._layout.lines("body", body))
        yield f"other response {number}  HTTP {exchange.response.status or 'no answer'}"
        self._name_made_object(exchange, f"id in other response {number}")

    def _fields(self, body: Json) -> Iterator[str]:
        return (line for key in sorted(body) for line in self._layout.lines(label(key), body[key]))

    def _name_made_object(self, exchange: Exchange, name: str) -> None:
        if not exchange.response.streamed and (name or not exchange.teardown):
            made = as_dict(try_loads(exchange.response.body))
            self._layout.name_id(made.get("id"), name or f"id of a {label(made.get('object'))}")

    def _target(self, request: Request) -> str:
        if self._style.version == 1:
            pairs = sorted(parse_qsl(request.parts.query))
        else:
            # The values of one name keep their order.
            query = self._mask.apply(request.query)
            pairs = [(key, value) for key in sorted(query) for value in listed(query[key])]
        shown = "&".join(f"{key}={self._layout.string(value)}" for key, value in pairs)
        path = "/".join(map(self._layout.string, request.parts.path.split("/")))
        return printable(self._mask.apply(f"{path}?{shown}" if shown else path)).replace("\n", "%0A").rstrip()

    def _headers(self, request: Request) -> Iterator[str]:
        for name in self._style.headers:
            if name in request.headers:
                yield f"header {name}: {self._layout.inline(self._mask.apply(request.headers[name]))}"

    def _setting(self, key: str, body: Json) -> list[str]:
        if key not in body:
            return [f"{label(key)}: (unset)"]
        if key in _PINNED:
            return [f"{key}: {self._layout.inline(body[key])}"]
        if key == "tools" and self._style.version > 1 and (named := _by_name(body[key])):
            # Their order stands once, so that adding one moves no other.
            tools = (line for name in sorted(named) for line in self._layout.lines(f"tool {name}", named[name]))
            return [f"tools: {', '.join(named)}", *tools]
        return self._layout.lines(label(key), body[key])

    def _settings_and_input(self, number: int, body: Json, pinned: dict[str, str], ledger: Ledger) -> Iterator[str]:
        key = conversation_key(body)
        base = self._by_conversation.get(key) or self._latest
        given = body.get("input")
        has_items = bool(given) and isinstance(given, list) and all(isinstance(item, dict) for item in given)
        shown = _Shown(number, body, input_items(body) if has_items else [])
        self._by_conversation[key] = self._latest = shown
        before = base.body if base else {}
        if base:
            yield f"settings as request {base.number}"
        for name in sorted((body.keys() | before.keys() | pinned.keys()) - {"input"}, key=lambda n: (n != "model", n)):
            if name in pinned:
                yield from (line for line in self._setting(name, body) if line != pinned[name])
            elif name == "previous_response_id" or not self._same(body.get(name, UNSET), before.get(name, UNSET)):
                yield from self._setting(name, body)
        if has_items:
            yield "input:"
            yield from _indented(self._input(shown.items, base, ledger))
        else:
            yield from self._setting("input", body)

    def _same(self, one: Any, other: Any) -> bool:
        if one is UNSET or other is UNSET:
            return one is other
        if self._style.sort_properties:
            return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
        return same(one, other)

    def _input(self, items: list[Json], base: _Shown | None, ledger: Ledger) -> Iterator[str]:
        shared, changed = 0, []
        for old, new in zip(base.items if base else [], items, strict=False):
            if not self._same(old, new):
                if _identity(old, ledger) != _identity(new, ledger):
                    break
                changed.append(shared)
            shared += 1
        if base and shared > len(changed):
            span = "0" if shared == 1 else f"0-{shared - 1}"
            yield f"{span:<3}  as request {base.number}"
        sources = set()
        for index in [*changed, *range(shared, len(items))]:
            source = ledger.source(items[index])
            if source and index >= shared:
                sources.add(source)
            first, *rest = self._items.returned(items[index], source) if source else self._items.chosen(items[index])
            yield f"{index:<3}  {first}"
            yield from (f"       {line}" for line in rest)
        dropped = {source.reasoning for source in sources if source.reasoning} - sources
        for number, index in sorted((issued.number, issued.index) for issued in dropped):
            yield f"-    reasoning from {origin(number, index)} NOT SENT"

    def _response(self, number: int, exchange: Exchange) -> Iterator[str]:
        response, turn = exchange.response, exchange.turn
        if not exchange.has_turn:
            code = exchange.error.code if exchange.error else None
            yield f"response {number}  {_no_turn(exchange)}" + (f" {label(code)}" if code else "")
            return
        if response.ending != "closed":
            ending: str = response.ending
        elif exchange.error:
            ending = label(exchange.error.code or turn.status)
        else:
            ending = turn.stop_reason.value
        # How much of a cut stream arrived differs from run to run.
        items = [] if response.ending == "abandoned" else [_outline(item) for item in turn.items]
        yield f"response {number}  {ending}: {', '.join(items)}".rstrip(": ")
        self._layout.name_id(turn.id, f"id of response {number}")
        self._layout.name_id(as_dict(exchange.result.get("conversation")).get("id"), "id of a conversation")
        for index, item in enumerate(turn.items):
            where = origin(number, index)
            said = message_text(item) or as_str(item.get("arguments"))
            if self._style.wording and said:
                yield from _indented(Layout().lines(f"output[{index}]", said))
            self._layout.name_text(message_text(item), f"text of {where}")
            for key in ("id", "call_id", "container_id", "encrypted_content"):
                self._layout.name_id(item.get(key), where if key == "call_id" else f"{key} of {where}")


def _by_name(tools: Any) -> dict[str, Json]:
    """Empty unless each has a name of its own."""
    named = {}
    for tool in dicts(tools):
        name = tool.get("name") or tool.get("server_label") or tool.get("type")
        named[label(name)] = {key: value for key, value in tool.items() if (key, value) != ("name", name)}
    return named if isinstance(tools, list) and len(named) == len(tools) else {}


def _no_turn(exchange: Exchange) -> str:
    if not exchange.request.on_socket or not exchange.response.ok:
        return f"HTTP {exchange.response.status or 'no answer'}"
    kinds = dict.fromkeys(event["type"] for event in sse.events(exchange.response.body))
    return printable(", ".join(kinds)).replace("\n", " ") or "no event"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _host(exchange: Exchange) -> str:
    return urlsplit(exchange.answered_at).hostname or ""


def _identity(item: Json, ledger: Ledger) -> object:
    kind = kind_of(item)
    return ledger.source(item) or (kind, item.get("role"), call_key(item) if kind in RESULTS else item.get("call_id"))


def _outline(item: Json) -> str:
    refusal = any(part.get("type") == "refusal" for part in parts_of(item))
    detail = "refusal" if refusal else item.get("name") or item.get("phase")
    return label(kind_of(item)) + (f" {label(detail)}" if detail else "")
