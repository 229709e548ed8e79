"""`respkit diff`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from respkit.cassette import Cassette, files
from respkit.cassette.store import NotACassette
from respkit.cli import project
from respkit.cli.output import SUFFIXES, BadInput, json_option, say, say_json, walk
from respkit.review import diff as differences
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import Style, transcript

_SUFFIXES = (*SUFFIXES, ".snap")
Pair = tuple[str, Path, Path]


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--base", metavar="GIT_REF", help="Compare the work tree with the point where it left this branch.")
@click.option("--wording", is_flag=True, help="Also compare what the model said.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@json_option
def diff(paths: list[Path], base: str | None, wording: bool, markdown: bool, as_json: bool) -> None:
    """Show what changed in meaning between OLD and NEW, or since --base. Exits with 1 if anything did.

    OLD and NEW are cassettes, snapshots or folders. With --base, PATHS limit the files.
    """
    if not base and (len(paths) != 2 or not all(path.exists() for path in paths)):
        raise BadInput("Name two files or folders that exist, OLD and NEW, or pass --base GIT_REF.")
    named = not base and not paths[0].is_dir()
    changes: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, old, new in _since(base, paths, Path(scratch)) if base else _pairs(*paths):
            # A snapshot is what was approved, and has the test's own hidden values.
            beside = new.suffix != ".snap" and files.snapshot_path(new).exists()
            if not named and (new.suffix == ".snap" if wording else beside):
                continue
            try:
                lines = differences.diff(_body(old, wording), _body(new, wording))
            except NotACassette:
                if named:
                    raise
                continue
            if lines:
                changes[name] = lines
    if as_json:
        say_json(changes)
    elif markdown or not changes:
        say(differences.markdown(changes) or "No change in meaning.")
    else:
        for name, lines in changes.items():
            say(name, "cyan")
            for line in lines:
                say(line, {"-": "red", "+": "green"}.get(line[0]))
    sys.exit(1 if changes else 0)


def _body(path: Path, wording: bool) -> str:
    """Without the first line, since a new format is no change in meaning."""
    return _text(path, wording).partition("\n\n")[2]


def _text(path: Path, wording: bool) -> str:
    if not path.exists():
        return ""
    if path.suffix == ".snap":
        return Snapshot.read(path).text
    return transcript(Cassette.load(path).scrubbed().exchanges, project.mask(), Style(wording=wording))


def _pairs(old: Path, new: Path) -> Iterator[Pair]:
    if old.is_dir() != new.is_dir():
        raise BadInput("Compare a file with a file, or a folder with a folder.")
    if not old.is_dir():
        yield str(new), old, new
        return
    for name in sorted({file.relative_to(root) for root, file in walk([old, new], _SUFFIXES)}):
        yield str(name), old / name, new / name


def _git(*arguments: str, check: bool = True) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True)
    except OSError as error:
        raise BadInput(f"--base needs git: {error}") from None
    if done.returncode and check:
        raise BadInput(done.stderr.decode(errors="replace").strip() or "HEAD shares no history with that ref.")
    return done.stdout


def _since(base: str, paths: list[Path], scratch: Path) -> Iterator[Pair]:
    commit = _git("merge-base", "--end-of-options", base, "HEAD").decode().strip()
    limits = ["--", *map(str, paths)]
    changed = _git("diff", "--name-only", "--no-renames", "--relative", "-z", commit, *limits)
    added = _git("ls-files", "--others", "--exclude-standard", "-z", *limits)
    for name in sorted(set((changed + added).decode(errors="surrogateescape").split("\0"))):
        if Path(name).suffix in _SUFFIXES and not files.is_set_aside(Path(name)):
            old = scratch / commit[:8] / name
            if content := _git("show", f"{commit}:./{name}", check=False):
                files.write_files({old: content})
            yield name, old, Path(name)
