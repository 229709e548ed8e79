"""The item that answers each kind of call."""

from collections.abc import Callable
from typing import Any

from respkit.client.history import Content, ToolResult
from respkit.protocol.grammar import ANSWERS, kind_of
from respkit.protocol.table import ITEMS, SHAPES
from respkit.protocol.values import Json, as_dict


def output_item(result: ToolResult, call: Json) -> Json:
    """`call` is empty if the history does not hold it. It is then taken for a function call."""
    kind = ANSWERS.get(kind_of(call), "function_call_output")
    item: Json = {"type": kind, ITEMS[kind].key: result.call_id}
    # An output says who asked for it, and who ran it, as its call does.
    item |= {
        key: call[key] for key in ("caller", "execution") if call.get(key) and key in SHAPES[f"item.{kind}"].fields
    }
    return item | _BODIES.get(kind, _content)(result, call) | result.fields


def content_parts(content: Content) -> Any:
    if isinstance(content, str):
        return content
    return [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in content]


def _wrong(result: ToolResult, call: Json, wanted: str) -> TypeError:
    kind = call.get("type", "function_call")
    return TypeError(f"The output for {kind} {result.call_id} is {wanted}, not {type(result.output).__name__}.")


def _content(result: ToolResult, call: Json) -> Json:
    if not isinstance(result.output, str | list):
        raise _wrong(result, call, "text or a list of parts")
    return {"output": content_parts(result.output)}


def _text(result: ToolResult, call: Json) -> Json:
    if not isinstance(result.output, str):
        raise _wrong(result, call, "text")
    return {"output": result.output}


def _patch(result: ToolResult, call: Json) -> Json:
    return {"status": "failed" if result.failed else "completed"} | _text(result, call)


def _shell(result: ToolResult, call: Json) -> Json:
    output = result.output
    if isinstance(output, bool):
        raise _wrong(result, call, "text, or a list with an entry for each command")
    entries = []
    for entry in output if isinstance(output, list) else [output]:
        if isinstance(entry, str):
            entry = {"stderr" if result.failed else "stdout": entry}
        entries.append(
            {"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": int(result.failed)}} | entry
        )
    limit = as_dict(call.get("action")).get("max_output_length")
    return {"output": entries} | ({"max_output_length": limit} if limit else {})


def _screenshot(result: ToolResult, call: Json) -> Json:
    image = result.output
    if isinstance(image, list) and len(image) == 1:
        image = image[0]
    if isinstance(image, str) and image.startswith(("data:", "https://", "http://")):
        image = {"image_url": image}
    if not isinstance(image, dict):
        raise _wrong(result, call, "a screenshot's URL or an image part")
    return {"output": image | {"type": "computer_screenshot"}}


def _found_tools(result: ToolResult, call: Json) -> Json:
    if not isinstance(result.output, list):
        raise _wrong(result, call, "a list of tool definitions")
    return {"execution": "client", "status": "completed", "tools": result.output}


def _approval(result: ToolResult, call: Json) -> Json:
    if not isinstance(result.output, bool):
        raise _wrong(result, call, "True or False")
    return {"approve": result.output}


def _video_metadata(result: ToolResult, call: Json) -> Json:
    if not isinstance(result.output, dict | str):
        raise _wrong(result, call, "a dict, or an error's text")
    return {"output": result.output}


def _video_read(result: ToolResult, call: Json) -> Json:
    return {"status": "completed"} | _video_metadata(result, call)


_BODIES: dict[str, Callable[[ToolResult, Json], Json]] = {
    "local_shell_call_output": _text,
    "apply_patch_call_output": _patch,
    "shell_call_output": _shell,
    "computer_call_output": _screenshot,
    "tool_search_output": _found_tools,
    "mcp_approval_response": _approval,
    "video_metadata_call_output": _video_metadata,
    "video_read_call_output": _video_read,
}
