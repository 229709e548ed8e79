"""A recording as a conversation to read."""

from collections.abc import Iterator

from respkit.protocol.grammar import SUMMARY, THINKING, kind_of, message_text, parts_of
from respkit.protocol.values import Json, as_str, brief, printable
from respkit.review.layout import Layout
from respkit.traffic import Exchange, Request
from respkit.traffic.conversation import walk
from respkit.traffic.messages import method_of

Line = tuple[str, str]


def conversation(exchanges: list[Exchange]) -> Iterator[Line]:
    """(speaker, text) pairs. An empty speaker marks a heading."""
    instructions = None
    for number, moment in enumerate(walk(each for each in exchanges if not each.opened_socket), 1):
        exchange, request = moment.exchange, moment.exchange.request
        yield "", f"{number}. {heading_of(request)}"
        if request.fields.get("instructions", instructions) != instructions:
            instructions = request.fields["instructions"]
            yield "instructions", printable(as_str(instructions))
        yield from (describe(item) for item in moment.new_items if not moment.ledger.source(item))
        if exchange.has_turn:
            yield from map(describe, exchange.turn.items)
        yield "end", printable(ending_of(exchange))


def describe(item: Json) -> Line:
    kind = kind_of(item)
    if kind == "message":
        others = [f"[{part.get('type')}]" for part in parts_of(item) if not part.keys() & {"text", "refusal"}]
        speaker, text = as_str(item.get("role")) or "assistant", " ".join([message_text(item), *others])
        if item.get("phase") == "commentary":
            speaker += " (commentary)"
    elif kind == "reasoning":
        blob = as_str(item.get("encrypted_content"))
        text = f"{SUMMARY.read(item)}{THINKING.read(item)}".strip()
        speaker, text = kind, f"{text} [encrypted, {len(blob):,} bytes]" if blob else text
    elif kind == "function_call":
        speaker, text = "call", f"{item.get('name')}({item.get('arguments')})"
    elif kind == "function_call_output":
        speaker, text = "result", as_str(item.get("output")) or Layout().inline(item.get("output"))
    else:
        speaker, text = kind, brief({k: v for k, v in item.items() if k not in ("type", "id")}, 200)
    return printable(speaker), printable(text.strip())


def heading_of(request: Request) -> str:
    model = as_str(request.fields.get("model"))
    return printable(f"{method_of(request)} {request.host}{request.parts.path} {model}".rstrip())


def ending_of(exchange: Exchange) -> str:
    response, usage = exchange.response, exchange.turn.usage
    how = "" if response.ending == "closed" else f" ({response.ending})"
    if response.close:
        how += f", and the server closed the connection with code {response.close.code}"
    if response.ok and not exchange.has_turn and not exchange.request.on_socket:
        return f"HTTP {response.status}, {len(response.body):,} bytes{how}"
    if exchange.error:
        status = "" if response.ok else f"HTTP {response.status}: "
        return f"{status}{exchange.error}{how}"
    return f"{exchange.turn.stop_reason}, {usage.prompt:,} tokens in and {usage.output:,} out{how}"
