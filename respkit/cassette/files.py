"""Reading and writing files without surprises."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path

from respkit.protocol.values import printable
from respkit.traffic.bodies import MAX_BYTES, TOO_LARGE

YAML = (".yaml", ".yml")
_CONFLICT = re.compile(rb"^<{7}(?: |$)", re.M)
_UNPORTABLE = re.compile(r"[^A-Za-z0-9_\-\[\]=,+@.]|\.(?=\.|$)|^\.")
_RESERVED = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.I)


class CassetteError(Exception):
    """A file cannot be read or written. The fault is not the client's."""

    def __init__(self, path: Path, cause: str, remedy: str = "") -> None:
        super().__init__(printable(f"{shown(path)}: {cause}. {remedy}".strip()))
        self.path, self.cause, self.remedy = path, cause, remedy


def shown(path: Path) -> str:
    return str(path).removeprefix(os.getcwd() + os.sep)


def read_bytes(path: Path) -> bytes:
    """The file as it was before an editor or git added a BOM or CRLF, or a shell saved it as UTF-16."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise CassetteError(path, f"the file {TOO_LARGE}")
            data = file.readall()
    except OSError as error:
        raise CassetteError(path, (error.strerror or "cannot be read").lower()) from None
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding, "replace").encode()
    if data.startswith(b"version https://git-lfs"):
        raise CassetteError(path, "this is a Git LFS pointer, not the file itself", "Run `git lfs pull`.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def refuse_conflict(path: Path, data: bytes) -> None:
    if found := _CONFLICT.search(data):
        line = data.count(b"\n", 0, found.start()) + 1
        remedy = "Keep one side with `git checkout --ours` or `--theirs`."
        raise CassetteError(path, f"there is an unresolved merge conflict at line {line}", remedy)


def write_files(files: Mapping[Path, bytes]) -> None:
    """Replace each file atomically, and none unless all could be written."""
    staged: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            if len(data) > MAX_BYTES:
                raise CassetteError(path, f"not written: it {TOO_LARGE}")
            # A link stays a link.
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = target.with_name(f".respkit-{uuid.uuid4().hex}.tmp")
            with open(staged[path], "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for path in files:
            os.replace(staged[path], path.resolve())
    except OSError as error:
        raise CassetteError(path, f"not written: {(error.strerror or str(error)).lower()}") from None
    finally:
        for temporary in staged.values():
            if os.path.exists(temporary):
                temporary.unlink()


def portable_name(name: str, *, force_hash: bool = False) -> str:
    """A file name for any system. A hash keeps it distinct if it had to change, or if asked for."""
    safe = _UNPORTABLE.sub("_", name)[:100]
    if _RESERVED.match(safe):
        safe = f"_{safe}"
    if safe == name and not force_hash:
        return name
    return f"{safe}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:10]}"


def set_aside_path(cassette: Path) -> Path:
    return cassette.with_suffix(f".failed{cassette.suffix}")


def is_set_aside(path: Path) -> bool:
    return path.stem.endswith(".failed")


def snapshot_path(cassette: Path) -> Path:
    return cassette.with_suffix(".snap")
