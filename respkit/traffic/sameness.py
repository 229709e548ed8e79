"""When a server would take two JSON values for the same.

Key order means nothing, except among a schema's `properties`: the model writes them in that order.
To Python `True == 1`, but not to a server. Formatters write 1.0 as 1, so those two are the same.
"""

from collections.abc import Iterator
from typing import Any

from respkit.protocol.values import dumps

JUDGED_HEADERS = ("openai-beta", "openai-version", "anthropic-beta", "anthropic-version")


def same(one: Any, other: Any) -> bool:
    return bool(one == other) and (dumps(one) == dumps(other) or _same_in_detail(one, other))


def _same_in_detail(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        if is_schema(one) and list(one["properties"]) != list(other["properties"]):
            return False
        return all(_same_in_detail(value, other[key]) for key, value in one.items())
    if isinstance(one, list):
        return all(map(_same_in_detail, one, other, strict=True))
    return isinstance(one, bool) == isinstance(other, bool)


def is_schema(value: dict[str, Any]) -> bool:
    properties = value.get("properties")
    return isinstance(properties, dict) and all(isinstance(each, dict) for each in properties.values())


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Each object in a value, in an order that does not depend on the order of keys."""
    if isinstance(value, dict):
        yield value
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        for each in value:
            yield from _objects(each)


def property_orders(value: Any) -> list[list[str]]:
    return [list(each["properties"]) for each in _objects(value) if is_schema(each) and len(each["properties"]) > 1]


def order_properties(value: Any, orders: list[list[str]]) -> None:
    """Put each schema's properties in the first unused one of `orders` that has the same names."""
    unused = list(orders)
    for schema in filter(is_schema, _objects(value)):
        properties = schema["properties"]
        order = next((names for names in unused if properties.keys() == set(names)), None)
        if order:
            unused.remove(order)
            schema["properties"] = {name: properties[name] for name in order}


def lost_its_order(value: Any) -> bool:
    """Whether a formatter or a YAML writer seems to have sorted the keys of a body that holds a schema."""
    return all(list(each) == sorted(each) for each in _objects(value)) and bool(property_orders(value))
