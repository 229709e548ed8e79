"""`respkit diff`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from respkit.cassette import Cassette, files
from respkit.cassette.store import NotACassette
from respkit.cli import project
from respkit.cli.output import SUFFIXES, BadInput, json_option, report_option, say, say_json, walk, write_report
from respkit.protocol.values import counted
from respkit.review.diff import Hunk, by_places, grouped, hunks, lines_of
from respkit.review.snapshot import Snapshot
from respkit.review.transcript import Style, transcript
lazy from respkit.report import RunResult, TestResult
lazy from respkit.report.markdown import of_changes

_SUFFIXES = (*SUFFIXES, ".snap")
Pair = tuple[str, Path, Path]


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--base", metavar="GIT_REF", help="Compare the work tree with the point where it left this branch.")
@click.option("--wording", is_flag=True, help="Also compare what the model said.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@report_option
@json_option
def diff(
    paths: list[Path], base: str | None, wording: bool, markdown: bool, report: Path | None, as_json: bool
) -> None:
    """Show what changed in meaning between OLD and NEW, or since --base. Exits with 1 if anything did.

    OLD and NEW are cassettes, snapshots or folders. With --base, PATHS limit the files.
    """
    if not base and (len(paths) != 2 or not all(path.exists() for path in paths)):
        raise BadInput("Name two files or folders that exist, OLD and NEW, or pass --base GIT_REF.")
    named = not base and not paths[0].is_dir()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = _since(base, paths, Path(scratch)) if base else _pairs(*paths)
        changes = _changes(dict(_texts(pairs, wording, named=named)))
    if report:
        write_report(report, RunResult([TestResult(name, is_test=False, hunks=each) for name, each in changes.items()]))
    if as_json:
        say_json({name: lines_of(each) for name, each in changes.items()})
    elif not changes:
        say("No change in meaning.")
    elif markdown:
        say("\n\n".join(of_changes(grouped(changes), "file")))
    else:
        _print(changes)
    sys.exit(1 if changes else 0)


def _print(changes: dict[str, list[Hunk]]) -> None:
    for names, found in by_places(grouped(changes)).items():
        say(names[0] if len(names) == 1 else f"In {counted(len(names), 'file')}:", "cyan")
        for line in lines_of(found):
            say(line, {"-": "red", "+": "green"}.get(line[0]))
        if len(names) > 1:
            say("\n".join(f"    {name}" for name in names), "cyan")


def _texts(pairs: Iterable[Pair], wording: bool, *, named: bool) -> Iterator[tuple[str, tuple[str, str]]]:
    pairs = list(pairs)
    names = {name for name, _, _ in pairs}
    for name, old, new in pairs:
        # A snapshot is what was approved, and has the test's own hidden values.
        has_snapshot = files.snapshot_path(new).exists() or str(files.snapshot_path(Path(name))) in names
        if not named and (wording if new.suffix == ".snap" else has_snapshot and not wording):
            continue
        try:
            yield name, (_body(old, wording), _body(new, wording))
        except NotACassette:
            if named:
                raise


def _changes(texts: dict[str, tuple[str, str]]) -> dict[str, list[Hunk]]:
    """A file that is gone and a new one that says the same, or nearly so, are one renamed."""
    gone = {name: old for name, (old, new) in texts.items() if old and not new}
    renamed: dict[str, str] = {}
    for is_alike in (_is_the_same_by_name, _is_the_same, _is_edited_by_name, _is_edited):
        for name, (old, new) in texts.items():
            candidates = (each for each in gone if is_alike(each, gone[each], name, new))
            if new and not old and name not in renamed and (source := next(candidates, None)):
                renamed[name] = source
                del gone[source]
    changes = {}
    for name, (old, new) in texts.items():
        if name in renamed:
            changes[name] = [Hunk((f"renamed from {renamed[name]}",), (), ()), *hunks(texts[renamed[name]][0], new)]
        elif (new or name in gone) and (found := hunks(old, new)):
            changes[name] = found
    return changes


def _is_the_same_by_name(old_name: str, old: str, new_name: str, new: str) -> bool:
    return old == new and Path(old_name).name == Path(new_name).name


def _is_the_same(old_name: str, old: str, new_name: str, new: str) -> bool:
    return old == new


def _is_edited_by_name(old_name: str, old: str, new_name: str, new: str) -> bool:
    return Path(old_name).name == Path(new_name).name and _is_edited(old_name, old, new_name, new)


def _is_edited(old_name: str, old: str, new_name: str, new: str) -> bool:
    before, after = set(old.splitlines()), set(new.splitlines())
    return len(before & after) > len(before ^ after)


def _body(path: Path, wording: bool) -> str:
    """Without the first line, since a new format is no change in meaning."""
    return _text(path, wording).partition("\n\n")[2]


def _text(path: Path, wording: bool) -> str:
    if not path.exists():
        return ""
    if path.suffix == ".snap":
        return Snapshot.read(path).text
    cassette = Cassette.load(path).scrubbed()
    return transcript(cassette.exchanges, project.mask().on_days(cassette.todays), Style(wording=wording))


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
