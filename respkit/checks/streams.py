"""Rules on what a server sends. Each finding's `fix` says which clients it breaks."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from respkit.checks.rules import Finding, Hit, Hits, rule, rules_in
from respkit.protocol import grammar, sse
from respkit.protocol.grammar import ADDED, DELTAS, DONE, FINALS, TERMINAL
from respkit.protocol.parser import read
from respkit.protocol.values import Json, as_dict, as_str, dicts, try_loads

_rule = partial(rule, evidence="bug reports", hosts=())
_SDK = "openai-python's `stream()`"


class Stream:
    def __init__(self, body: bytes, whole: bool, resumed: bool) -> None:
        self.whole, self.resumed = whole, resumed
        self.streamed = sse.is_stream(body)
        self.blocks = sse.blocks(body) if self.streamed else []
        self.events = [event for block in self.blocks if (event := sse.read_block(block)) is not None]
        self.turn, self.result, self.error = read(body)
        ends = [index for index, event in enumerate(self.events) if event["type"] in TERMINAL]
        self.end = ends[0] if ends else None
        final = as_dict(try_loads(body)) if self.end is None else as_dict(self.events[self.end].get("response"))
        self.final = {} if self.error else final

    def where(self, wanted: Callable[[Json], object]) -> list[tuple[str, Json]]:
        return [(f"event[{index}]", event) for index, event in enumerate(self.events) if wanted(event)]

    def item_events(self) -> list[tuple[str, Json]]:
        return self.where(lambda e: e["type"] in (ADDED, DONE) or e["type"] in DELTAS or e["type"] in FINALS)


def _item_id(event: Json) -> str:
    item = as_dict(event.get("item"))
    return as_str(event.get("item_id")) or as_str(item.get("id")) or as_str(item.get("call_id"))


def _place(event: Json) -> int | str:
    index = event.get("output_index")
    return index if isinstance(index, int) else _item_id(event)


def check_response(body: bytes, *, whole: bool = True, resumed: bool = False) -> list[Finding]:
    """Each rule reports once. `whole` is false if the connection or the client cut the stream short."""
    stream = Stream(body, whole, resumed)
    findings = []
    for each in STREAM_RULES.values():
        if hits := list(each.check(stream)):
            more = f" ({len(hits) - 1} more like it)" if len(hits) > 1 else ""
            findings.append(each.finding(hits[0]._replace(message=hits[0].message + more)))
    return findings


@_rule("error", "The OpenAI SDKs raise a JSON error.")
def unreadable_event(stream: Stream) -> Hits:
    """An event's data is not a JSON object, or a block has a name or id and no data."""
    for index, block in enumerate(stream.blocks):
        lines = [line for line in block.split(b"\n") if line and not line.startswith(b":")]
        if lines and sse.read_block(block) is None and sse.fields(block)[1] != b"[DONE]":
            yield Hit(f"block[{index}]", "This block holds no JSON object.")


@_rule("error", "Clients that go by `event:` and those that go by `type` disagree.")
def event_name(stream: Stream) -> Hits:
    """The `event:` line names another type than the data does."""
    for index, block in enumerate(stream.blocks):
        name, event = sse.fields(block)[0].decode(errors="replace"), sse.read_block(block)
        if name and event and name != event["type"]:
            yield Hit(f"block[{index}]", f"It is named {name} but its type is {event['type']}.")


@_rule("error", f"{_SDK} raises RuntimeError.")
def no_opening(stream: Stream) -> Hits:
    """The stream does not open with `response.created`."""
    first = stream.events[0]["type"] if stream.events else "error"
    if first not in ("response.created", "error") and not stream.resumed:
        yield Hit("event[0]", f"The stream opens with {first}.", "warning" if first == "keepalive" else None)


@_rule("error", "Codex retries the request. pydantic-ai takes the partial text for the answer.")
def no_terminal(stream: Stream) -> Hits:
    """The stream closes with no terminal event, or with one under a name that OpenAI does not use."""
    if stream.streamed and stream.end is None and stream.whole:
        yield Hit("stream", "It ends with no terminal event.")
    for path, _ in stream.where(lambda event: event["type"] == "response.done"):
        yield Hit(path, "The terminal event is named response.done.")


