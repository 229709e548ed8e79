"""Rules on tools and on JSON schemas."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any, NamedTuple

from respkit.checks.context import Context
from respkit.checks.rules import Hit, Hits, rule
from respkit.protocol.values import Json, as_dict, as_list, as_str, dicts, loads

_NAME = re.compile(r"[a-zA-Z0-9_-]+")


class _Schema(NamedTuple):
    path: str
    title: str
    root: Json
    strict: Any


def _each_schema(check: Callable[[_Schema], Hits]) -> Callable[[Context], Hits]:
    """An agent sends the same schemas in each request, so they are walked once."""

    @lru_cache(32)
    def hits(declared: bytes) -> list[Hit]:
        return [hit for schema in _schemas(*loads(declared)) for hit in check(schema)]

    return wraps(check)(lambda ctx: iter(hits(ctx.declared)))


def _schemas(tools: Any, text: Any) -> Iterator[_Schema]:
    for index, tool in enumerate(dicts(tools)):
        if tool.get("type") == "function" and (root := as_dict(tool.get("parameters"))):
            yield _Schema(f"tools[{index}].parameters", f"function '{tool.get('name')}'", root, tool.get("strict"))
    form = as_dict(as_dict(text).get("format"))
    if root := as_dict(form.get("schema")):
        yield _Schema("text.format.schema", f"response_format '{form.get('name')}'", root, form.get("strict"))


def _nodes(node: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    if not isinstance(node, dict):
        return
    yield place, node
    for key, value in node.items():
        if key in ("properties", "$defs", "definitions"):
            for name, child in as_dict(value).items():
                yield from _nodes(child, (*place, key, name))
        elif key == "anyOf":
            for index, child in enumerate(as_list(value)):
                yield from _nodes(child, (*place, key, str(index)))
        elif key == "items":
            yield from _nodes(value, (*place, key))


def _optional(node: Json) -> list[str]:
    required = set(map(as_str, as_list(node.get("required"))))
    return [name for name in as_dict(node.get("properties")) if name not in required]


@rule(
    "error",
    "Put `name` and `parameters` on the tool itself, not under `function`.",
    code="missing_required_parameter",
)
def tool_name(ctx: Context) -> Hits:
    """A function tool has no name, as in Chat Completions' nested shape, or has one that is not allowed."""
    for path, tool in ctx.tools:
        name = tool.get("name")
        if tool.get("type") == "function" and not name:
            yield Hit(f"{path}.name", f"Missing required parameter: '{path}.name'.")
        elif tool.get("type") == "function" and not _NAME.fullmatch(as_str(name)):
            yield Hit(f"{path}.name", f"Invalid '{path}.name': it takes only letters, digits, _ and -.")


@rule("error", "Force only a function that is in `tools`.", "API reference")
def tool_choice_unknown(ctx: Context) -> Hits:
    """`tool_choice` names a function that the request does not offer."""
    choice = as_dict(ctx.body.get("tool_choice"))
    offered = [tool.get("name") for _, tool in ctx.tools]
    # Tools can also come from a stored prompt, a namespace, a search or the input.
    elsewhere = ctx.body.get("prompt") or ctx.of("additional_tools") or ctx.of("tool_search_output")
    plain = all(tool.get("type") == "function" for _, tool in ctx.tools)
    if choice.get("type") == "function" and choice.get("name") not in offered and plain and not elsewhere:
        yield Hit("tool_choice", f"Tool choice '{choice.get('name')}' not found in 'tools' parameter.")


@rule(
    "error",
    "Require every property (let optional ones be null) and set `additionalProperties: false` on each object.",
    "recorded",
    code="invalid_function_parameters",
)
@_each_schema
def strict_schema(schema: _Schema) -> Hits:
    """A strict schema has an optional property, or an object that allows others."""
    for place, node in _nodes(schema.root) if schema.strict else ():
        start = f"Invalid schema for {schema.title}: In context={place},"
        if missing := _optional(node):
            yield Hit(
                schema.path,
                f"{start} 'required' is required to be supplied and to be an array including every key in "
                f"properties. Missing '{missing[0]}'.",
            )
        elif node.get("type") == "object" and node.get("additionalProperties") is not False:
            yield Hit(schema.path, f"{start} 'additionalProperties' is required to be supplied and to be false.")


@rule(
    "error",
    "Make the root a plain object, and give each array its `items`.",
    code="invalid_function_parameters",
)
@_each_schema
def schema_shape(schema: _Schema) -> Hits:
    """A schema's root is no plain object, or an array has no `items`. Certain only for strict schemas."""
    start, root = f"Invalid schema for {schema.title}:", schema.root
    problems = [
        f"In context={place}, array schema missing items."
        for place, node in _nodes(root)
        if node.get("type") == "array" and "items" not in node
    ]
    if root.get("type", "object") != "object" or root.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        problems += [
            "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
        ]
    for problem in problems:
        yield Hit(schema.path, f"{start} {problem}", None if schema.strict else "warning")
    if root.get("type") == "object" and "properties" not in root:
        yield Hit(schema.path, f"{start} In context=(), object schema missing properties.", "warning")


@rule("warning", "Set `strict: false`, or `strict: true` with optional values as nullable.")
@_each_schema
def strict_unset(schema: _Schema) -> Hits:
    """A tool with optional arguments leaves `strict` out. The API then makes it strict, and the model fills them in."""
    if schema.strict is None and schema.path.startswith("tools") and (optional := _optional(schema.root)):
        yield Hit(schema.path, f'The model will fill the optional `{optional[0]}` with "", 0 or false.')
