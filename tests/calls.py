"""A call of each kind that the client runs, and what a tool might give for it."""

from respkit import ToolResult
from respkit.protocol.grammar import ID_PREFIXES, call_key

DONE = {"status": "completed"}
CLIENT = {"execution": "client"}
VIDEO = {"video_id": "v", **CLIENT}
CLIENT_CALLS = {
    "function_call": ({"name": "f", "arguments": "{}", **DONE}, "4 kg"),
    "custom_tool_call": ({"name": "g", "input": "a barn", **DONE}, ["Drawn."]),
    "computer_call": ({"action": {"type": "wait"}, "pending_safety_checks": [], **DONE}, "data:image/png;base64,AA=="),
    "local_shell_call": ({"action": {"type": "exec", "command": ["ls"], "env": {}}, **DONE}, "a.txt"),
    "shell_call": ({"action": {"commands": ["ls", "pwd"], "max_output_length": 99}, **DONE}, ["a.txt", "/"]),
    "apply_patch_call": ({"operation": {"type": "create_file", "path": "a", "diff": "+one two"}, **DONE}, "Made."),
    "tool_search_call": ({"arguments": {"q": "scale"}, **CLIENT, **DONE}, [{"type": "function", "name": "f"}]),
    "mcp_approval_request": ({"server_label": "s", "name": "f", "arguments": "{}"}, True),
    "video_metadata_call": (VIDEO, {"duration_seconds": 1.5, "has_audio": False, "height": 9, "width": 16}),
    "video_read_call": ({"start_seconds": 0, "end_seconds": 1, "modalities": ["frames"], **VIDEO, **DONE}, "Too dark."),
}


def issue(kind, number):
    ids = {"id": f"{ID_PREFIXES.get(kind, 'item')}_{number}"}
    if kind != "mcp_approval_request":
        ids["call_id"] = f"call_{number}"
    return {"type": kind, **ids, **CLIENT_CALLS[kind][0]}


def result_for(call):
    return ToolResult(call_key(call), CLIENT_CALLS[call["type"]][1])