@_rule("error", "Clients that read to the end count the answer twice, or take the later status.")
def after_terminal(stream: Stream) -> Hits:
    """Events follow the terminal one. `response.failed` may follow `error`."""
    if stream.end is not None:
        for index, event in enumerate(stream.events[stream.end + 1 :], stream.end + 1):
            if (stream.events[stream.end]["type"], event["type"]) != ("error", "response.failed"):
                yield Hit(f"event[{index}]", f"{event['type']} comes after the terminal event.")


@_rule("error", "Strict decoders (Grok CLI, LiteLLM) abort, and a stream cannot be resumed.")
def sequence_numbers(stream: Stream) -> Hits:
    """`sequence_number` does not rise. Its absence is a warning, since OpenAI itself once sent none."""
    last = -1
    for path, event in stream.where(bool):
        number = event.get("sequence_number")
        if not isinstance(number, int):
            yield Hit(path, "It has no sequence_number.", "warning")
        elif number <= last:
            yield Hit(path, f"sequence_number {number} follows {last}.")
        else:
            last = number


@_rule("error", f"{_SDK} crashes. Other clients drop the event, or give all deltas to the first call.")
def index_missing(stream: Stream) -> Hits:
    """An event lacks its `output_index`, `content_index` or `summary_index`."""
    for path, event in stream.item_events():
        channel = DELTAS.get(event["type"]) or FINALS.get(event["type"])
        for key in ("output_index", *([channel.index] if channel and channel.parts else [])):
            if not isinstance(event.get(key), int):
                yield Hit(path, f"{event['type']} has no {key}.")


@_rule("error", f"{_SDK} raises IndexError.")
def index_order(stream: Stream) -> Hits:
    """Items are not numbered 0, 1, 2 in the order in which they open."""
    for expected, (path, event) in enumerate(stream.where(lambda event: event["type"] == ADDED)):
        if event.get("output_index", expected) != expected and not stream.resumed:
            yield Hit(path, f"Item {expected} has output_index {event['output_index']}.")


@_rule("error", 'Codex reports "delta without active item" and runs no tool. The AI SDK fails.')
def item_lifecycle(stream: Stream) -> Hits:
    """An event comes before its item is added or after it is done, or a message, call or reasoning never closes."""
    opened: dict[int | str, str] = {}
    closed = set()
    for path, event in stream.item_events():
        place = _place(event)
        if event["type"] == ADDED:
            opened[place] = as_str(as_dict(event.get("item")).get("type"))
            closed.discard(place)
        elif place in closed:
            yield Hit(path, f"{event['type']} comes after its item is done.")
        elif place not in opened and not stream.resumed:
            yield Hit(path, f"{event['type']} comes before its item is added.")
        if event["type"] == DONE:
            closed.add(place)
    for place, kind in opened.items():
        if place not in closed and kind in grammar.TEXT_ITEMS and stream.turn.status == "completed":
            yield Hit("stream", f"A {kind} item is never done.")


@_rule("warning", "LangChain replays the reasoning twice, and pydantic-ai puts it after the message.")
def items_overlap(stream: Stream) -> Hits:
    """A message, call or reasoning item opens before the last one is done."""
    depth = 0
    for path, event in stream.where(lambda e: as_str(as_dict(e.get("item")).get("type")) in grammar.TEXT_ITEMS):
        if event["type"] == ADDED and depth > 0:
            yield Hit(path, "This item opens while an earlier one is still open.")
        depth += 1 if event["type"] == ADDED else -1


@_rule("error", f"{_SDK} raises IndexError, and the AI SDK cannot find the text part.")
def part_not_added(stream: Stream) -> Hits:
    """Text arrives for a content part that was never added."""
    added = set()
    for path, event in stream.where(lambda e: e["type"] in grammar.PART_ADDED or DELTAS.get(e["type"]) is grammar.TEXT):
        place = _place(event), str(event.get("content_index"))
        if event["type"] in grammar.PART_ADDED:
            added.add(place)
        elif place not in added and not stream.resumed:
            yield Hit(path, "This text has no content_part.added before it.")


