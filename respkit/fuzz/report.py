"""One entry for each distinct bug."""

import linecache
import os
from dataclasses import dataclass

from respkit.fuzz.outcome import Frame
from respkit.fuzz.plan import Plan, write_plan
from respkit.fuzz.quirk import Effect
from respkit.fuzz.verdict import Verdict
from respkit.protocol.values import printable


@dataclass
class Bug:
    """Plain data, so that it can cross from an xdist worker."""

    title: str
    case: str
    quirks: dict[str, list[str]]
    """Each quirk that shows it, with that case and what the client did."""
    server: list[str]
    sent_by: str
    client: str
    frames: list[str]
    should: str
    command: str
    known: bool
    saved: str = ""

    @classmethod
    def of(cls, plan: Plan, verdict: Verdict, command: str, known: bool) -> "Bug":
        ranked = sorted(plan, key=lambda use: use.quirk.effect is Effect.same)
        return cls(
            verdict.title,
            write_plan(plan),
            {use.name: [write_plan(plan), verdict.did] for use in ranked},
            [f"In response {use.place + 1}: {use.quirk.about}" for use in plan],
            "; ".join(dict.fromkeys(f"{use.quirk.senders} ({use.quirk.grade})" for use in plan)),
            verdict.did,
            [_where(frame) for frame in verdict.frames],
            ranked[0].quirk.should,
            command,
            known,
        )

    def __str__(self) -> str:
        others = [name for name in self.quirks if name not in self.case]
        rows = [
            *(("server", line) for line in self.server),
            ("sent by", self.sent_by),
            ("client", self.client),
            *(("at", frame) for frame in self.frames),
            ("should", self.should),
            ("also under", ", ".join(others)),
            ("saved as", self.saved),
            ("run it", self.command),
        ]
        lines = [f"  {label:<11} {text}".replace("\n", " ") for label, text in rows if text]
        return printable("\n".join([f"The client {self.title}  [{self.case}]", *lines]))


def _where(frame: Frame) -> str:
    file, line, function = frame
    short = file.rpartition(f"-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)
    return f"{short}:{line}{function and f' in {function}'}: {linecache.getline(file, line).strip()[:100]}"
