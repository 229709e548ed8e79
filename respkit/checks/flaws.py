"""Holds JSON against the table's shapes. Which rule reports a flaw, and how gravely, is for the rules to say."""

import re
from collections.abc import Container
from typing import Any, Literal, NamedTuple

from respkit.protocol.corrections import NEVER_TAKEN
from respkit.protocol.facts import Shape, Value
from respkit.protocol.table import SHAPES
from respkit.protocol.values import Json, brief

Fault = Literal["missing", "unknown", "type", "value", "range", "empty", "length", "pattern"]

# `bool` comes before `int`, of which it is a subclass.
_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    dict: "object",
    list: "array",
    tuple: "array",
    type(None): "null",
}


class Flaw(NamedTuple):
    fault: Fault
    place: tuple[str | int, ...]
    wording: str
    """The message, with `{path}` for the place."""
    certain: bool = True
    value: Any = None

    @property
    def path(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place).lstrip(".")

    @property
    def message(self) -> str:
        return self.wording.replace("{path}", self.path)


def within(flaws: list[Flaw], *steps: str | int) -> list[Flaw]:
    """Flaws are found with a place of their own, so that no path is built for what is right."""
    return [flaw._replace(place=(*steps, *flaw.place)) for flaw in flaws]


def object_flaws(given: Json, shape: Shape, skip: Container[str] = ()) -> list[Flaw]:
    flaws: list[Flaw] = []
    fields = shape.fields
    for key, value in given.items():
        field = fields.get(key)
        if field is None:
            flaws.append(_unknown(key, value))
        elif type(value) is str and (0 < len(value) <= field.free_length or value in field.values):
            continue
        elif value is None and key not in shape.required:
            # Clients write null for what they leave out, and the API takes it.
            continue
        elif key not in skip and (found := value_flaws(value, field)):
            if key in shape.doubted and value is None:
                found = [flaw._replace(certain=False) for flaw in found]
            flaws += within(found, key)
    for key in shape.required:
        if key not in given:
            flaws.append(_missing(key, certain=key not in shape.doubted))
    if shape.one_of and all(given.get(key) is None for key in shape.one_of):
        # A field that we do not know may be a new way to give it.
        certain = given.keys() <= fields.keys()
        wording = f"Missing required parameter: '{{path}}'. It needs one of: {', '.join(shape.one_of)}."
        flaws.append(Flaw("missing", (shape.one_of[0],), wording, certain))
    return flaws


def value_flaws(value: Any, field: Value) -> list[Flaw]:
    kind = _JSON_TYPES.get(type(value)) or _json_type(value)
    if kind == "string" and field.values:
        return [] if value in field.values else [unknown_value((), value, field.closed)]
    if kind not in field.types and not (kind == "integer" and "number" in field.types):
        return _other_type(value, kind, field)
    if kind == "object":
        return _nested(value, field)
    if kind == "array":
        return _entries(enumerate(value), field)
    if kind == "string":
        return _text(value, field)
    return _number(value, field) if kind in ("integer", "number") else []


def unknown_value(place: tuple[str | int, ...], value: Any, certain: bool = False) -> Flaw:
    return Flaw("value", place, f"Invalid value for '{{path}}': {brief(value)}.", certain, value)


def too_long(value: str, limit: int) -> str:
    return (
        f"Invalid '{{path}}': string too long. Expected a string with maximum length {limit}, "
        f"but got a string with length {len(value)} instead."
    )


def _json_type(value: Any) -> str:
    return next((name for cls, name in _JSON_TYPES.items() if isinstance(value, cls)), "")


def _other_type(value: Any, kind: str, field: Value) -> list[Flaw]:
    # An object that is not JSON yet, such as an SDK's, is for its encoder to judge.
    if "any" in field.types or not kind:
        return []
    if kind == "number" and "integer" in field.types and value.is_integer():
        return _number(value, field)
    wanted = sorted((field.types - {"null"}) | ({"string"} if field.values else set()))
    wording = f"Invalid type for '{{path}}': expected {' or '.join(wanted)}, but got {kind} instead."
    return [Flaw("type", (), wording)]


def _nested(value: Json, field: Value) -> list[Flaw]:
    if field.kinds:
        kind = value.get("type")
        if isinstance(kind, str) and kind in field.kinds:
            return object_flaws(value, SHAPES[field.kinds[kind]])
        if "any" in field.types:
            return []
        if kind is not None:
            return [unknown_value(("type",), kind)]
        if not field.shape:
            return [_missing("type")]
    if field.shape:
        return object_flaws(value, SHAPES[field.shape])
    return _entries(value.items(), field)


def _entries(entries: Any, field: Value) -> list[Flaw]:
    flaws: list[Flaw] = []
    if field.each:
        for step, entry in entries:
            if found := value_flaws(entry, field.each):
                flaws += within(found, step)
    return flaws


def _text(value: str, field: Value) -> list[Flaw]:
    if field.not_empty and not value:
        return [Flaw("empty", (), "Invalid '{path}': empty string. Expected a string with minimum length 1.")]
    if field.max_length and len(value) > field.max_length:
        return [Flaw("length", (), too_long(value, field.max_length))]
    if field.pattern and not re.fullmatch(field.pattern, value):
        wording = "Invalid '{path}': string does not match pattern. Expected a string that matches the pattern "
        return [Flaw("pattern", (), f"{wording}'{field.pattern}'.")]
    return []


def _number(value: float, field: Value) -> list[Flaw]:
    if field.low is not None and value < field.low:
        side, bound = "below minimum", f">= {field.low:g}"
    elif field.high is not None and value > field.high:
        side, bound = "above maximum", f"<= {field.high:g}"
    else:
        return []
    kind = "integer" if "integer" in field.types else "decimal"
    wording = f"Invalid '{{path}}': {kind} {side} value. Expected a value {bound}, but got {value} instead."
    return [Flaw("range", (), wording)]


def _missing(key: str, certain: bool = True) -> Flaw:
    return Flaw("missing", (key,), "Missing required parameter: '{path}'.", certain)


def _unknown(key: str, value: Any) -> Flaw:
    certain = key in NEVER_TAKEN and value is not None
    return Flaw("unknown", (str(key),), "Unknown parameter: '{path}'.", certain, value)
