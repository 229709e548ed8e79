"""Where the API differs from the SDK's types, or does what types cannot say. Each entry has its evidence.

"Recorded" is traffic from public projects' test suites. "Reported" is a public bug report that quotes the API.
"""

from typing import Any, NamedTuple

from respkit.protocol.facts import Streamed, Table, Value

NAME = r"^[a-zA-Z0-9_-]+$"


class Correction(NamedTuple):
    evidence: str
    targets: tuple[str, ...]


class MayLack(Correction):
    """Each `shape:field` may be left out."""

    def apply(self, table: Table) -> None:
        for name, field in map(_split, self.targets):
            shape = table.shapes[name]
            if field not in shape.required:
                raise ValueError(f"{name} no longer requires {field}. Remove the correction.")
            shape.required = tuple(key for key in shape.required if key != field)


class Doubted(Correction):
    """In each of these shapes and those below it, or for one `shape:field`, a missing field is only a warning."""

    def apply(self, table: Table) -> None:
        for target, field in map(_split, self.targets):
            if field:
                table.shapes[target].doubted += (field,)
                continue
            for name, shape in table.shapes.items():
                if name == target or name.startswith(f"{target}."):
                    shape.doubted = shape.required


class Change(NamedTuple):
    evidence: str
    targets: tuple[str, ...]
    facts: dict[str, Any]


class Field(Change):
    """Sets facts of each `shape:field`. With `types` it may add the field."""

    def apply(self, table: Table) -> None:
        for name, field in map(_split, self.targets):
            fields = table.shapes[name].fields
            if "types" in self.facts:
                fields.setdefault(field, Value())
            _set(fields[field], self.facts)


class Object(Change):
    """Sets facts of each shape."""

    def apply(self, table: Table) -> None:
        for name in self.targets:
            _set(table.shapes[name], self.facts)


class Behaviour(Change):
    """Sets facts of each type of item."""

    def apply(self, table: Table) -> None:
        for kind in self.targets:
            _set(table.items[kind], self.facts)


def _split(target: str) -> tuple[str, str]:
    name, _, field = target.partition(":")
    return name, field


def _set(entry: object, facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        setattr(entry, name, value)


_ANY = {"types": frozenset({"any"})}
_TEXT = {"types": frozenset({"string"})}
_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "apply_patch_call": "apc",
    "code_interpreter_call": "ci",
    "compaction": "cmp",
    "computer_call": "cu",
    "file_search_call": "fs",
    "image_generation_call": "ig",
    "local_shell_call": "lsh",
    "mcp_approval_request": "mcpr",
    "mcp_call": "mcp",
    "mcp_list_tools": "mcpl",
    "program": "cm",
    "program_output": "cmo",
    "shell_call": "sh",
    "shell_call_output": "sho",
    "tool_search_call": "tsc",
    "tool_search_output": "tso",
    "web_search_call": "ws",
}

