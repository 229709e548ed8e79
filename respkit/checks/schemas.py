"""Rules on the JSON schemas of tools and of structured output."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, NamedTuple

from respkit.checks.context import Context
from respkit.checks.offer import Offer
from respkit.checks.rules import Hit, Hits, rule
from respkit.checks.strict import Node, Problem, keyword_problems, nodes, size_problems
from respkit.protocol.values import Json, as_dict

_rule = partial(rule, when="function text configuration_update", code="invalid_function_parameters", compact=True)


class _Schema(NamedTuple):
    path: str
    title: str
    root: Json
    strict: Any

    def hits(self, problems: Iterable[Problem]) -> Hits:
        for text, certain in problems:
            yield Hit(self.path, f"Invalid schema for {self.title}: {text}", None if certain else "warning")


def _each_schema(check: Callable[[_Schema], Hits]) -> Callable[[Context], Hits]:
    """An agent sends the same schemas in each request, so they are walked once."""

    @wraps(check)
    def run(ctx: Context) -> Hits:
        known = ctx.offer.hits
        if check.__name__ not in known:
            known[check.__name__] = [hit for schema in _schemas(ctx.offer) for hit in check(schema)]
        return iter(known[check.__name__])

    return run


def _schemas(offer: Offer) -> Iterator[_Schema]:
    for path, tool, _ in offer.tools:
        if tool.get("type") == "function" and (root := as_dict(tool.get("parameters"))):
            yield _Schema(f"{path}.parameters", f"function '{tool.get('name')}'", root, tool.get("strict"))
    for path, form in offer.formats:
        if root := as_dict(form.get("schema")):
            yield _Schema(f"{path}.schema", f"response_format '{form.get('name')}'", root, form.get("strict"))


@_rule(
    "error",
    "Require every property (let optional ones be null) and set `additionalProperties: false` on each object.",
    "recorded",
)
@_each_schema
def strict_schema(schema: _Schema) -> Hits:
    """A strict schema has an optional property, or an object that allows others."""
    if not schema.strict:
        return
    for node in nodes(schema.root):
        if missing := node.optional():
            text = "'required' is required to be supplied and to be an array including every key in properties."
            yield from schema.hits([Problem(f"In context={node.place}, {text} Missing '{missing[0]}'.")])
        elif node.has_type("object") and node.schema.get("additionalProperties") is not False:
            text = "'additionalProperties' is required to be supplied and to be false."
            yield from schema.hits([Problem(f"In context={node.place}, {text}")])


@_rule("error", "Say it in the description and check it in your code, or set `strict: false`. `anyOf` is allowed.")
@_each_schema
def strict_keyword(schema: _Schema) -> Hits:
    """A strict schema has a keyword, format, pattern or reference outside the subset, or a value with no type."""
    return schema.hits(keyword_problems(schema.root) if schema.strict else ())


@_rule("error", "Flatten or split the schema, or set `strict: false`.", "OpenAI's guide")
@_each_schema
def strict_too_large(schema: _Schema) -> Hits:
    """A strict schema has over 10 levels, 5,000 properties, 1,000 enum values or 120,000 characters of names."""
    return schema.hits(size_problems(schema.root) if schema.strict else ())


@_rule("error", "Make the root a plain object, and give each array its `items`.")
@_each_schema
def schema_shape(schema: _Schema) -> Hits:
    """A schema's root is no plain object, or an array has no `items`. Certain only for strict schemas."""
    root = schema.root
    # OpenAI is on record as taking a tuple in a schema that is not strict.
    says_its_items = {"items"} if schema.strict else {"items", "prefixItems"}
    problems = [
        f"In context={node.place}, array schema missing items."
        for node in nodes(root)
        if node.has_type("array") and says_its_items.isdisjoint(node.schema)
    ]
    if root.get("type", "object") != "object" or root.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        problems += [
            "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
        ]
    yield from schema.hits(Problem(text, bool(schema.strict)) for text in problems)
    if root.get("type") == "object" and "properties" not in root:
        yield from schema.hits([Problem("In context=(), object schema missing properties.", False)])


@rule("warning", "Set `strict: false`, or `strict: true` with optional values as nullable.", when="function")
@_each_schema
def strict_unset(schema: _Schema) -> Hits:
    """A tool with optional arguments leaves `strict` out. The API then makes it strict, and the model fills them in."""
    optional = Node((), schema.root, 0).optional()
    if schema.strict is None and schema.path.endswith(".parameters") and optional:
        yield Hit(schema.path, f'The model will fill the optional `{optional[0]}` with "", 0 or false.')
