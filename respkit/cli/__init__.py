"""The command line. Exit status: 0 clean, 1 findings, 2 bad use or bad input."""

import configparser
from typing import Any

import click

from respkit.cassette import CassetteError
from respkit.cli import check, diff, fuzz, probe, recordings, serve
from respkit.cli.output import BadInput


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (CassetteError, ImportError, ValueError, configparser.Error) as error:
            raise BadInput(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        recordings.show,
        recordings.convert,
        check.check,
        diff.diff,
        serve.serve,
        fuzz.fuzz,
        probe.probe,
    ],
)
@click.version_option(package_name="respkit")
def main() -> None:
    """Test code that is built on OpenAI's Responses API."""
