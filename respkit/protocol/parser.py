"""One parser for streams and JSON bodies."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from respkit.protocol import grammar, sse
from respkit.protocol.assembly import Assembly, Slot
from respkit.protocol.errors import ProviderError, StreamEnded, read_error
from respkit.protocol.grammar import DELTAS, FINALS, PARTS, REFUSAL, TERMINAL, Channel
from respkit.protocol.turn import Delta, StopReason, ToolTier, ToolUsage, Turn, Usage
from respkit.protocol.values import Json, as_dict, as_str, brief, dicts, try_loads


class _Piece(msgspec.Struct, gc=False):
    type: str
    output_index: Any = None
    item_id: Any = None
    delta: str = ""


_decode_piece = msgspec.json.Decoder(_Piece).decode


class Parser:
    """Feed it chunks, cut anywhere. Once `done` is true, nothing more needs to be read."""

    def __init__(self, *, origin: str = "openai") -> None:
        self.origin = origin
        self.done = False
        self.response: Json = {}
        """The response object as last seen. Its output is the turn's after `close`."""
        self._head = b""
        self._decoder: sse.Decoder | None = None
        self._body: list[bytes] | None = None
        self._items = Assembly()
        self._deltas: list[Delta] = []
        self._run: Callable[[bytes], Delta | None] | None = None
        self._error: Json | None = None
        self._turn: Turn | None = None

    @property
    def streamed(self) -> bool:
        return self._body is None

    def feed(self, chunk: bytes | str) -> list[Delta]:
        if isinstance(chunk, str):
            chunk = chunk.encode(errors="replace")
        # Most chunks are one more delta, and looking for the ends of events in them is a fifth of the time.
        if self._run and self._decoder and self._decoder.may_be_one_block(chunk) and (delta := self._run(chunk[:-2])):
            return [delta]
        if self._decoder is None:
            if self._body is None:
                chunk = self._start(chunk)
            if self._body is not None:
                self._body.append(chunk)
        deltas = self._deltas = []
        if self._decoder is None or self.done:
            return deltas
        for block in self._decoder.feed(chunk):
            if self._run and (delta := self._run(block)):
                deltas.append(delta)
            elif self._take_block(block):
                break
        return deltas

    def close(self) -> Turn:
        """The finished turn. Raises a `ProviderError`, which holds the partial one, if there is none."""
        self._deltas = []
        if self._body is not None and not self.done:
            self._take_body(as_dict(try_loads(b"".join(self._body).decode(errors="replace"))))
        turn = self._turn or self._settle([])
        if self._error is not None:
            raise read_error(self._error, turn)
        if self.done:
            return turn
        if not turn.id and not turn.items:
            start = brief(self._head[:200].decode(errors="replace"))
            raise StreamEnded(f"The body holds no response and no event. It starts: {start}", turn)
        if self._body is not None:
            raise StreamEnded(f"The response is still {turn.status}.", turn)
        raise StreamEnded("The stream ended with no terminal event.", turn)

    def _start(self, chunk: bytes) -> bytes:
        """Hold bytes back until the first one shows whether this is JSON or a stream."""
        self._head += chunk
        content = self._head.removeprefix(BOM_UTF8)
        first = content.lstrip()[:1]
        if not first or BOM_UTF8.startswith(self._head):
            # Blank lines mean nothing, so they need not pile up.
            self._head = self._head[-3:]
            return b""
        if first == b"{":
            self._body = []
        else:
            self._decoder = sse.Decoder()
        self._head = content[:200]
        return content

    def _take_block(self, block: bytes) -> bool:
        self._run = None
        if (event := sse.read_block(block)) is not None:
            self._take(event, block)
        return self.done

    def _follow(self, first: Json, block: bytes, slot: Slot, channel: Channel) -> Callable[[bytes], Delta | None]:
        """Most of a stream is runs of deltas for one item. This takes the rest of a run in half the time."""
        head = block[: block.find(b"{")]
        place = _Piece(first["type"], first.get("output_index"), first.get("item_id"))
        part, sent = slot.buffers[channel].parts[-1].append, slot.buffers[channel].sent.append
        kind, number, skip = channel.kind, slot.number, len(head)

        def take(block: bytes) -> Delta | None:
            data = block[skip:]
            try:
                piece = _decode_piece(data)
            except ValueError, RecursionError:
                return None
            text, piece.delta = piece.delta, ""
            if not text or piece != place or block[:skip] != head or 10 in data:
                return None
            part(text)
            sent(text)
            return Delta(kind, text, number)

        return take

    def _take(self, event: Json, block: bytes) -> None:
        kind = event["type"]
        if channel := DELTAS.get(kind):
            text = event.get("delta")
            if text and type(text) is str:
                slot = self._slot(channel, event)
                if not slot.done:
                    slot.buffers[channel].add(text)
                    self._tell(slot, channel, text)
                    self._run = self._follow(event, block, slot, channel)
        elif channel := FINALS.get(kind):
            slot = self._slot(channel, event)
            self._tell(slot, channel, slot.buffers[channel].close_part(as_str(event.get(channel.field))))
        elif kind in grammar.PART_ADDED or kind in grammar.PART_DONE:
            self._take_part(event, as_dict(event.get("part")))
        elif kind == grammar.ADDED and (item := as_dict(event.get("item"))):
            self._items.add(item, event.get("output_index"))
        elif kind == grammar.DONE and (item := as_dict(event.get("item"))):
            self._catch_up(self._items.finish(item, event.get("output_index")), item)
        elif kind in grammar.OPENING:
            self.response = as_dict(event.get("response"))
        elif kind in TERMINAL:
            self._end(TERMINAL[kind], as_dict(event.get("response")), event)

    def _take_part(self, event: Json, part: Json) -> None:
        if channel := PARTS.get(as_str(part.get("type"))):
            slot = self._slot(channel, event)
            buffer = slot.buffers[channel]
            if event["type"] in grammar.PART_ADDED:
                buffer.parts.append([])
            elif buffer.closed < len(buffer.parts):
                self._tell(slot, channel, buffer.close_part(as_str(part.get(channel.field))))

    def _take_body(self, body: Json) -> None:
        if body.get("status") in grammar.UNFINISHED:
            self.response = body
            self._settle(dicts(body.get("output")))
        elif "output" in body or body.get("object") == "response":
            self._end("completed", body, body)
        elif body.get("error") or body.get("detail") or body.get("message"):
            self._end("failed", {}, body)

    def _slot(self, channel: Channel, event: Json) -> Slot:
        item_id = event.get("item_id")
        ids = [item_id] if item_id and type(item_id) is str else []
        return self._items.find(channel.item, event.get("output_index"), ids)

    def _tell(self, slot: Slot, channel: Channel, text: str) -> None:
        if text:
            self._deltas.append(Delta(channel.kind, text, slot.number))

    def _catch_up(self, slot: Slot, item: Json) -> None:
        for channel in grammar.channels_of(item):
            if text := channel.read(item):
                self._tell(slot, channel, slot.buffers[channel].unsent(text))

    def _end(self, status: str, response: Json, event: Json) -> None:
        self.done = True
        if status == "completed" and response.get("status") in ("incomplete", "failed", "cancelled"):
            status = response["status"]
        elif status == "completed" and response.get("error"):
            status = "failed"
        self.response = self.response | response | {"status": status}
        if status in ("failed", "cancelled"):
            self._error = {"error": response["error"]} if response.get("error") else event
        self._settle(dicts(response.get("output")))

    def _settle(self, terminal: list[Json]) -> Turn:
        response = self.response
        status = as_str(response.get("status")) or "in_progress"
        turn = self._turn = Turn(
            usage=Usage.from_wire(response.get("usage")),
            origin=self.origin,
            id=as_str(response.get("id")),
            model=as_str(response.get("model")),
            status=status,
            service_tier=as_str(response.get("service_tier")),
            tool_usage=ToolUsage.from_response(response),
            tool_tier=ToolTier.from_response(response),
        )
        for position, slot in enumerate(self._items.ordered(terminal)):
            item = slot.item(completed=status == "completed")
            turn.items.append(item)
            turn.sightings += slot.sightings(position, item)
            if self._decoder and item != slot.done:
                self._catch_up(slot, item)
        if status != "completed" and turn.items:
            _mark_cut(turn.items[-1])
        response["output"] = turn.items
        turn.stop_reason, turn.error_message = _stop(turn, as_dict(response.get("incomplete_details")))
        return turn


