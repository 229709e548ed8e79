"""`respkit check`."""

import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import click

from respkit.cassette import Cassette, CassetteError, files
from respkit.cassette.scrub import Scrubber
from respkit.cassette.store import NotACassette
from respkit.checks import REQUEST_RULES, Finding
from respkit.checks.rulebook import Rulebook, parse_levels
from respkit.checks.rules import SECRET_RULE
from respkit.checks.streams import check_response
from respkit.cli.output import BadInput, existing, json_option, project_setting, say, say_json, walk
from respkit.protocol.grammar import UNFINISHED
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import as_dict, try_loads
from respkit.traffic import Exchange, Request, Response
from respkit.traffic.ledger import Ledger

_PLACEHOLDER = re.compile(
    r"redact|dummy|filter|fake|test|mock|example|placeholder|scrub|sanitiz|xxx|\*\*\*|^<.*>$|^.{0,7}$", re.I
)
_COLORS = {"error": "red", "warning": "yellow", "note": None}


@click.command()
@click.argument("paths", nargs=-1, required=True, type=existing)
@click.option("--url", default=f"{OPENAI_URL}/responses", show_default=True, help="Where request files would be sent.")
@click.option("--rule", "rules", multiple=True, metavar="NAME=LEVEL", help="Set a rule to off, note, warning or error.")
@click.option("--notes", is_flag=True, help="Print notes too.")
@click.option("--github", is_flag=True, help="Print GitHub annotations.")
@json_option
def check(paths: list[Path], url: str, rules: list[str], notes: bool, github: bool, as_json: bool) -> None:
    """Check the requests, streams and secrets in cassettes and request files. Exits with 1 on an error."""
    rulebook = Rulebook(REQUEST_RULES, parse_levels([*project_setting("respkit_rules"), *rules]))
    found: list[tuple[Path, int, Finding]] = []
    unreadable, count = [], 0
    for named, file in walk(paths):
        try:
            cassette = _load(file, url, named == file)
        except CassetteError as error:
            unreadable += [] if isinstance(error, NotACassette) and named != file else [str(error)]
            continue
        count += 1
        found += [
            (file, number, each)
            for number, findings in _findings(cassette, named == file)
            for each in rulebook.at_levels(findings)
        ]
    totals = {level: sum(finding.severity == level for *_, finding in found) for level in _COLORS}
    if as_json:
        say_json([{"file": str(file), "exchange": number, **asdict(finding)} for file, number, finding in found])
    else:
        for file, number, finding in found:
            if notes or finding.severity != "note":
                say(
                    _annotation(file, number, finding) if github else f"{file}, exchange {number}: {finding}",
                    _COLORS[finding.severity],
                )
        say(f"Files: {count}. " + " ".join(f"{level.capitalize()}s: {total}." for level, total in totals.items()))
    if unreadable or not count:
        raise BadInput("\n".join(unreadable) or "There is no cassette or request file here.")
    sys.exit(1 if totals["error"] else 0)


def _load(file: Path, url: str, named: bool) -> Cassette:
    try:
        return Cassette.load(file)
    except NotACassette:
        body = as_dict(try_loads(files.read_bytes(file)))
        # In a folder, a model's name alone is more likely a config file.
        if len(body.keys() & {"model", "input"}) < (1 if named else 2) or "output" in body:
            raise
        return Cassette([Exchange(Request("POST", url, json=body), Response(0))])


def _findings(cassette: Cassette, named: bool) -> Iterator[tuple[int, list[Finding]]]:
    ledger, scrubber = Ledger(), Scrubber()
    scrubber.exchanges(cassette.exchanges)
    # A scripted cassette, such as a saved fuzz case, is often wrong on purpose.
    for number, exchange in enumerate(cassette.exchanges if named or not cassette.scripted else [], 1):
        request, response = exchange.request, exchange.response
        findings: list[Finding] = []
        if request.creates and request.fields:
            precedent = request.fields if response.ok and not cassette.scripted else None
            findings += Rulebook(REQUEST_RULES).check(request.fields, request.url, ledger, precedent).findings
        if exchange.has_turn:
            ledger.add(request.fields, exchange.turn)
            if response.streamed or exchange.turn.status not in UNFINISHED:
                resumed = "starting_after" in request.parts.query
                findings += check_response(response.body, whole=response.ending == "closed", resumed=resumed)
        yield number, [replace(finding, message=scrubber.text(finding.message)) for finding in findings]
    places = dict.fromkeys(place for secret, place in scrubber.found.items() if not _PLACEHOLDER.search(secret))
    fix = "Revoke it if it is a credential. `respkit convert` writes a scrubbed copy."
    yield (
        1,
        [
            Finding(SECRET_RULE, "error", place, "This file holds a secret or an account's identity.", fix)
            for place in places
        ],
    )


def _annotation(file: Path, number: int, finding: Finding) -> str:
    def escape(text: str, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found[0]):02X}", text)

    lines = files.read_bytes(file).split(b"\n")
    starts = [at for at, line in enumerate(lines, 1) if re.match(rb'\s*(- request:|"request": \{)', line)]
    level = "notice" if finding.severity == "note" else finding.severity
    place = f"file={escape(str(file), ':,')},line={starts[number - 1] if number <= len(starts) else 1}"
    return f"::{level} {place},title={finding.rule}::{escape(f'{finding.path}: {finding.message} {finding.fix}')}"
