"""Writes respkit/protocol/table.json from the types of the installed openai SDK.

What the types get wrong is mended in respkit/protocol/corrections.py, never here or in the JSON.
"""

import ast
import inspect
import json
import re
import sys
import types
import typing
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Required, get_args, get_origin, get_type_hints

import openai
from openai.types.beta import response_compact_params as beta_compact
from openai.types.beta import response_create_params as beta_create
from openai.types.beta.beta_response_output_item import BetaResponseOutputItem
from openai.types.beta.beta_response_stream_event import BetaResponseStreamEvent
from openai.types.responses import ResponseOutputItem, ResponseStreamEvent
from openai.types.responses import response_compact_params as compact
from openai.types.responses import response_create_params as create
from openai.types.shared import ResponsesModel
from typing_extensions import is_typeddict

Json = dict[str, Any]

TARGET = Path(__file__).parents[1] / "respkit/protocol/table.json"
ROOTS = {
    "request": (create.ResponseCreateParamsNonStreaming, beta_create.ResponseCreateParamsNonStreaming),
    "compact": (compact.ResponseCompactParams, beta_compact.ResponseCompactParams),
}
# A shape is named after the path that leads to it. Under these fields it has one name, wherever it stands.
FAMILIES = {
    "input": "item",
    "tools": "tool",
    "definition": "tool",
    "content": "part",
    "output": "part",
    "summary": "part",
    "variables": "part",
    "annotations": "annotation",
    "caller": "caller",
}
SHARED = ("agent", "prompt_cache_breakpoint")
JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def members(hint: Any) -> Iterator[Any]:
    """The alternatives of a type, without its wrappers."""
    origin = get_origin(hint)
    if origin in (typing.Annotated, Required):
        yield from members(get_args(hint)[0])
    elif origin in (typing.Union, types.UnionType):
        for each in get_args(hint):
            yield from members(each)
    else:
        yield hint


def literals(hint: Any) -> list[Any]:
    return [value for each in members(hint) if get_origin(each) is typing.Literal for value in get_args(each)]


@cache
def hints(cls: type) -> Json:
    return get_type_hints(cls, include_extras=True)


def is_required(hint: Any) -> bool:
    if get_origin(hint) is typing.Annotated:
        return is_required(get_args(hint)[0])
    return get_origin(hint) is Required


@cache
def descriptions(module: str) -> dict[tuple[str, str], str]:
    """The text under each field of a module, by class and field."""
    found = {}
    for cls in ast.parse(inspect.getsource(sys.modules[module])).body:
        for field, text in pairwise(cls.body if isinstance(cls, ast.ClassDef) else []):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[cls.name, ast.unparse(field.target)] = " ".join(ast.literal_eval(text.value).split())
    return found


def limits(cls: type, key: str, value: Json) -> Json:
    """The types hold no ranges, but the descriptions give some."""
    owners = (cls, *getattr(cls, "__orig_bases__", ()))
    text = " ".join(descriptions(cls.__module__).get((getattr(each, "__name__", ""), key), "") for each in owners)
    if {"integer", "number"} & set(value["types"]) and (found := re.search(r"between (\d+) and (\d+)", text)):
        return {"low": int(found[1]), "high": int(found[2])}
    if "string" in value["types"] and (found := re.search(r"maximum length of (\d+)", text)):
        return {"max_length": int(found[1])}
    return {}


def extend(value: Json, key: str, more: list[str]) -> None:
    value[key] = list(dict.fromkeys([*value.get(key, []), *more]))


