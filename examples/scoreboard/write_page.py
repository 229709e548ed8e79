"""Fuzzes each client and writes the scoreboard."""

import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from respkit.catalogue import in_force
from respkit.plugin.reports import attached

CLIENTS = {
    "sdk_create": ("SDK create()", "openai"),
    "sdk_stream": ("SDK stream()", "openai"),
    "agents_sdk": ("Agents SDK", "openai-agents"),
    "pydantic_ai": ("pydantic-ai", "pydantic-ai-slim"),
    "langchain": ("LangChain", "langchain-openai"),
    "litellm": ("litellm", "litellm"),
    "respkit_client": ("respkit", "respkit"),
}
# Found by reading where each failure arises.
IN_THE_LOOP = {
    "sdk_create": "cut_arguments_completed call_without_call_id terminal_output_empty terminal_output_null "
    "response_done answered_call",
    "sdk_stream": "call_without_call_id answered_call",
    "litellm": "cut_arguments_completed",
}
INTRO = """# Scoreboard

`scripts/scoreboard` writes this page. It runs the small agents in `examples/scoreboard` against every quirk that
applies to one scripted two-turn conversation. No request goes to OpenAI. [Quirks](quirks.md) says who sends each.

- The SDK and litellm columns judge a short tool loop that we wrote, as well as the library. A failure that is in
  our loop is marked "in the loop".
- LangChain has a base URL of its own here. On the default one it also checks that a stream has ended.
- A client may fairly choose not to support the hosts that send a quirk outside the default profile.
- "ok" means no finding. After a fault that changes the answer, such as a refusal, the answer itself is not judged.
"""


class Collector:
    def __init__(self):
        self.results = {}

    def pytest_runtest_logreport(self, report):
        for result in attached(report):
            if result.fuzz and result.fuzz.examples:
                self.results[report.nodeid.partition("[")[2].rstrip("]")] = result


def row(*cells):
    return "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"


def code(text):
    return "`` " + text.replace("`", "'") + " ``"


def mark(client, quirk, failed, fuzzed):
    if quirk in failed:
        return "in the loop" if quirk in IN_THE_LOOP.get(client, "").split() else "**fails**"
    undecided = {case.partition(":")[2].partition("@")[0] for each in fuzzed.undecided for case in each.cases}
    return "undecided" if quirk in undecided else "ok"


def page(results):
    failures = {
        client: {
            name: (bug.title, sighting.case, sighting.did)
            for bug in results[client].fuzz.bugs
            for name, sighting in bug.quirks.items()
        }
        for client in CLIENTS
    }
    default = {quirk.name for quirk in in_force().select()}
    tried = [name for name in in_force().quirks if any(name in each.fuzz.tried for each in results.values())]
    failing = [name for name in tried if any(name in failures[client] for client in CLIENTS)]
    rule = row(*["---"] * (len(CLIENTS) + 1))
    lines = [INTRO, row("", *(title for title, _ in CLIENTS.values())), rule]
    lines.append(row("version", *(f"{package} {version(package)}" for _, package in CLIENTS.values())))
    lines.append(row(f"failed, of {len(tried)} quirks", *(len(failures[client]) for client in CLIENTS)))
    lines.append(row("of those, in the default profile", *(len(default & set(failures[c])) for c in CLIENTS)))
    lines += [
        "",
        "Quirks in bold are in the default profile.",
        "",
        row("quirk", *(t for t, _ in CLIENTS.values())),
        rule,
    ]
    for name in failing:
        marks = (mark(client, name, failures[client], results[client].fuzz) for client in CLIENTS)
        lines.append(row(f"**{name}**" if name in default else name, *marks))
    lines += ["", "No client fails: " + ", ".join(name for name in tried if name not in failing) + "."]
    for client, (title, _) in CLIENTS.items():
        if failures[client]:
            lines += ["", f"## {title}", "", f"Run one with `scripts/scoreboard -k {client} --respkit-case=CASE`.", ""]
            for warning in results[client].warnings:
                lines += [f"With no quirk, its continuation breaks a rule: {code(warning.rule)}", ""]
            lines += [row("case", "the client", "detail"), row("---", "---", "---")]
            lines += [row(f"`{case}`", what, code(did[:150])) for what, case, did in failures[client].values()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    collector = Collector()
    pytest.main(["-q", "--tb=no", "-W", "ignore", "--respkit-fuzz", "--respkit-examples=0"], plugins=[collector])
    if unfuzzed := [client for client in CLIENTS if client not in collector.results]:
        sys.exit(f"These were not fuzzed: {', '.join(unfuzzed)}")
    Path(sys.argv[1]).write_text(page(collector.results), encoding="utf-8")
