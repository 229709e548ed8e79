"""Plain Python functions as tools."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from respkit.client.history import Content
from respkit.protocol.values import Json

Tool = Callable[..., Any] | Json
"""A function, or a tool definition that is sent as it is."""


def describe(tool: Tool) -> Json:
    if isinstance(tool, dict):
        return tool
    _, components = msgspec.json.schema_components([_parameters(tool)], ref_template="#/$defs/{name}")
    schema = components.pop("Arguments") | ({"$defs": components} if components else {})
    del schema["title"]
    # Strict mode cannot express an optional argument, and has rules of its own for nested values.
    flat = all(each.get("type") in ("string", "integer", "number", "boolean") for each in schema["properties"].values())
    strict = flat and len(schema["required"]) == len(schema["properties"])
    about = {"description": doc} if (doc := inspect.getdoc(tool)) else {}
    return {"type": "function", "name": tool.__name__, **about, "parameters": schema, "strict": strict}


def _parameters(function: Callable[..., Any]) -> type[msgspec.Struct]:
    hints = get_type_hints(function, include_extras=True)
    fields = [
        (name, hints.get(name, Any), msgspec.NODEFAULT if given.default is given.empty else given.default)
        for name, given in inspect.signature(function).parameters.items()
        if given.kind not in (given.VAR_POSITIONAL, given.VAR_KEYWORD)
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def call(function: Callable[..., Any], arguments: Json) -> Any:
    return function(**msgspec.structs.asdict(msgspec.convert(arguments, _parameters(function))))


def as_output(result: Any) -> Content:
    parts = isinstance(result, list) and any(
        isinstance(part, dict) and part.get("type") in ("input_text", "input_image", "input_file") for part in result
    )
    output: Content = result if parts or isinstance(result, str) else msgspec.json.encode(result, enc_hook=str).decode()
    return output
