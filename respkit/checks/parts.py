"""Rules on the content parts of messages and of tools' outputs."""

import re
from functools import partial

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.values import as_str

_rule = partial(rule, when="parts", compact=True)

_CHAT_PARTS = ("text", "image_url", "file")
_ASSISTANT_PARTS = ("output_text", "refusal")
# The types that `content-type` reports where the table does not have them.
MISPLACED = (*_CHAT_PARTS, *_ASSISTANT_PARTS)
_MEDIA = re.compile(r"data:((?:audio|video)/[\w.+-]+)")
_MEDIA_URL = re.compile(r"\.(?:mp3|wav|m4a|ogg|flac|mp4|mov|webm)(?:$|\?)", re.I)
_DATA_URL = re.compile(r"data:(?P<mime>[^;,]{0,100})[^,]{0,100},(?P<data>.?)", re.S)
_EXCLUSIVE = (("file_id", "filename"), ("file_id", "image_url"), ("file_id", "audio_url"))


@_rule("error", "Assistant parts are `output_text` or `refusal`. All others start with `input_`.", code="invalid_value")
def content_type(ctx: Context) -> Hits:
    """A content part has a type that its role does not take, such as one from Chat Completions."""
    for path, item, part in ctx.parts:
        kind = as_str(part.get("type"))
        if item.get("role") != "assistant":
            if kind in MISPLACED:
                yield Hit(path, f"Invalid value: '{kind}'. Supported values include 'input_text' and 'input_image'.")
        elif kind in _CHAT_PARTS or kind.startswith("input_"):
            yield Hit(path, f"Invalid value: '{kind}'. Supported values are: 'output_text' and 'refusal'.")


@_rule("error", "Send audio as `input_audio`, or transcribe it first.", "recorded", code="unsupported_file")
def file_type(ctx: Context) -> Hits:
    """An `input_file` is audio or video."""
    for path, _, part in ctx.parts:
        if part.get("type") != "input_file":
            continue
        if found := _MEDIA.match(as_str(part.get("file_data"))):
            yield Hit(f"{path}.file_data", f"Invalid file data: unsupported MIME type '{found[1]}'.")
        elif _MEDIA_URL.search(as_str(part.get("file_url"))):
            yield Hit(f"{path}.file_url", "The file type you uploaded is not supported. Please try again with a pdf")


@_rule(
    "error", "Give one source: an id, a URL, or a data URL. Inline file data needs a `filename`.", code="invalid_value"
)
def part_source(ctx: Context) -> Hits:
    """A file, image or audio part has two sources, inline data with no name, or data that is no data URL."""
    for path, item, part in ctx.parts:
        for first, second in _EXCLUSIVE:
            if part.get(first) and part.get(second):
                advice = f"Ensure you are only providing one of: '{first}' or '{second}'."
                yield Hit(path, f"Mutually exclusive parameters: '{path}'. {advice}")
        if part.get("file_data") and not part.get("filename"):
            # The reports are about messages, and a tool's output has a type of its own.
            message = f"Missing required parameter: '{path}.filename'."
            yield Hit(f"{path}.filename", message, None if "role" in item else "warning")
        for key in ("file_data", "audio_url"):
            if (data := as_str(part.get(key))) and not data.startswith("data:"):
                # The SDK calls `file_data` only "base64-encoded", while recorded refusals ask for a data URL.
                message = f"Invalid '{path}.{key}'. Expected a base64-encoded data URL."
                yield Hit(f"{path}.{key}", message, "warning" if key == "file_data" else None)


@_rule("error", "Send the image's bytes as `data:image/png;base64,...`, or leave the part out.", code="invalid_value")
def image_data(ctx: Context) -> Hits:
    """An image's data URL is empty, or is not of an image."""
    for path, _, part in ctx.parts:
        found = _DATA_URL.match(as_str(part.get("image_url")))
        if found and (not found["data"] or not found["mime"].lower().startswith("image/")):
            got = f"MIME type '{found['mime']}'" if found["data"] else "empty base64-encoded bytes"
            message = f"Expected a base64-encoded data URL with an image MIME type, but got {got}."
            yield Hit(f"{path}.image_url", f"Invalid '{path}.image_url'. {message}")
