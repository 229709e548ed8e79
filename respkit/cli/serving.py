"""`respkit serve`, `respkit fuzz` and `respkit probe`. Each imports its machinery only when it runs."""

import os
import shlex
import shutil
import signal
import sys
import threading
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from respkit.cassette import Cassette
from respkit.checks.rulebook import parse_levels
from respkit.cli.output import BadInput, existing, json_option, project_mask, project_setting, say, say_json
from respkit.protocol.values import as_dict, try_loads

_file = click.Path(path_type=Path, dir_okay=False)


def _settings(**more: Any) -> Any:
    from respkit.session.settings import Settings

    rules = parse_levels(project_setting("respkit_rules"))
    hint = "run `respkit serve CASSETTE --upstream URL`"
    # One recording answers a request that streams, waits or polls.
    return Settings(mask=project_mask("stream", "background"), rules=rules, hint=lambda action: hint, **more)


def _web_url(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise BadInput(f"{url!r} is no base URL. It looks like https://api.openai.com/v1")
    return url.rstrip("/").removesuffix("/responses")


@click.command()
@click.argument("cassettes", nargs=-1, required=True, type=_file)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The default is any free port.")
@click.option("--upstream", metavar="URL", help="Record from this base URL into the one cassette.")
@click.option("--force", is_flag=True, help="With --upstream, replace a cassette that exists.")
@click.option("--run", is_flag=True, help="Play a server that runs its own tools: one response for each cassette.")
@click.option("--paced", is_flag=True, help="Keep the recorded pace.")
def serve(cassettes: list[Path], port: int, upstream: str | None, force: bool, run: bool, paced: bool) -> None:
    """Replay cassettes over HTTP on loopback, until stopped. Exits with 1 if a request was refused or differed."""
    from respkit.server import make_front
    from respkit.server.standalone import Keeper, Log, merged
    from respkit.session import Session

    if upstream and (len(cassettes) > 1 or run):
        raise BadInput("--upstream records into one cassette, and does not go with --run.")
    if upstream and cassettes[0].exists() and not force:
        raise BadInput(f"{cassettes[0]} exists. Pass --force to record over it.")
    settings = _settings(lenient=True, record="all" if upstream else "none", delivery="paced" if paced else "events")
    session = Session(cassettes[0], settings, cassette=None if upstream else merged(cassettes, run))
    front = make_front(session, upstream and _web_url(upstream))
    keeper = Keeper(session)
    front.observe = log = Log(session, lambda line: say(line, err=True), keeper, quiet=run)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    try:
        with keeper, front.serving(port) as url:
            say(f"OPENAI_BASE_URL={url}")
            stopped.wait()
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from None
    sys.exit(1 if log.problems else 0)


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
@json_option
def fuzz(cassette: Path, command: list[str], timeout: float, stall: float | None, as_json: bool, **given: Any) -> None:
    """Run COMMAND against each quirk, with OPENAI_BASE_URL set. Put -- before it."""
    from respkit.fuzz.outcome import Outcome
    from respkit.fuzz.plan import read_plan
    from respkit.fuzz.quirk import find, select
    from respkit.fuzz.search import Options, Search
    from respkit.fuzz.session import FuzzSession
    from respkit.server import make_front
    from respkit.server.command import run_command

    if not shutil.which(command[0]):
        raise BadInput(f"There is no program {command[0]!r}.")
    quirks = select(given["profile"], filter(None, given["quirks"].split(",")))
    case = read_plan(given["case"]) if given["case"] else ()
    options = Options(quirks, given["examples"], given["seconds"], given["seed"], case, given["save"])
    known = [find(name).name for name in given["known"].split(",") if name]
    recorded, settings = Cassette.load(cassette), _settings()

    def open_session() -> FuzzSession:
        return FuzzSession(cassette, settings, cassette=recorded)

    def run(session: FuzzSession) -> Outcome:
        front.use(session)
        outcome = run_command(command, url, timeout + (stall or 0))
        session.hung = session.hung or ("" if outcome else "had to be stopped")
        if session.failure and not session.plan:
            return Outcome("raised", str(session.failure))
        return outcome or Outcome("raised", f"it was still running after {timeout:g} seconds")

    def rerun(one: str) -> str:
        return shlex.join(
            [
                "respkit",
                "fuzz",
                str(cassette),
                f"--case={one}",
                *([f"--stall={stall}"] if stall else []),
                "--",
                *command,
            ]
        )

    def progress(result: Any) -> None:
        if result.examples % 20 == 0:
            say(f"{result.examples} examples so far", err=True)

    front = make_front(open_session())
    front.stall_limit = stall or timeout
    options = options if stall else options.without_stalls()
    with front.serving() as url:
        result = Search(cassette.stem, open_session, run, rerun, options, known=known, progress=progress)()
    if result.skipped:
        raise BadInput(f"The program was not fuzzed: {result.skipped}")
    bugs = [bug for bug in result.bugs if not bug.known]
    if as_json:
        say_json(asdict(result))
    else:
        total = f"Examples: {result.examples}. Bugs: {len(bugs)}. Known: {len(result.bugs) - len(bugs)}."
        say("\n\n".join([*map(str, bugs), total + " The time ran out." * result.out_of_time]))
    sys.exit(1 if bugs else 0)


@click.command()
@click.argument("url")
@click.option("--model", required=True)
@click.option("--key-variable", metavar="NAME", help="The variable with the key. OpenAI and Azure need none named.")
@click.option("--prompt", default="Say hello.", help="For a server with tools of its own, one that makes it use them.")
@click.option("--extra", default="{}", metavar="JSON", help="Fields to add to each request.")
@click.option("--timeout", default=120.0, show_default=True, help="The longest silence, in seconds.")
@click.option("--save", type=_file, help="Save the traffic as a cassette.")
@json_option
def probe(
    url: str,
    model: str,
    key_variable: str | None,
    prompt: str,
    extra: str,
    timeout: float,
    save: Path | None,
    as_json: bool,
) -> None:
    """Check the Responses server at a base URL. Exits with 1 if it does something wrong."""
    from respkit.cassette.scrub import Scrubber
    from respkit.protocol.models import KEY_VARIABLE, origin_of
    from respkit.server.probe import Probe, Unreachable

    if not isinstance(fields := try_loads(extra), dict):
        raise BadInput("--extra takes a JSON object.")
    # OpenAI's key goes to no other server unless it is named.
    usual = KEY_VARIABLE.get(origin_of(url), "")
    prober = Probe(_web_url(url), model, os.environ.get(key_variable or usual, ""), prompt, as_dict(fields), timeout)
    scrubber = Scrubber()
    try:
        results = prober.run()
    except Unreachable as error:
        scrubber.exchanges(prober.exchanges)
        raise BadInput(scrubber.text(str(error))) from None
    cassette = Cassette(prober.exchanges).scrubbed(scrubber)
    results = [replace(result, detail=scrubber.text(result.detail)) for result in results]
    if save:
        cassette.save(save)
    if as_json:
        say_json([asdict(result) for result in results])
    for result in [] if as_json else results:
        lines = [
            f"{result.status:<24} {result.check}",
            result.detail,
            result.breaks and f"Breaks: {result.breaks}",
        ]
        say(
            f"\n{'':<27}".join(filter(None, lines)),
            {"ok": "green", "wrong": "red", "odd": "yellow"}.get(result.status),
        )
    sys.exit(1 if any(result.status == "wrong" for result in results) else 0)
