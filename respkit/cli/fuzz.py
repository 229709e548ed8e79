"""`respkit fuzz`."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from respkit import catalogue
from respkit.cassette import Cassette
from respkit.cli import project
from respkit.cli.output import BadInput, existing, json_option, report_option, say, say_json, tell, write_report
from respkit.portable import command_line
lazy from respkit.fuzz.bench import Bench, NotRepeatable
lazy from respkit.fuzz.course import Course
lazy from respkit.fuzz.results import FuzzResult
lazy from respkit.fuzz.search import Options, Search
lazy from respkit.fuzz.verdicts import Policy
lazy from respkit.fuzz.watching.codebase import Codebase
lazy from respkit.modes import Files, Replay
lazy from respkit.report import RunResult, TestResult, terminal
lazy from respkit.report.conversations import conversation_of
lazy from respkit.server import require_extra
lazy from respkit.server.command import Program


@click.command()
@click.argument("cassette", type=existing)
@click.argument("command", nargs=-1, required=True)
@click.option(
    "--profile", default="default", metavar="NAMES", help="Whose quirks: default, all, or hosts such as vllm."
)
@click.option("--quirks", default="", metavar="NAMES", help="Only these quirks, separated by commas.")
@click.option("--known", default="", metavar="NAMES", help="Quirks whose findings are known, and are no failure.")
@click.option("--case", help="Run one case, as a report gives it.")
@click.option("--examples", default=20, show_default=True, help="Combinations to try after the sweep.")
@click.option("--time", "seconds", type=float, metavar="SECONDS", help="Stop after this long.")
@click.option("--seed", default=0, help="Draw other combinations.")
@click.option("--save", type=click.Path(path_type=Path), metavar="FOLDER", help="Save each bug's case as a cassette.")
@click.option("--timeout", default=60.0, show_default=True, help="The seconds that one run may take.")
@click.option("--stall", type=float, metavar="SECONDS", help="Try stalls too. The program must give up in this time.")
@click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="The runs that go side by side.")
@project.ignore_option
@project.hide_option
@project.load_option
@report_option
@json_option
def fuzz(
    cassette: Path,
    command: list[str],
    profile: str,
    quirks: str,
    known: str,
    case: str | None,
    examples: int,
    seconds: float | None,
    seed: int,
    save: Path | None,
    timeout: float,
    stall: float | None,
    jobs: int,
    ignore: Sequence[str],
    hide: Sequence[str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Run COMMAND against each quirk, with OPENAI_BASE_URL set. Put -- before it.

    {base_url} in its arguments stands for that URL.
    """

    if not shutil.which(command[0]):
        raise BadInput(f"There is no program {command[0]!r}.")
    require_extra()

    in_force = catalogue.in_force()
    chosen = in_force.select(profile, filter(None, quirks.split(",")))
    options = Options(in_force, chosen, examples, seconds, seed, in_force.plan(case) if case else (), save, jobs=jobs)
    known_names = [in_force.quirk(name).name for name in known.split(",") if name]
    settings = project.server_settings(ignore, hide)
    open_mode = partial(Replay, Files(cassette), recorded=Cassette.load(cassette))
    first = open_mode(settings)
    flags = [*(f"--ignore={each}" for each in ignore), *(f"--hide={each}" for each in hide), f"--timeout={timeout:g}"]
    if stall:
        flags.append(f"--stall={stall:g}")
    with closing(Program(command, settings, open_mode, timeout + (stall or 0), stall)) as program:
        outcome = program.run(first).outcome
        if first.failure or outcome.text:
            raise BadInput(f"The program was not fuzzed: it fails as recorded ({first.failure or outcome.text})")
        course = Course.of(first.session.trace, settings.mask, in_force.quirks)
        if not course.originals:
            raise BadInput("The program was not fuzzed: respkit plays it no response that succeeds")
        bench = Bench(program, course, Codebase(Path.cwd()), Policy(has_assertions=False))
        search = Search(cassette.stem, bench, options, partial(_rerun, cassette, flags, command), known_names)
        search.on_example, search.keeps_streams = _show_progress, report is not None
        if not as_json:
            search.on_bug = lambda bug: None if bug.known else say(f"{terminal.bug_entry(bug)}\n")
        try:
            with bench.prepared(None):
                result = search.run()
        except NotRepeatable as error:
            raise BadInput(
                f"The program was not fuzzed: it passes once, but not when it is run again ({error})"
            ) from None
    if result.skipped:
        raise BadInput(f"The program was not fuzzed: {result.skipped}")
    if report:
        talk = conversation_of(first.cassette().exchanges)
        write_report(report, RunResult([TestResult(cassette.name, requests=len(talk), fuzz=result, conversation=talk)]))
    if as_json:
        say_json(result)
    else:
        say("\n".join(terminal.program_summary(cassette.name, result)))
    sys.exit(1 if result.new_bugs else 0)


def _rerun(cassette: Path, flags: list[str], command: list[str], case: str) -> str:
    flags = [f"--case={case}", *(f"--load={name}" for name in project.loaded()), *flags]
    return command_line(["respkit", "fuzz", str(cassette), *flags, "--", *command])


def _show_progress(result: FuzzResult) -> None:
    if result.examples % 20 == 0:
        tell(f"{result.examples} examples so far")
