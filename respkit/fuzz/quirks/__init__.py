"""Importing a module of quirks registers them. Within a stage they apply in the order of definition."""

from respkit.fuzz.quirks import content, endings, fields, framing, order  # noqa: F401