CORRECTIONS: tuple[MayLack | Doubted | Field | Object | Behaviour, ...] = (
    # Fields that need not be there.
    MayLack(
        "Recorded: OpenAI accepted these items without them.",
        ("item.reasoning:id", "item.image_generation_call:result", "item.image_generation_call:status"),
    ),
    MayLack(
        "Codex sends a web search back without its id.",
        ("item.web_search_call:id",),
    ),
    MayLack(
        "Recorded: OpenAI accepted a double click without them.",
        ("item.computer_call.action.double_click:keys", "item.computer_call.actions.double_click:keys"),
    ),
    MayLack("The Agents SDK sends `call_id` in its place.", ("item.local_shell_call_output:id",)),
    Doubted(
        "One type describes these as issued and as sent, so `required` may only mean that they are always issued. "
        "Recorded: an image_generation_call with only its id was accepted.",
        (
            "item.code_interpreter_call",
            "item.computer_call",
            "item.file_search_call",
            "item.local_shell_call",
            "item.mcp_call",
            "item.mcp_list_tools",
            "item.web_search_call",
            "annotation",
            "part.output_text.logprobs",
        ),
    ),
    Doubted(
        "No recording or report shows a request without them.",
        ("tool.namespace:description", "request.tool_choice.allowed_tools:mode"),
    ),
    # Fields that the types lack.
    Field("The Agents SDK sends it.", ("item.local_shell_call_output:call_id",), _TEXT),
    Field("Recorded: OpenAI accepted it.", ("item.custom_tool_call:status",), _TEXT),
    Field(
        "Recorded: OpenAI accepted it.",
        ("tool.web_search.filters:blocked_domains",),
        {"types": frozenset({"array", "null"}), "each": Value(frozenset({"string"}))},
    ),
    Field("Codex sends it.", ("item.custom_tool_call_output:name",), _TEXT),
    Field("Public computer use clients send it.", ("part.computer_screenshot:detail",), _TEXT),
    Field("Codex sends it.", ("request:client_metadata",), _ANY),
    Field(
        "The SDK's `response.create` WebSocket event has them.",
        ("request:type", "request:generate", "request:stream_id"),
        _ANY,
    ),
    Field(
        "Azure AI Foundry's agents take them.",
        ("request:agent", "request:agent_reference", "request:structured_inputs"),
        _ANY,
    ),
    Field(
        "Clients of computer-use-preview send a screenshot as `input_image`.",
        ("item.computer_call_output:output",),
        {"kinds": dict.fromkeys(("computer_screenshot", "input_image"), "part.computer_screenshot")},
    ),
    # Limits that the types lack.
    Field("Recorded: a lower value is refused.", ("request:max_output_tokens",), {"low": 16}),
    Field("The API reference gives the range.", ("request:top_p",), {"low": 0, "high": 1}),
    Field(
        "Reported: a longer key is refused.",
        ("request:prompt_cache_key", "compact:prompt_cache_key"),
        {"max_length": 64},
    ),
    Field(
        "The SDK gives the limit in words.",
        ("request:metadata",),
        {"each": Value(frozenset({"string"}), max_length=512)},
    ),
    Field(
        "Reported: other characters are refused, in a tool and in a call that is sent back. Older reports give 64 "
        "as the length, and newer ones 128.",
        ("tool.function:name", "item.function_call:name"),
        {"pattern": NAME, "max_length": 128},
    ),
    Field(
        "Reported: an empty one is refused.",
        ("item.function_call:call_id", "item.function_call_output:call_id"),
        {"not_empty": True},
    ),
    Field(
        "Reported for a message's content and for a function's output.",
        ("item.message:content", "item.function_call_output:output"),
        {"max_length": 10_485_760},
    ),
    Field("The SDK gives the characters in words.", ("request.text.format.json_schema:name",), {"pattern": NAME}),
    Field(
        "Reported: the API names these as the only values.",
        ("item.message:role", "request:tool_choice"),
        {"closed": True},
    ),
    Object(
        "The SDK says that one must be given.",
        ("tool.mcp",),
        {"one_of": ("server_url", "connector_id", "tunnel_id")},
    ),
    Object("The SDK says that one must be given.", ("part.input_audio",), {"one_of": ("audio_url", "file_id")}),
    Object(
        "The SDK says that one must be given.",
        ("item.configuration_update",),
        {"one_of": ("reasoning", "text", "tools")},
    ),
    Object(
        "An image has no other source.",
        ("part.input_image", "part.computer_screenshot"),
        {"one_of": ("image_url", "file_id")},
    ),
    Object("A file has no other source.", ("part.input_file",), {"one_of": ("file_id", "file_data", "file_url")}),
    Object(
        "The SDK makes `call_id` optional for an output that stands alone, under its tool's name.",
        ("item.function_call_output",),
        {"one_of": ("call_id", "name")},
    ),
    # Who runs a call, and how it is answered.
    Behaviour(
        "The SDK describes them as the server's own work. Recorded: a program's output is issued, never sent.",
        ("clock_call", "multi_agent_call", "program"),
        {"runner": "server"},
    ),
    Behaviour("Recorded: in a container, the server runs it.", ("shell_call",), {"runner": "either"}),
    Behaviour("Recorded: it has no `call_id`.", ("mcp_approval_request",), {"key": "id"}),
    Behaviour("Recorded: it names the request's id.", ("mcp_approval_response",), {"key": "approval_request_id"}),
    # Events.
    Behaviour(
        "Recorded, although the SDK has no such event.",
        ("apply_patch_call",),
        {"streams": Streamed("response.apply_patch_call_operation_diff", ("operation", "diff"))},
    ),
    Behaviour(
        "Recorded: each command streams by itself.",
        ("shell_call",),
        {"streams": Streamed("response.shell_call_command", ("action", "commands"), "command_index")},
    ),
    Behaviour(
        "Recorded: each command's output streams by itself, and a delta is an object.",
        ("shell_call_output",),
        {"streams": Streamed("response.shell_call_output_content", ("output",), "command_index")},
    ),
    *(Behaviour("Recorded.", (kind,), {"id_prefix": prefix}) for kind, prefix in _ID_PREFIXES.items()),
)

# The API refuses a field that it does not know, but the table may be older than the API. These are certain: each is
# a field of another API, of another item, or of an SDK's helper.
NEVER_TAKEN = {
    "parsed_arguments": "Both official SDKs strip it before they send a call back.",
    "async_": "Reported: it is the Python name of `async`, which `model_dump()` keeps.",
    "cache_control": "Reported: it is Anthropic's.",
    "include_usage": "Reported: it is Chat Completions'.",
    "tool_calls": "It is Chat Completions'.",
    "tool_call_id": "It is Chat Completions'.",
    "role": "Reported: only a message has one.",
    "content": "Reported: calls and their outputs have none.",
}