@_rule("error", "LangChain replays doubled arguments. The AI SDK crashes or runs a call twice.")
def id_changes(stream: Stream) -> Hits:
    """An item or the response has another id in a later event."""
    first: dict[int | str, str] = {}
    for path, event in stream.item_events():
        if event["type"] == ADDED:
            first.pop(_place(event), None)
        if _item_id(event) and first.setdefault(_place(event), _item_id(event)) != _item_id(event):
            yield Hit(path, "The item's id differs from the one that it opened with.")
    for sighting in stream.turn.sightings:
        if sighting.event == "terminal" and sighting.id != as_str(stream.turn.items[sighting.index].get("id")):
            yield Hit(f"output[{sighting.index}].id", "The terminal event gives this item another id.")
    if len({as_str(as_dict(event.get("response")).get("id")) for event in stream.events} - {""}) > 1:
        yield Hit("response.id", "The response's id changes between events.")


@_rule("error", "Clients that build on deltas and those that read final values see different answers.")
def deltas_differ(stream: Stream) -> Hits:
    """Text or argument deltas do not add up to the finished item's. No deltas at all is a warning."""
    sent: dict[tuple[int | str, grammar.Channel], list[str]] = defaultdict(list)
    for path, event in stream.item_events():
        if channel := DELTAS.get(event["type"]):
            sent[_place(event), channel].append(as_str(event.get("delta")))
        elif event["type"] == DONE and not stream.resumed:
            for channel in (grammar.TEXT, grammar.REFUSAL, grammar.ARGUMENTS):
                item = as_dict(event.get("item"))
                deltas = "".join(sent.pop((_place(event), channel), []))
                if channel.item == item.get("type") and deltas != channel.read(item):
                    problem = "do not add up to" if deltas else "are missing for"
                    yield Hit(path, f"The deltas {problem} the final {channel.kind}.", None if deltas else "warning")


@_rule(
    "error",
    f"{_SDK} loses the answer. For a null, the Agents SDK, pydantic-ai and LangChain raise TypeError.",
)
def terminal_output(stream: Stream) -> Hits:
    """The terminal event's `output` lacks an item that was streamed."""
    listed = len(dicts(stream.final.get("output")))
    done = len({_place(event) for _, event in stream.where(lambda event: event["type"] == DONE)})
    if stream.final and listed < done:
        yield Hit("response.output", f"{done} items were streamed, but it lists {listed}.")


@_rule("error", "Streaming clients never see these calls, or cannot show them as they happen.")
def hidden_items(stream: Stream) -> Hits:
    """The terminal event lists a call or a tool result that the stream never showed."""
    if not stream.streamed or stream.resumed:
        return
    shown = {as_str(as_dict(event.get("item")).get("type")) for event in stream.events}
    for index, item in enumerate(dicts(stream.final.get("output"))):
        kind = grammar.kind_of(item)
        if kind.startswith("function_call") and kind not in shown:
            yield Hit(f"output[{index}]", f"This {kind} has no events of its own.")


@_rule("warning", "Tracing code and litellm raise after a good answer. Codex repeats the request.")
def usage_incomplete(stream: Stream) -> Hits:
    """`usage`, one of its counts or one of its details objects is null or absent."""
    usage = as_dict(stream.final.get("usage"))
    keys = ("input_tokens", "output_tokens", "total_tokens", "input_tokens_details", "output_tokens_details")
    missing = [key for key in keys if usage.get(key) is None]
    if stream.final and missing:
        yield Hit("response.usage", f"It has no {', '.join(missing)}.")


@_rule("warning", "Strict decoders abort, and a call with no `call_id` cannot be answered.")
def field_missing(stream: Stream) -> Hits:
    """The response or an item lacks a field that OpenAI always sends."""
    if not stream.final:
        return
    for key in ("id", "created_at", "status", "model"):
        if stream.final.get(key) is None and stream.final.get("object") != "response.compaction":
            yield Hit(f"response.{key}", f"The response has no {key}.")
    for index, item in enumerate(stream.turn.items):
        kind = grammar.kind_of(item)
        for key in {"function_call": ("call_id", "name", "id"), "message": ("id",), "reasoning": ("id",)}.get(kind, ()):
            if not item.get(key):
                yield Hit(f"output[{index}].{key}", f"The {kind} has no {key}.", None if key == "id" else "error")
        if any(part.get("type") == "output_text" and "annotations" not in part for part in grammar.parts_of(item)):
            yield Hit(f"output[{index}].content", "Its text has no annotations list.")


STREAM_RULES = rules_in(globals())
