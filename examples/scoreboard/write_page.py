"""Fuzzes each client and writes the page that is named."""

import json
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import programs
import pytest

from respkit.catalogue import in_force
from respkit.plugin.reports import attached
from respkit.quirks.plan import quirk_name


@dataclass(frozen=True)
class Column:
    title: str
    package: str
    in_the_loop: str = ""
    """The quirks whose failures arise in the loop that we wrote, as found by reading each."""


SDK_LOOP = "cut_arguments_completed call_without_call_id answered_call terminal_output_empty terminal_output_null"
TABLES = {
    "Python, over HTTP": {
        "sdk_create": Column("SDK create()", "openai", f"{SDK_LOOP} response_done"),
        "sdk_stream": Column("SDK stream()", "openai", "call_without_call_id answered_call"),
        "agents_sdk": Column("Agents SDK", "openai-agents"),
        "pydantic_ai": Column("pydantic-ai", "pydantic-ai-slim"),
        "langchain": Column("LangChain", "langchain-openai"),
        "litellm": Column("litellm", "litellm", "cut_arguments_completed"),
        "respkit_client": Column("respkit", "respkit"),
    },
    "Python, over a WebSocket": {
        "sdk_socket": Column("SDK connect()", "openai", f"{SDK_LOOP} response_done no_text_deltas terminal_repeated"),
        "agents_socket": Column("Agents SDK, WebSocket", "openai-agents"),
        "pydantic_socket": Column("pydantic-ai, WebSocket", "pydantic-ai-slim"),
        "respkit_socket": Column("respkit, WebSocket", "respkit"),
    },
    "Programs": {
        "codex": Column("Codex, WebSocket", "@openai/codex"),
        "openai_node": Column("openai-node", "openai", "cut_arguments_completed call_without_call_id answered_call"),
        "vercel_ai": Column("Vercel AI SDK", "ai"),
    },
}
INTRO = """# Scoreboard

`scripts/scoreboard` writes this page. It runs the small agents in `examples/scoreboard` against every quirk that
applies to one scripted two-turn conversation. No request goes to OpenAI. [Quirks](quirks.md) says who sends each, and
those in bold are in the default profile.

- The columns for the SDKs and litellm judge a short tool loop that we wrote, as well as the library. A failure that is
  in our loop is marked "in the loop".
- LangChain has a base URL of its own here. On the default one it also checks that a stream has ended.
- Codex has its retries turned off. Programs are not tried on stalls, and no tool of theirs is watched.
- A client may fairly choose not to support the hosts that send a quirk outside the default profile.
- "ok" means no finding, and [undecided](fuzzing.md#undecided) that the evidence did not decide. After a fault that
  changes the answer, such as a refusal, the answer itself is not judged.
"""


class Collector:
    def __init__(self):
        self.results, self.warnings = {}, {}

    def pytest_runtest_logreport(self, report):
        for result in attached(report):
            if result.fuzz and result.fuzz.examples:
                client = report.nodeid.partition("[")[2].rstrip("]")
                self.results[client], self.warnings[client] = result.fuzz, result.warnings


def row(*cells):
    return "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"


def code(text):
    return "`` " + text.replace("`", "'") + " ``"


def version_of(client, column):
    if client in programs.PROGRAMS:
        return json.loads((programs.HERE / "package.json").read_text())["dependencies"][column.package]
    return version(column.package)


def failures(result):
    return {name: (bug.title, sighting) for bug in result.bugs for name, sighting in bug.quirks.items()}


def mark(column, quirk, result):
    if quirk in failures(result):
        return "in the loop" if quirk in column.in_the_loop.split() else "**fails**"
    undecided = {quirk_name(case) for each in result.undecided for case in each.cases}
    return "undecided" if quirk in undecided else "ok" if quirk in result.tried else ""


def table(title, columns, results):
    default = {quirk.name for quirk in in_force().select()}
    failed = [failures(results[client]).keys() for client in columns]
    tried = [name for name in in_force().quirks if any(name in results[client].tried for client in columns)]
    failing = [name for name in tried if any(name in each for each in failed)]
    yield from (f"## {title}", "", row("", *(column.title for column in columns.values())))
    yield row(*["---"] * (len(columns) + 1))
    yield row("version", *(version_of(*each) for each in columns.items()))
    yield row("failed", *(f"{len(failures(results[client]))} of {len(results[client].tried)}" for client in columns))
    yield row("of those, in the default profile", *(len(default & each) for each in failed))
    for name in failing:
        marks = (mark(column, name, results[client]) for client, column in columns.items())
        yield row(f"**{name}**" if name in default else name, *marks)
    yield from ("", "No client here fails: " + ", ".join(name for name in tried if name not in failing) + ".", "")


def details(client, column, result, warnings):
    command = f"{client} --case=CASE" if client in programs.PROGRAMS else f"-k {client} --respkit-case=CASE"
    yield from (f"## {column.title}", "", f"Run one with `scripts/scoreboard {command}`.", "")
    for warning in warnings:
        yield from (f"With no quirk, its continuation breaks a rule: {code(warning.rule)}", "")
    yield from (row("case", "the client", "detail"), row("---", "---", "---"))
    yield from (row(f"`{seen.case}`", title, code(seen.did[:150])) for title, seen in failures(result).values())
    yield ""


def page(results, warnings):
    lines = [INTRO]
    for title, columns in TABLES.items():
        lines += table(title, columns, results)
    for client, column in (each for columns in TABLES.values() for each in columns.items()):
        if results[client].bugs:
            lines += details(client, column, results[client], warnings.get(client, ()))
    return "\n".join(lines)


if __name__ == "__main__":
    collector = Collector()
    pytest.main(
        ["-q", "--tb=no", "-W", "ignore", "--respkit-fuzz", "--respkit-exhaustive", "--respkit-examples=0"],
        plugins=[collector],
    )
    results = collector.results | {name: programs.result(name) for name in programs.PROGRAMS}
    if unfuzzed := [client for columns in TABLES.values() for client in columns if client not in results]:
        sys.exit(f"These were not fuzzed: {', '.join(unfuzzed)}")
    if stopped := [client for client, result in results.items() if result.left_state]:
        sys.exit(f"These were not fuzzed to the end, since an untouched run failed: {', '.join(stopped)}")
    Path(sys.argv[1]).write_text(page(results, collector.warnings))
