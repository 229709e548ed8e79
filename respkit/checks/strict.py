"""The subset of JSON Schema that strict mode takes, from OpenAI's guide and from reports that quote the API."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from respkit.protocol.values import Json, as_dict, as_list, as_str

Place = tuple[str, ...]

_DEFINITIONS = ("$defs", "definitions")
_REFUSED = (
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentRequired",
    "dependentSchemas",
    "uniqueItems",
    "propertyNames",
)
# The guide once listed these as unsupported, and no longer says.
_DOUBTED = (
    "patternProperties",
    "unevaluatedProperties",
    "minProperties",
    "maxProperties",
    "unevaluatedItems",
    "contains",
    "minContains",
    "maxContains",
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_SAYS_TYPE = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"})
_ESCAPES_AND_CLASSES = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.S)
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MAX_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_ENUM_VALUES = 1000
_MAX_CHARACTERS = 120_000


class Problem(NamedTuple):
    text: str
    certain: bool = True


class Node(NamedTuple):
    place: Place
    schema: Json
    depth: int
    """How many objects hold it. A definition starts again at 0."""

    def has_type(self, name: str) -> bool:
        return name in self.types()

    def types(self) -> list[Any]:
        given = self.schema.get("type", [])
        return given if isinstance(given, list) else [given]

    def optional(self) -> list[str]:
        required = set(map(as_str, as_list(self.schema.get("required"))))
        return [name for name in as_dict(self.schema.get("properties")) if name not in required]


def nodes(schema: Any, place: Place = (), depth: int = 0) -> Iterator[Node]:
    if not isinstance(schema, dict):
        return
    yield Node(place, schema, depth)
    for key, value in schema.items():
        if key == "properties" or key in _DEFINITIONS:
            for name, child in as_dict(value).items():
                yield from nodes(child, (*place, key, name), depth + 1 if key == "properties" else 0)
        elif key == "anyOf":
            for index, child in enumerate(as_list(value)):
                yield from nodes(child, (*place, key, str(index)), depth)
        elif key == "items":
            yield from nodes(value, (*place, key), depth)


def keyword_problems(root: Json) -> Iterator[Problem]:
    for node in nodes(root):
        for problem in (*_keywords(node), *_reference(node, root)):
            yield problem._replace(text=f"In context={node.place}, {problem.text}")


def _keywords(node: Node) -> Iterator[Problem]:
    schema = node.schema
    for key in schema:
        if key in _REFUSED or key in _DOUBTED:
            yield Problem(f"'{key}' is not permitted.", key in _REFUSED and schema[key] is not False)
    if node.place and _SAYS_TYPE.isdisjoint(schema):
        yield Problem("schema must have a 'type' key.")
    for name in node.types():
        if name not in _TYPES:
            yield Problem(f"{name!r} is not a type.")
    if node.has_type("string") and as_str(schema.get("format")) not in ("", *_FORMATS):
        yield Problem(f"'{schema['format']}' is not a valid format.")
    if _LOOKAROUND.search(_ESCAPES_AND_CLASSES.sub("_", as_str(schema.get("pattern")))):
        yield Problem("regex lookaround is not supported.")
    for name in as_list(schema.get("required")):
        if "properties" in schema and as_str(name) not in as_dict(schema["properties"]):
            yield Problem(f"Extra required key '{name}' supplied.")


def _reference(node: Node, root: Json) -> Iterator[Problem]:
    target = node.schema.get("$ref")
    if not isinstance(target, str):
        return
    if node.place and (others := sorted(node.schema.keys() - {"$ref"})):
        yield Problem(f"$ref cannot have keywords {others}.", not {"description", "default"}.isdisjoint(others))
    steps = [step.replace("~1", "/").replace("~0", "~") for step in unquote(target).split("/")]
    if len(steps) == 3 and steps[0] == "#" and steps[1] in _DEFINITIONS:
        if steps[2] not in as_dict(root.get(steps[1])):
            yield Problem(f"reference to component '{target}' which was not found in the schema.")
    elif target != "#":
        # An anchor or an `$id` may be resolved in a way that nobody has reported.
        yield Problem("reference can only point to definitions at the top level of the schema.", target[:2] == "#/")


def size_problems(root: Json) -> Iterator[Problem]:
    found = list(nodes(root))
    depth = max((node.depth + 1 for node in found if node.has_type("object")), default=0)
    if depth > _MAX_DEPTH:
        # Reports differ on whether the root counts.
        yield Problem(f"{depth} levels of nesting exceeds limit of {_MAX_DEPTH}.", depth > _MAX_DEPTH + 1)
    names = [name for node in found for name in as_dict(node.schema.get("properties"))]
    if len(names) > _MAX_PROPERTIES:
        # The API is reported to count each definition by itself.
        text = f"{len(names)} parameters exceeds limit of {_MAX_PROPERTIES}."
        yield Problem(text, root.keys().isdisjoint(_DEFINITIONS))
    values = [value for node in found for value in as_list(node.schema.get("enum"))]
    if len(values) > _MAX_ENUM_VALUES:
        yield Problem(f"Expected at most {_MAX_ENUM_VALUES} enum values in total, but received {len(values)}.")
    constants = [node.schema.get("const") for node in found]
    length = sum(len(as_str(text)) for text in (*names, *values, *constants))
    if length > _MAX_CHARACTERS:
        yield Problem(f"Names and values have {length} characters in all, and the limit is {_MAX_CHARACTERS}.")
