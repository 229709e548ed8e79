"""`respkit serve`."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from respkit.cassette import Cassette
from respkit.cassette.locks import claimed
from respkit.cli import project
from respkit.cli.output import BadInput, a_file, base_url, say, tell
lazy from respkit.modes import Files, Lenient, Record
lazy from respkit.modes.extend import Extend
lazy from respkit.server import require_extra
lazy from respkit.server.app import Front
lazy from respkit.server.desk import Desk
lazy from respkit.server.standalone import Keeper, Log, merged


@click.command()
@click.argument("cassettes", nargs=-1, required=True, type=a_file)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The default is any free port.")
@click.option("--upstream", metavar="URL", help="Record from this base URL into the one cassette.")
@click.option("--force", is_flag=True, help="With --upstream, replace a cassette that exists.")
@click.option("--record", type=click.Choice(["new"]), help="With --upstream, record only what the cassette lacks.")
@click.option("--run", is_flag=True, help="Play a server that runs its own tools: one response for each cassette.")
@click.option("--paced", is_flag=True, help="Keep the recorded pace.")
@project.ignore_option
@project.hide_option
@project.load_option
def serve(
    cassettes: list[Path],
    port: int,
    upstream: str | None,
    force: bool,
    record: str | None,
    run: bool,
    paced: bool,
    ignore: Sequence[str],
    hide: Sequence[str],
) -> None:
    """Replay cassettes on loopback, until stopped. Exits with 1 if a request was refused or differed."""

    if upstream and (len(cassettes) > 1 or run):
        raise BadInput("--upstream records into one cassette, and does not go with --run.")
    if record and not upstream:
        raise BadInput("--record=new needs --upstream.")
    settings, path = project.server_settings(ignore, hide, "paced" if paced else "events"), cassettes[0]
    with ExitStack() as stack:
        if upstream:
            stack.enter_context(claimed(path))
            if path.exists() and not (force or record):
                raise BadInput(f"{path} exists. Pass --force to record over it, or --record=new to add to it.")
            is_extended = record and path.exists() and not force
            recording = (
                Extend(Files(path), settings, Cassette.load(path)) if is_extended else Record(Files(path), settings)
            )
            stack.enter_context(keeper := Keeper(recording, tell))
            log = Log(recording, tell, on_answer=keeper.changed.set)
        else:
            log = Log(Lenient(settings, path, merged(cassettes, run)), tell, shows_differences=not run)
        require_extra()

        desk = Desk(log.mode, upstream and base_url(upstream))
        desk.observe = log
        stopped = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        try:
            url = stack.enter_context(Front(desk).serving(port))
        except OSError as error:
            raise BadInput(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from None
        say(f"OPENAI_BASE_URL={url}")
        # On Windows, Ctrl-C does not interrupt a wait that has no limit.
        while not stopped.wait(1):
            pass
    sys.exit(1 if log.problems else 0)
