"""The types of the table's entries."""

from typing import Literal

from msgspec import Struct

Runner = Literal["client", "server", "either"]


class Value(Struct, forbid_unknown_fields=True):
    """What one field may hold."""

    types: frozenset[str] = frozenset()
    """JSON types, or `any`. `string` is any text; a field with only `values` takes just those."""
    values: tuple[str, ...] = ()
    closed: bool = False
    """The list of values does not grow, so another value is certain to be refused."""
    low: float | None = None
    high: float | None = None
    not_empty: bool = False
    max_length: int | None = None
    pattern: str = ""
    each: Value | None = None
    """The entries of an array, or the values of an object whose keys are free."""
    shape: str = ""
    kinds: dict[str, str] = {}
    """For an object that has a `type`: the name of each type's shape."""
    free_length: int = 0
    """Any text from one character to this many is right. It follows from the rest, and settles most fields at once."""


class Shape(Struct, forbid_unknown_fields=True):
    """The fields of one kind of object."""

    required: tuple[str, ...]
    fields: dict[str, Value]
    doubted: tuple[str, ...] = ()
    """Fields that the types require, although nothing shows that the API does."""
    one_of: tuple[str, ...] = ()
    """It needs at least one of these."""


class Streamed(Struct, forbid_unknown_fields=True):
    """A field of an item that arrives in `{event}.delta` events, and whole in `{event}.done`."""

    event: str
    path: tuple[str, ...]
    index: str = ""
    """If the field is a list, the key under which an event numbers its entry."""


class Item(Struct, forbid_unknown_fields=True):
    """How one type of item behaves. Its fields are in the shape `item.{type}`."""

    runner: Runner | None = None
    """Who runs it, if it is a call. With `either`, each item says."""
    answer: str = ""
    """The type of the item that answers it."""
    key: str = "call_id"
    """The field that pairs a call with its answer."""
    id_prefix: str = ""
    output_only: tuple[str, ...] = ()
    """Fields that the server may issue, and that a request cannot hold."""
    stages: tuple[str, ...] = ()
    """Its progress events, each `response.{type}.{stage}`."""
    streams: Streamed | None = None


class Table(Struct, forbid_unknown_fields=True):
    sdk: str
    models: frozenset[str]
    events: dict[str, tuple[str, ...]]
    """Each event type, with its fields."""
    items: dict[str, Item]
    shapes: dict[str, Shape]
