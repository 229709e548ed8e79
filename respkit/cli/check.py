"""`respkit check`."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click

from respkit.approval.stale import is_stale
from respkit.cassette import Cassette, CassetteError, files
from respkit.cassette.store import NotACassette
from respkit.checks import Finding
from respkit.checks.rulebook import Precedent, Rulebook
from respkit.checks.rules import SECRET_RULE
from respkit.checks.streams import check_response
from respkit.cli import project
from respkit.cli.output import BadInput, existing, json_option, say, say_json, walk
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.values import as_dict, counted, try_loads
from respkit.scrubbing import Scrubber, SecretKind
from respkit.traffic import Exchange, Kind, Request, Response, conversation
lazy from respkit.report.annotations import annotation

_COLORS = {"error": "red", "warning": "yellow", "note": None}
_MOST_FILES = 5
_SECRETS = {
    SecretKind.credential: ("A credential is in the file.", "Revoke it. `respkit convert` writes a scrubbed copy."),
    SecretKind.cookie: ("A cookie is in the file.", "`respkit convert` writes a scrubbed copy."),
    SecretKind.identity: ("An account's or a person's id is in the file.", "`respkit convert` writes a scrubbed copy."),
}


@dataclass(frozen=True)
class Located:
    file: Path
    exchange: int
    finding: Finding
    secret: SecretKind | None = None


@click.command()
@click.argument("paths", nargs=-1, required=True, type=existing)
@click.option("--url", default=f"{OPENAI_URL}/responses", show_default=True, help="Where request files would be sent.")
@click.option("--rule", "rules", multiple=True, metavar="NAME=LEVEL", help="Set a rule to off, note, warning or error.")
@click.option("--notes", is_flag=True, help="Print notes too.")
@click.option("--github", is_flag=True, help="Print GitHub annotations.")
@project.load_option
@json_option
def check(paths: list[Path], url: str, rules: list[str], notes: bool, github: bool, as_json: bool) -> None:
    """Check the requests, streams and secrets in cassettes and request files. Exits with 1 on an error."""
    rulebook = project.rulebook(rules)
    found: list[Located] = []
    checked, unreadable, passed_over, stale = 0, [], [], []
    for named, file in walk(paths):
        try:
            cassette = _load(file, url, is_named=named == file)
        except CassetteError as error:
            if isinstance(error, NotACassette) and named != file:
                passed_over.append(file)
            else:
                unreadable.append(str(error))
            continue
        checked += 1
        if is_stale(file, cassette, project.mask()):
            stale.append(str(file))
        found += _findings(file, cassette, rulebook, is_named=named == file)
    # Credentials come first, and what only identifies an account comes last.
    found.sort(key=lambda each: 0.5 if each.secret is None else each.secret)
    if as_json:
        say_json([{"file": str(each.file), "exchange": each.exchange, **asdict(each.finding)} for each in found])
    else:
        shown = [each for each in found if notes or each.finding.severity != "note"]
        for text, severity in _annotations(shown) if github else _grouped(shown):
            say(text, _COLORS[severity])
        if stale:
            refresh = "`pytest --respkit-record=new` refreshes just those."
            say(f"{counted(len(stale), 'stale recording')}: {_some_of(stale, ', ')}. {refresh}")
        if passed_over:
            say(f"Not checked, as neither a recording nor a request: {_some_of(list(map(str, passed_over)), ', ')}")
        totals = (f"{level.capitalize()}s: {sum(e.finding.severity == level for e in found)}." for level in _COLORS)
        say(f"Files: {checked}. {' '.join(totals)}" + (f" Unreadable: {len(unreadable)}." if unreadable else ""))
    if unreadable or not checked:
        raise BadInput("\n".join(unreadable) or "There is no cassette or request file here.")
    sys.exit(1 if any(each.finding.severity == "error" for each in found) else 0)


def _load(file: Path, url: str, *, is_named: bool) -> Cassette:
    try:
        return Cassette.load(file)
    except NotACassette:
        data = files.read_bytes(file)
        body = try_loads(data)
        if body is None and re.match(rb"\s*\{", data) and b'"model"' in data and re.search(rb'"(in|out)put"', data):
            raise CassetteError(file, "it looks like a request or a response, but it is not JSON") from None
        # In a folder, a model's name alone is more likely a config file.
        if len(as_dict(body).keys() & {"model", "input"}) < (1 if is_named else 2) or "output" in body:
            raise
        return Cassette([Exchange(Request("POST", url, json=body), Response(0))])


def _findings(file: Path, cassette: Cassette, rulebook: Rulebook, *, is_named: bool) -> Iterator[Located]:
    scrubber = Scrubber.of_environment()
    cassette.scrubbed(scrubber)
    # A scripted cassette, such as a saved fuzz case, is often wrong on purpose.
    exchanges = cassette.exchanges if is_named or not cassette.scripted else []
    for number, moment in enumerate(conversation.walk(exchanges), 1):
        for finding in _of_exchange(moment, rulebook, is_evidence=not cassette.scripted):
            yield Located(file, number, replace(finding, message=scrubber.text(finding.message)))
    for kind, where in dict.fromkeys((secret.kind, secret.where) for secret in scrubber.seen):
        for finding in rulebook.at_levels([Finding(SECRET_RULE, "error", where, *_SECRETS[kind])]):
            yield Located(file, 1, finding, kind)


def _of_exchange(moment: conversation.Moment, rulebook: Rulebook, *, is_evidence: bool) -> Iterator[Finding]:
    exchange = moment.exchange
    request, response = exchange.request, exchange.response
    if request.kind in (Kind.create, Kind.compact) and request.fields:
        was_accepted = response.ok and (exchange.has_turn or not request.on_socket)
        precedent = Precedent(request.fields) if was_accepted and is_evidence else None
        yield from rulebook.check(request.fields, request.url, moment.ledger, moment.carrier, precedent).findings
    if exchange.finished or (exchange.has_turn and response.streamed):
        resumed = "starting_after" in request.parts.query
        yield from rulebook.at_levels(check_response(response.body, whole=response.ending == "closed", resumed=resumed))


def _grouped(found: list[Located]) -> Iterator[tuple[str, str]]:
    """A secret stands once for all the files that hold one like it."""
    holders: dict[Finding, list[str]] = defaultdict(list)
    for each in found:
        if each.secret is not None:
            holders[each.finding].append(str(each.file))
    for each in found:
        if each.secret is None:
            yield f"{each.file}, exchange {each.exchange}: {each.finding}", each.finding.severity
        elif names := holders.pop(each.finding, None):
            # Each credential has to be revoked, so each file is named.
            listing = "\n    ".join(names) if each.secret is SecretKind.credential else _some_of(names, "\n    ")
            yield f"{each.finding}\n  In {counted(len(names), 'file')}:\n    {listing}", each.finding.severity


def _some_of(names: list[str], separator: str) -> str:
    more = [f"and {len(names) - _MOST_FILES:,} more"] if len(names) > _MOST_FILES else []
    return separator.join(names[:_MOST_FILES] + more)


def _annotations(found: list[Located]) -> Iterator[tuple[str, str]]:

    for each in found:
        finding = each.finding
        lines = files.read_bytes(each.file).split(b"\n")
        starts = [at for at, line in enumerate(lines, 1) if re.match(rb'\s*(- request:|"request": \{)', line)]
        level = "notice" if finding.severity == "note" else finding.severity
        line = starts[each.exchange - 1] if each.exchange <= len(starts) else 1
        message = f"{finding.path}: {finding.message} {finding.fix}"
        yield annotation(level, str(each.file), line, finding.rule, message), finding.severity