def _mark_cut(last: Json) -> None:
    """An empty call at the end of a cut response is cut too, unless it says that it is finished."""
    if last.get("type") == "function_call" and not last.get("arguments") and last.get("status") != "completed":
        last["status"] = "incomplete"


def _stop(turn: Turn, details: Json) -> tuple[StopReason, str | None]:
    messages = [item for item in turn.items if item.get("type") == "message"]
    refusals = [item for item in messages for part in grammar.parts_of(item) if part.get("type") == "refusal"]
    # The root agent can still answer when a subagent refuses.
    if not all(map(grammar.is_subagents, refusals)):
        return StopReason.refusal, "The model refused: " + "".join(map(REFUSAL.read, messages))
    if turn.status == "incomplete":
        if details.get("reason") == "content_filter":
            return StopReason.refusal, "A content filter stopped the response."
        return StopReason.length, None
    return StopReason.tool_use if grammar.open_calls(turn.items) else StopReason.stop, None


def parse(source: bytes | str | Iterable[bytes], *, origin: str = "openai") -> Turn:
    """Parse a whole stream or JSON body. `origin` names the API that answered."""
    parser = Parser(origin=origin)
    if isinstance(source, bytearray | memoryview):
        source = bytes(source)
    for chunk in [source] if isinstance(source, bytes | str) else source:
        parser.feed(chunk)
        if parser.done:
            break
    return parser.close()


def read(body: bytes, origin: str = "openai") -> tuple[Turn, Json, ProviderError | None]:
    """Whatever a body holds, finished or not: the turn, the response object and the error."""
    parser = Parser(origin=origin)
    parser.feed(body)
    try:
        return parser.close(), parser.response, None
    except ProviderError as error:
        return error.turn, parser.response, error.with_traceback(None)
