"""`respkit show` and `respkit convert`."""

from pathlib import Path

import click

from respkit.cassette import Cassette, CassetteError
from respkit.cassette.files import YAML
from respkit.cassette.store import NotACassette
from respkit.cli.output import BadInput, existing, json_option, report_option, say, say_json, walk, write_report
from respkit.review import run_view
from respkit.review.conversation import conversation, describe
lazy from respkit.report import RunResult, TestResult
lazy from respkit.report.conversations import conversation_of

_COLORS = {"user": "cyan", "assistant": "green", "call": "yellow", "result": "yellow", "end": "bright_black"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--run", is_flag=True, help="Show the tool loop as the one response of a server that runs its own tools.")
@report_option
@json_option
def show(file: Path, run: bool, report: Path | None, as_json: bool) -> None:
    """Print a cassette, or a raw .sse file, as a conversation."""
    if file.suffix == ".snap":
        raise BadInput(f"{file} is a snapshot, which is plain text. `show` takes the cassette beside it.")
    cassette = Cassette.load(file).scrubbed()
    exchanges = cassette.exchanges
    if report:
        shown = TestResult(str(file), is_test=False, conversation=conversation_of(exchanges))
        if cassette.scripted:
            shown.notes.append("scripted: no server said this")
        write_report(report, RunResult([shown]))
    if as_json:
        entries = (
            {
                "url": e.request.url,
                "request": e.request.json,
                "status": e.response.status,
                "response": e.result,
            }
            for e in exchanges
        )
        say_json(run_view(exchanges) if run else list(entries))
        return
    if run:
        view = run_view(exchanges)
        ending = " ".join(filter(None, [view.get("status"), (view["error"] or {}).get("message")]))
        lines = [*map(describe, view["output"]), ("end", ending)]
    else:
        lines = list(conversation(exchanges))
    if cassette.scripted:
        say("Scripted: no server said this.")
    for speaker, text in lines:
        indented = text.replace("\n", "\n" + " " * 15)
        say(f"  {speaker:<12} {indented}" if speaker else f"\n{text}", _COLORS.get(speaker))


@click.command()
@click.argument("source", type=existing)
@click.argument("target", type=click.Path(path_type=Path), required=False)
@click.option(
    "--to", type=click.Choice(["respkit", "vcrpy"]), help="The default goes by TARGET's suffix, else respkit."
)
@click.option("--force", is_flag=True, help="Replace files that are in the way.")
@json_option
def convert(source: Path, target: Path | None, to: str | None, force: bool, as_json: bool) -> None:
    """Convert a cassette, or a folder of them, and scrub it. The source is left alone.

    Without TARGET, each new file goes beside its source.
    """
    suffix = ".yaml" if to == "vcrpy" or (not to and target and target.suffix in YAML) else ".json"
    files = [file for _, file in walk([source])]
    sources = {file.resolve() for file in files}
    if source.is_dir() and not target:
        files = [file for file in files if file.suffix != suffix]
        sources = {file.resolve() for file in files}
    written: dict[str, str] = {}
    errors = []
    for file in files:
        new = _destination(source, file, target, suffix)
        try:
            cassette = Cassette.load(file)
            if new.resolve() in sources or str(new) in written.values() or (new.exists() and not force):
                raise CassetteError(new, "it is in the way", "Name another target, or pass --force if it is no source.")
            cassette.save(new)
        except CassetteError as error:
            if not (isinstance(error, NotACassette) and source.is_dir()):
                errors.append(str(error))
            continue
        written[str(file)] = str(new)
        if not as_json:
            say(f"{file} -> {new}")
    if as_json:
        say_json({"written": written, "errors": errors})
    else:
        say(f"Converted {len(written)}, failed {len(errors)}.")
    if errors:
        raise BadInput("\n".join(errors))


def _destination(source: Path, file: Path, target: Path | None, suffix: str) -> Path:
    if target is None:
        return file.with_suffix(suffix)
    if source.is_dir():
        return (target / file.relative_to(source)).with_suffix(suffix)
    if target.is_dir() or not target.suffix:
        return (target / file.name).with_suffix(suffix)
    if (target.suffix in YAML) != (suffix == ".yaml"):
        raise BadInput(f"A file in this format needs the suffix {suffix}, not {target.suffix}.")
    return target
