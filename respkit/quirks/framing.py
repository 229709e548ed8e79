"""Quirks in how events are framed, and in how the bytes are cut into chunks."""

import random
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from respkit.protocol.grammar import TEXT
from respkit.protocol.values import dumps
from respkit.quirks.definition import NETWORK, Draft, Effect, Over, Stage, need, quirk

_frames = partial(quirk, Stage.frames, Effect.same, over=Over.http)
_chunks = partial(
    quirk,
    Stage.wire,
    Effect.same,
    NETWORK,
    "Buffer bytes until an event is whole.",
    unstreamed=True,
    chunked=True,
    over=Over.http,
    group="chunks",
)
_SPEC = "Parse SSE by the WHATWG rules."
_NAME_LINE = re.compile(rb"\Aevent: .*\n")
# Each chunk costs the client time, and more of them would show nothing more.
_MAX_CUTS = 300


def _each(draft: Draft, change: Callable[[bytes], bytes]) -> None:
    frames = [change(frame) for frame in draft.wire.frames]
    need(frames != draft.wire.frames)
    draft.wire.frames = frames


@quirk(Stage.frames, Effect.answer, "broken", "Skip the event, or raise an error of your own.")
def malformed_event(draft: Draft, form: int) -> None:
    """One event's data is cut in the middle of its JSON."""
    malformed = b'event: response.in_progress\ndata: {"type":"resp\n\n'
    draft.wire.frames.insert(min(1, len(draft.wire.frames) - 1), malformed)


@quirk(Stage.frames, Effect.answer, "broken", "Go by the `type` in the data.", group="names", over=Over.http)
def wrong_event_names(draft: Draft, form: int) -> None:
    """Each `event:` line says `message`."""
    _each(draft, lambda frame: _NAME_LINE.sub(b"event: message\n", frame))


@quirk(Stage.frames, Effect.answer, "legal", "Replace it, or raise an error of your own.")
def lone_surrogate(draft: Draft, form: int) -> None:
    """The text ends in half of a surrogate pair, as an escape. JSON allows it, and UTF-8 cannot hold it."""
    texts = {dumps(TEXT.read(item))[1:-1] for item in draft.of("message")} - {b""}
    need(texts)
    text = max(texts, key=len)
    _each(draft, lambda frame: frame.replace(b'"text":"%b"' % text, b'"text":"%b\\ud83d"' % text))
    frames = draft.wire.frames
    deltas = [index for index, frame in enumerate(frames) if f"{TEXT.event}.delta".encode() in frame]
    for index in deltas[-1:]:
        frames[index] = re.sub(rb'("delta":"(?:[^"\\]|\\.)*)"', rb'\1\\ud83d"', frames[index])


@_frames("openrouter", "Go by the `type` in the data.", group="names")
def no_event_names(draft: Draft, form: int) -> None:
    """There are no `event:` lines."""
    _each(draft, lambda frame: _NAME_LINE.sub(b"", frame))


@_frames("bedrock", _SPEC, group="names")
def data_first(draft: Draft, form: int) -> None:
    """`data:` comes before `event:`."""
    _each(draft, lambda frame: re.sub(rb"\A(event: .*\n)(data: .*\n)", rb"\2\1", frame))


@_frames("legal", _SPEC)
def multiline_data(draft: Draft, form: int) -> None:
    """An event's JSON is spread over two `data:` lines."""
    _each(draft, lambda frame: frame.replace(b"data: {", b"data: {\ndata: ", 1))


@_frames("openrouter, xai", "Skip lines that start with a colon.")
def comment_first(draft: Draft, form: int) -> None:
    """The stream opens with a comment."""
    draft.wire.frames.insert(0, b": PROCESSING\n\n")


@_frames("gateways", "Skip blocks that have no data.", forms=(0, 1, 2, 3))
def dataless_block(draft: Draft, form: int) -> None:
    """A block has no data: `event: ping`, `retry:`, a bare `data:`, or a comment after an `id:`."""
    block = (b"event: ping\n\n", b"retry: 3000\n\n", b"data:\n\n", b"id: 1\n: hello\n\n")[form % 4]
    draft.wire.frames.insert(min(1, len(draft.wire.frames) - 1), block)


@_frames("openrouter, litellm", "Accept it, and do not wait for it.")
def done_marker(draft: Draft, form: int) -> None:
    """`data: [DONE]` follows the terminal event."""
    draft.wire.frames.append(b"data: [DONE]\n\n")


@_frames("gateways", _SPEC)
def no_space(draft: Draft, form: int) -> None:
    """There is no space after `data:` or `event:`."""
    _each(draft, lambda frame: re.sub(rb"(?m)^(event|data): ", rb"\1:", frame))


@_frames("chatgpt", _SPEC, group="newlines")
def crlf(draft: Draft, form: int) -> None:
    """Lines end in CRLF."""
    _each(draft, lambda frame: frame.replace(b"\n", b"\r\n"))


@_frames("legal", _SPEC, group="newlines")
def bare_cr(draft: Draft, form: int) -> None:
    """Lines end in CR alone."""
    _each(draft, lambda frame: frame.replace(b"\n", b"\r"))


@_frames("legal", _SPEC)
def bom(draft: Draft, form: int) -> None:
    """The stream starts with a byte order mark, right before the first `data:`."""
    draft.wire.frames[0] = BOM_UTF8 + _NAME_LINE.sub(b"", draft.wire.frames[0])


@_frames("chatgpt", "Do not rely on the header alone.")
def no_content_type(draft: Draft, form: int) -> None:
    """The stream has no `Content-Type` header."""
    need(draft.wire.headers.pop("content-type", None))


@_chunks()
def one_chunk(draft: Draft, form: int) -> None:
    """The whole body arrives in one chunk."""
    need(len(draft.wire.frames) > 1)
    draft.wire.cuts = []


@_chunks(forms=(0, 1))
def random_chunks(draft: Draft, form: int) -> None:
    """Chunks begin and end anywhere, not at the ends of events."""
    size = len(draft.wire.body)
    need(size > 1)
    draft.wire.cuts = sorted(random.Random(form).sample(range(1, size), min(size // 60 + 1, _MAX_CUTS)))


@_chunks()
def split_delimiters(draft: Draft, form: int) -> None:
    """The first bytes of the body, and the line endings after each event, arrive one byte at a time."""
    ends = list(accumulate(map(len, draft.wire.frames)))
    need(ends)
    draft.wire.cuts = [*range(1, 8), *(end - back for end in ends[-_MAX_CUTS // 4 :] for back in range(4))]


@_chunks()
def split_characters(draft: Draft, form: int) -> None:
    """Chunks end inside multi-byte characters."""
    inside = [found.start() for found in re.finditer(rb"[\x80-\xbf]", draft.wire.body)]
    need(inside)
    draft.wire.cuts = inside[:_MAX_CUTS]
