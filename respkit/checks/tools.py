"""Rules on which tools a request offers together, and which it forces."""

from respkit.checks.context import Context
from respkit.checks.offer import DECLARING, Declared, tools_of_item
from respkit.checks.rules import CODEX, OPENAI, Hit, Hits, Severity, rule
from respkit.protocol.grammar import kind_of
from respkit.protocol.values import Json, as_dict, as_str, dicts

_NOT_WITH_GIF = ("partial_images", "input_image_mask")
_DEEPSEEK = "api.deepseek.com"
# The namespaces that hosted tools live in.
_HOSTED_NAMESPACES = {"image_gen": "image_generation", "file_search": "file_search", "web": "web_search"}


def _declared_earlier(ctx: Context) -> list[Declared]:
    return [each for item in ctx.chain.items if kind_of(item) in DECLARING for each in tools_of_item(item, "")]


def _sees_all_tools(ctx: Context) -> bool:
    """A stored prompt, an Azure agent or a history on the server can bring tools of its own."""
    return bool(ctx.model) and ctx.chain.whole and not any(map(ctx.body.get, ("prompt", "agent", "agent_reference")))


def _family(tool: Json) -> str:
    """`web_search_preview` forces `web_search`, and the three names of the computer tool force each other."""
    name = as_str(tool.get("type"))
    return next((start for start in ("web_search", "computer") if name.startswith(start)), name)


def _is_offered(choice: Json, tools: list[Declared]) -> bool:
    for _, tool, namespace in tools:
        if choice.get("type") in ("function", "custom"):
            if "name" in tool and choice.get("name") in (tool["name"], f"{namespace}.{tool['name']}"):
                return True
        elif _family(choice) == _family(tool) and choice.get("server_label") == tool.get("server_label"):
            return True
    return False


@rule("error", "Force only a tool that the request offers.", "API reference", when="tool_choice")
def tool_choice_unknown(ctx: Context) -> Hits:
    """`tool_choice` names a tool that neither the request nor its history offers."""
    choice = as_dict(ctx.body.get("tool_choice"))
    for chosen in dicts(choice.get("tools")) if choice.get("type") == "allowed_tools" else [choice]:
        if not chosen.get("type") or _is_offered(chosen, ctx.offer.tools):
            continue
        if _sees_all_tools(ctx) and not _is_offered(chosen, _declared_earlier(ctx)):
            name = chosen.get("name") or chosen.get("server_label") or chosen["type"]
            # A search or an MCP server can bring a function that the request does not show.
            certain = ctx.offer.features.isdisjoint(("tool_search", "mcp"))
            message = f"Tool choice '{name}' not found in 'tools' parameter."
            yield Hit("tool_choice", message, None if certain else "warning")


@rule("error", "Offer `tool_search` together with tools that have `defer_loading`.", when="defer_loading tool_search")
def deferred_tools(ctx: Context) -> Hits:
    """A tool is deferred with no `tool_search` to find it, or a hosted search has no deferred tool to find."""
    features = ctx.offer.features
    if {"defer_loading", "tool_search"} <= features or not _sees_all_tools(ctx):
        return
    level: Severity | None = "warning" if _declared_earlier(ctx) or ctx.of_any(DECLARING) else None
    for path, tool in ctx.tools:
        if not path.startswith("tools"):
            continue
        if tool.get("defer_loading") is True:
            message = "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search."
            yield Hit(f"{path}.defer_loading", message, level)
            return
        if tool.get("type") == "tool_search" and tool.get("execution") != "client":
            message = "Invalid Value: 'tools.tool_search'. tools.tool_search requires at least one deferred tool."
            yield Hit(path, message, level)


@rule(
    "error",
    "Change one of the two settings.",
    "the SDK's descriptions",
    when="image_generation tool_search video_read",
    code="invalid_value",
)
def tool_settings_conflict(ctx: Context) -> Hits:
    """One setting of a tool rules out or needs another, such as GIF frames with another output format."""
    for path, tool in ctx.tools:
        if tool.get("type") == "image_generation":
            yield from _image_conflicts(path, tool)
        elif tool.get("type") == "tool_search" and tool.get("execution") == "client" and not tool.get("description"):
            yield Hit(f"{path}.description", "A tool search that the client runs needs a description.")
    readers = [tool.get("execution") for _, tool in ctx.tools if tool.get("type") == "video_read"]
    for path, _, part in ctx.parts:
        if readers and part.get("type") == "input_video_reference" and part.get("execution") not in readers:
            # Only a new reference must agree with the tool.
            yield Hit(f"{path}.execution", "It differs from the `execution` of the video_read tool.", "warning")


def _image_conflicts(path: str, tool: Json) -> Hits:
    form = tool.get("output_format")
    for key, needed in (("frame_count", "gif"), ("frame_duration_ms", "gif"), ("svg", "svg")):
        if tool.get(key) is not None and form != needed:
            yield Hit(f"{path}.{key}", f"`{key}` requires `output_format` to be `{needed}`.")
    for key in _NOT_WITH_GIF:
        if form == "gif" and tool.get(key):
            yield Hit(f"{path}.{key}", f"GIF output does not support `{key}`.")
    if form == "jpeg" and tool.get("background") == "transparent":
        yield Hit(f"{path}.background", "A transparent background needs `png` or `webp` output.")


def _namespaces(ctx: Context) -> list[tuple[str, str]]:
    return [(path, as_str(tool.get("name"))) for path, tool in ctx.tools if tool.get("type") == "namespace"]


@rule("error", "Declare each namespace once, under a name of its own.", hosts=(*OPENAI, _DEEPSEEK), when="namespace")
def namespace_collides(ctx: Context) -> Hits:
    """A namespace has the name of a hosted tool in the same request, or is twice in one list of tools."""
    seen = set()
    for path, name in _namespaces(ctx):
        if _HOSTED_NAMESPACES.get(name) in ctx.offer.features:
            message = f"Invalid Value: 'tools'. Namespace '{name}' conflicts with a hosted tool in the same request."
            yield Hit(f"{path}.name", message, None if name == "image_gen" else "warning")
        in_list = (path.rpartition("[")[0], name)
        if in_list in seen:
            message = f"Duplicate namespace name '{name}'. Namespace names must be unique."
            yield Hit(f"{path}.name", message, None if ctx.origin == _DEEPSEEK else "warning")
        seen.add(in_list)


@rule("warning", "Give the namespace another name.", hosts=(), when="namespace")
def namespace_reserved(ctx: Context) -> Hits:
    """A namespace has a name that some hosts and models keep for themselves, whatever tools are offered."""
    # Codex sends these names to its own backend, which takes them.
    if ctx.origin == CODEX:
        return
    for path, name in _namespaces(ctx):
        if name in _HOSTED_NAMESPACES or (name == "functions" and ctx.origin.startswith("bedrock")):
            yield Hit(f"{path}.name", f"User-defined namespace '{name}' collides with an existing tool namespace.")
