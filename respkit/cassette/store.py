"""A cassette, and which format a file is in."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from respkit.cassette import captures, files, native
from respkit.cassette.files import CassetteError
from respkit.protocol.values import TOO_DEEP
from respkit.scrubbing import Scrubber
from respkit.traffic import Exchange

RESTORE = "Restore it with `git checkout`, or record it again."
_READABLE = (
    "respkit reads its own cassettes, vcrpy's, cassetter's YAML, HAR, event streams, response bodies "
    "and the output of `curl -i`."
)
_JSON_OBJECT = re.compile(rb"\s*\{")
_OTHER_RECORDERS = {
    "Ruby's VCR or Betamax": rb'\bhttp_interactions"?:',
    "go-vcr": rb"(?m)^interactions:\s+- (?:id: \d+\s+)?request:(?s:.*?)\bcode: \d{3}\b(?s:.*?)\bduration:|^version: 2$",
    "WireMock": rb'(?s)\A\s*\{\s*"(?:mappings"|(?:id|name|request)":.*"response":\s*\{)',
    "nock": rb'\A\s*\[\s*\{\s*"scope":',
    "Azure's test proxy": rb'"RequestUri":',
}


class NotACassette(CassetteError):
    """Commands pass over such a file when it is only in a folder that they were given."""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class Cassette:
    exchanges: list[Exchange] = field(default_factory=list)
    scripted: bool = False
    """True if no server said this: it was written by hand, or altered."""
    recorded_at: str = field(default_factory=_now)
    knows_senders: bool = False
    """It says which requests were under way together, and holds none of a wider fixture's. Format 1 does neither."""
    days: Sequence[str] = ()
    """What the client's clock called today, if that is other than the date of `recorded_at`."""
    _sealed_file: bytes = field(default=b"", init=False, repr=False, compare=False)
    """What it was loaded from, if that has a seal."""

    def is_sealed_with(self, snapshot: Path) -> bool:
        """If neither file has changed since they were written together, the recorded requests are the approved ones."""
        try:
            return bool(self._sealed_file) and native.is_sealed(self._sealed_file, files.read_bytes(snapshot))
        except CassetteError:
            return False

    @property
    def todays(self) -> set[str]:
        """Each date that its requests may mean by today."""
        found = set(self.days)
        with suppress(ValueError):
            moment = datetime.fromisoformat(self.recorded_at)
            # Format 1 has only UTC, and the client may have been in any zone.
            hours = (0,) if self.knows_senders else (-12, 0, 14)
            found |= {(moment + timedelta(hours=each)).date().isoformat() for each in hours}
        return found

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Cassette:
        """Read a file in any of the formats of docs/cassettes.md."""
        path = path if isinstance(path, Path) else Path(path)
        data = files.read_bytes(path)
        if not data or data.isspace():
            raise NotACassette(path, "the file is empty", RESTORE)
        try:
            return cls._decode(data)
        except native.NewerFormat as error:
            raise CassetteError(path, str(error), "Run `pip install --upgrade respkit`.") from None
        except (ValueError, RecursionError) as error:
            files.refuse_conflict(path, data)
            raise _unreadable(path, data, error) from None

    @classmethod
    def _decode(cls, data: bytes) -> Cassette:
        if _JSON_OBJECT.match(data) and (loaded := native.decode(data)):
            cassette = cls(loaded.exchanges, loaded.scripted, loaded.recorded_at, loaded.knows_senders, loaded.days)
            if loaded.has_seal:
                cassette._sealed_file = data
            return cassette
        for read in (captures.read_har, captures.read_answer, _read_vcrpy):
            if (exchanges := read(data)) is not None:
                return cls(exchanges, recorded_at="")
        raise ValueError("it is in no known format")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Scrub it and write it atomically, in vcrpy's format if the name ends in `.yaml` or `.yml`."""
        files.write_files({Path(path): self.scrubbed().encode(Path(path).suffix)})

    def scrubbed(self, scrubber: Scrubber | None = None) -> Cassette:
        return replace(self, exchanges=(scrubber or Scrubber.of_environment()).exchanges(self.exchanges))

    def encode(self, suffix: str = ".json") -> bytes:
        if suffix in files.YAML:
            from respkit.cassette import vcrpy

            return vcrpy.encode(self.exchanges)
        contents = native.Contents(self.exchanges, self.scripted, self.recorded_at, self.knows_senders, self.days)
        return native.encode(contents)


def _read_vcrpy(data: bytes) -> list[Exchange] | None:
    if not _names_interactions(data):
        return None
    # Importing PyYAML is slow.
    from respkit.cassette import vcrpy

    return vcrpy.decode(data)


def _names_interactions(data: bytes) -> bool:
    return bool(re.search(rb'\binteractions"?\s*:', data))


def _unreadable(path: Path, data: bytes, error: Exception) -> CassetteError:
    cause = TOO_DEEP if isinstance(error, RecursionError) else str(error).rstrip(".")
    damaged = CassetteError(path, f"the cassette is damaged: {cause}", RESTORE)
    if re.search(rb'"respkit":\s*\d', data):
        return damaged
    for recorder, pattern in _OTHER_RECORDERS.items():
        if re.search(pattern, data[:100_000]):
            return CassetteError(path, f"this is a recording of {recorder}, which is not supported", _READABLE)
    if isinstance(error, msgspec.ValidationError) and b"uri" not in data:
        return CassetteError(path, f"this recording is in a format that is not supported ({cause})", _READABLE)
    if _names_interactions(data):
        return damaged
    if path.suffix in (".sse", ".har") or data.startswith(b"HTTP/"):
        return CassetteError(path, "it holds no response and no event that can be read", _READABLE)
    return NotACassette(path, "this is no cassette", _READABLE)


def is_native(path: Path) -> bool:
    try:
        return msgspec.json.decode(files.read_bytes(path), type=native.Version).respkit is not None
    except CassetteError, ValueError, RecursionError:
        return False
