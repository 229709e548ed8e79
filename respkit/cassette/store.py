"""A cassette, and which format a file is in."""

import os
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from respkit.cassette import files, native
from respkit.cassette.files import CassetteError
from respkit.cassette.scrub import Scrubber
from respkit.protocol import sse
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import TOO_DEEP
from respkit.traffic import Exchange, Request, Response

_RESTORE = "Restore it with `git checkout`, or record it again."


class NotACassette(CassetteError):
    """Commands pass over such a file when it is only in a folder that they were given."""


@dataclass
class Cassette:
    exchanges: list[Exchange] = field(default_factory=list)
    scripted: bool = False
    """True if no server said this: it was written by hand, or altered."""
    recorded_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Cassette":
        """Read our own format, vcrpy's, cassetter's YAML, or a raw `.sse` stream."""
        path = Path(path)
        data = files.read_bytes(path)
        try:
            return cls._decode(data, path.suffix)
        except native.NewerFormat as error:
            raise CassetteError(path, str(error), "Run `pip install --upgrade respkit`.") from None
        except (ValueError, RecursionError) as error:
            files.refuse_conflict(path, data)
            cause = TOO_DEEP if isinstance(error, RecursionError) else str(error).rstrip(".")
            if not re.search(rb'"respkit"|\binteractions"?:', data):
                raise NotACassette(
                    path,
                    "this is no cassette of respkit's, vcrpy's or cassetter's" if data.strip() else cause,
                    _RESTORE,
                ) from None
            raise CassetteError(path, f"the cassette is damaged: {cause}", _RESTORE) from None

    @classmethod
    def _decode(cls, data: bytes, suffix: str) -> "Cassette":
        if not data or data.isspace():
            raise ValueError("the file is empty")
        if suffix == ".sse" or (suffix not in files.YAML and sse.is_stream(data)):
            # Editors strip the blank line that ends the last event.
            response = Response.from_body(200, {}, data.rstrip() + b"\n\n")
            return cls([Exchange(Request("POST", f"{OPENAI_URL}/responses"), response)], recorded_at="")
        if (re.match(rb"\s*\{", data) or b'"respkit":' in data[:200]) and (loaded := native.decode(data)):
            return cls(*loaded)
        # Importing vcrpy is slow.
        from respkit.cassette import vcrpy

        return cls(vcrpy.decode(data), recorded_at="")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Scrub it and write it atomically, in vcrpy's format if the name ends in `.yaml` or `.yml`."""
        files.write_files({Path(path): self.scrubbed().encode(Path(path).suffix)})

    def scrubbed(self, scrubber: Scrubber | None = None) -> "Cassette":
        return replace(self, exchanges=(scrubber or Scrubber()).exchanges(self.exchanges))

    def encode(self, suffix: str = ".json") -> bytes:
        if suffix in files.YAML:
            from respkit.cassette import vcrpy

            return vcrpy.encode(self.exchanges)
        return native.encode(self.exchanges, self.scripted, self.recorded_at)


def is_native(path: Path) -> bool:
    try:
        return msgspec.json.decode(files.read_bytes(path), type=native.Version).respkit is not None
    except (CassetteError, ValueError, RecursionError):
        return False
