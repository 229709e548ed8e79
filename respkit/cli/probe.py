"""`respkit probe`."""

import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import click

from respkit.cassette import Cassette
from respkit.cli.output import BadInput, a_file, base_url, json_option, say, say_json
from respkit.protocol.models import KEY_VARIABLE, origin_of
from respkit.protocol.values import as_dict, try_loads
from respkit.scrubbing import Scrubber
lazy from respkit.server.probe import Probe, Unreachable

_COLORS = {"ok": "green", "wrong": "red", "odd": "yellow"}


@click.command()
@click.argument("url")
@click.option("--model", required=True)
@click.option("--key-variable", metavar="NAME", help="The variable with the key. OpenAI and Azure need none named.")
@click.option("--prompt", default="Say hello.", help="For a server with tools of its own, one that makes it use them.")
@click.option("--extra", default="{}", metavar="JSON", help="Fields to add to each request.")
@click.option("--timeout", default=120.0, show_default=True, help="The longest silence, in seconds.")
@click.option("--save", type=a_file, help="Save the traffic as a cassette.")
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

    if not isinstance(fields := try_loads(extra), dict):
        raise BadInput("--extra takes a JSON object.")
    # OpenAI's key goes to no other server unless it is named.
    usual = KEY_VARIABLE.get(origin_of(url), "")
    prober = Probe(base_url(url), model, os.environ.get(key_variable or usual, ""), prompt, as_dict(fields), timeout)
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
    else:
        for result in results:
            lines = [f"{result.status:<24} {result.check}", result.detail, result.breaks and f"Breaks: {result.breaks}"]
            say(f"\n{'':<27}".join(filter(None, lines)), _COLORS.get(result.status))
    sys.exit(1 if any(result.status == "wrong" for result in results) else 0)
