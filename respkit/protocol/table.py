"""What is known of items, tools, events and request fields.

`table.json` is written by `scripts/generate` from the openai SDK's types, and `corrections.py` is laid over it.
"""

import sys
from pathlib import Path

import msgspec

from respkit.protocol.corrections import CORRECTIONS
from respkit.protocol.facts import Table


def _load() -> Table:
    table = msgspec.json.decode(Path(__file__).with_name("table.json").read_bytes(), type=Table)
    for correction in CORRECTIONS:
        correction.apply(table)
    for shape in table.shapes.values():
        for field in shape.fields.values():
            if "string" in field.types and not field.pattern:
                field.free_length = field.max_length or sys.maxsize
    return table


TABLE = _load()
ITEMS = TABLE.items
SHAPES = TABLE.shapes
