"""What happened, as plain data."""

import sys
import threading

from msgspec import Struct

from respkit.checks.rulebook import Checked
from respkit.sources import Answer
from respkit.traffic import Exchange
from respkit.wire import Abilities


class Sender(Struct, frozen=True):
    thread: int = 0
    """0 is the thread that opened the session."""
    task: int = 0


class Step(Struct, frozen=True):
    """One request, as it was really sent, and what became of it. Status 0 stands for a miss."""

    exchange: Exchange
    answer: Answer | None = None
    """None if the real server answered, or if nothing did."""
    under_way: tuple[int, int] | None = None
    """From when to when the real server had it."""
    sender: Sender = Sender()
    checked: Checked = Checked()
    read_to_end: bool = True
    abilities: Abilities = Abilities()
    sent_at: int = 0
    """On the clock of `under_way`."""

    @property
    def missed(self) -> bool:
        return self.answer is None and self.under_way is None

    @property
    def index(self) -> int | None:
        return self.answer.index if self.answer else None


class Senders:
    """Numbers threads and tasks. It keeps them alive, since a new one can have a dead one's id."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {None: 0, threading.current_thread(): 0}

    def current(self) -> Sender:
        return Sender(self._number(threading.current_thread()), self._number(current_task()))

    def _number(self, sender: object) -> int:
        return self._numbers.setdefault(sender, len(self._numbers))


def current_task() -> object:
    """asyncio's or trio's, or None. Neither can be running unless it has been imported."""
    for name in ("asyncio", "trio.lowlevel"):
        if module := sys.modules.get(name):
            try:
                return module.current_task()
            except RuntimeError:
                continue
    return None
