"""A conversation: a list of `User`, `Turn` and `ToolResult`."""

from collections.abc import Sequence

import msgspec

from respkit.protocol import Turn
from respkit.protocol.values import Json

Content = str | list[str | Json]
"""Text, or parts: strings, and dicts such as `{"type": "input_image", "image_url": ...}`."""


class User(msgspec.Struct, tag="user"):
    content: Content


class ToolResult(msgspec.Struct, tag="tool_result", omit_defaults=True):
    """The answer to a call of any kind. The builder makes of it the item that this kind needs."""

    call_id: str
    """For an MCP approval request, its `id`."""
    output: Content | Json | bool
    failed: bool = False
    """For a patch or a shell command, whose outputs have a status."""
    fields: Json = {}
    """Further fields of the item, such as `acknowledged_safety_checks`."""


Entry = User | Turn | ToolResult
History = Sequence[Entry]


class Conversation(list[Entry]):
    """The history that a tool loop returns. It can end in results, if its last turn was cut short."""

    @property
    def turn(self) -> Turn:
        return next(entry for entry in reversed(self) if isinstance(entry, Turn))

    @property
    def answer(self) -> str:
        return self.turn.answer


def dump_history(history: History) -> str:
    return msgspec.json.encode(list(history)).decode()


def load_history(text: str | bytes) -> list[Entry]:
    """Raises ValueError, which names the place, for anything that `dump_history` did not write."""
    return msgspec.json.decode(text, type=list[Entry])