class Shapes:
    """Types with one name are merged. A field is allowed if any of them has it, and required if all require it."""

    def __init__(self) -> None:
        self.by_name: Json = {}
        self._seen: set[tuple[str, type]] = set()

    def add(self, name: str, cls: type) -> None:
        if (name, cls) in self._seen:
            return
        self._seen.add((name, cls))
        required = [key for key, hint in hints(cls).items() if is_required(hint) and key != "type"]
        shape = self.by_name.setdefault(name, {"required": required, "fields": {}})
        shape["required"] = [key for key in shape["required"] if key in required]
        for key, hint in hints(cls).items():
            value = shape["fields"].setdefault(key, {"types": []})
            self._describe(value, hint, name, key)
            value |= limits(cls, key, value)

    def _describe(self, value: Json, hint: Any, owner: str, key: str) -> None:
        for member in members(hint):
            origin = get_origin(member)
            if member is object:
                extend(value, "types", ["any"])
            elif member in JSON_TYPES:
                extend(value, "types", [JSON_TYPES[member]])
            elif origin is typing.Literal and isinstance(get_args(member)[0], bool):
                extend(value, "types", ["boolean"])
            elif origin is typing.Literal:
                extend(value, "values", literals(member))
            elif is_typeddict(member):
                extend(value, "types", ["object"])
                self._add_object(value, member, owner, key)
            elif origin is not None:
                extend(value, "types", ["object" if origin is dict else "array"])
                self._describe(value.setdefault("each", {"types": []}), get_args(member)[-1], owner, key)
            else:
                raise TypeError(f"{owner}.{key} has a type that this script cannot read: {member}")
        if "string" in value["types"]:
            value.pop("values", None)

    def _add_object(self, value: Json, cls: type, owner: str, key: str) -> None:
        tag = hints(cls).get("type")
        tags = literals(tag) if is_required(tag) or key == "input" else []
        if tags:
            name = f"{FAMILIES.get(key, f'{owner}.{key}')}.{tags[0]}"
            value["kinds"] = value.get("kinds", {}) | dict.fromkeys(tags, name)
        else:
            name = value["shape"] = key if key in SHARED else f"{owner}.{key}"
        self.add(name, cls)


def models_by_type(*unions: Any) -> dict[str, list[str]]:
    """The fields of each of the SDK's response classes."""
    found: Json = {}
    for cls in (each for union in unions for each in members(union)):
        for tag in literals(cls.model_fields["type"].annotation):
            extend(found, tag, [field.alias or key for key, field in cls.model_fields.items()])
    return found


def describe_item(kind: str, shapes: Json, issued: Json, events: list[str]) -> Json:
    fields = shapes[f"item.{kind}"]["fields"]
    facts: Json = {}
    names = (f"{kind}_output", f"{kind.removesuffix('_call')}_output", kind.replace("_request", "_response"))
    answer = next((name for name in names if name != kind and f"item.{name}" in shapes), None)
    if answer:
        facts = {"runner": "either" if "execution" in fields else "client", "answer": answer}
    elif kind.endswith("_call"):
        facts = {"runner": "server"}
    if own := [key for key in issued.get(kind, []) if key not in fields]:
        facts["output_only"] = own
    if stages := [event.split(".")[2] for event in events if event.startswith(f"response.{kind}.")]:
        facts["stages"] = stages
    for key in fields:
        for name in (key, f"{key}_content"):
            if f"response.{kind}_{name}.delta" in events:
                facts["streams"] = {"event": f"response.{kind}_{name}", "path": [key]}
    return facts


def build() -> Json:
    shapes = Shapes()
    for name, classes in ROOTS.items():
        for cls in classes:
            shapes.add(name, cls)
        # The SDK sends this one as a header.
        shapes.by_name[name]["fields"].pop("betas", None)
    events = models_by_type(ResponseStreamEvent, BetaResponseStreamEvent)
    issued = models_by_type(ResponseOutputItem, BetaResponseOutputItem)
    kinds = shapes.by_name["request"]["fields"]["input"]["each"]["kinds"]
    if unknown := issued.keys() - kinds.keys():
        raise ValueError(f"These items can be issued but not sent, which the table cannot say: {sorted(unknown)}")
    return {
        "sdk": openai.__version__,
        "models": sorted(literals(ResponsesModel)),
        "events": dict(sorted(events.items())),
        "items": {kind: describe_item(kind, shapes.by_name, issued, list(events)) for kind in sorted(kinds)},
        "shapes": dict(sorted(shapes.by_name.items())),
    }


def render(table: Json) -> str:
    """One fact a line, so that a new SDK gives a diff that can be read."""

    def block(entries: dict[str, str], indent: str) -> str:
        lines = [f"{indent} {json.dumps(key)}: {text}" for key, text in entries.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    def flat(entries: Json, indent: str) -> str:
        return block({key: json.dumps(value) for key, value in entries.items()}, indent)

    shapes = {
        name: f'{{"required": {json.dumps(shape["required"])}, "fields": {flat(shape["fields"], "  ")}}}'
        for name, shape in table["shapes"].items()
    }
    sections = {
        "sdk": json.dumps(table["sdk"]),
        "models": json.dumps(table["models"], indent=2),
        "events": flat(table["events"], " "),
        "items": flat(table["items"], " "),
        "shapes": block(shapes, " "),
    }
    return block(sections, "") + "\n"


if __name__ == "__main__":
    TARGET.write_text(render(build()), encoding="utf-8")
