"""Fuzzes each client and writes the scoreboard."""

import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from respkit.fuzz.quirk import QUIRKS, select

CLIENTS = {
    "sdk_create": ("SDK create()", "openai"),
    "sdk_stream": ("SDK stream()", "openai"),
    "agents_sdk": ("Agents SDK", "openai-agents"),
    "pydantic_ai": ("pydantic-ai", "pydantic-ai-slim"),
    "langchain": ("LangChain", "langchain-openai"),
    "litellm": ("litellm", "litellm"),
    "respkit_client": ("respkit", "respkit"),
}
INTRO = """# Scoreboard

`scripts/scoreboard` writes this page. It runs the small agents in `examples/scoreboard` against every quirk that
applies to one scripted two-turn conversation. No request goes to OpenAI. The two SDK columns judge a short loop
that we wrote, as well as the SDK. Where a quirk is not in the default profile, a client may fairly choose not to
support the hosts that send it. [Quirks](quirks.md) says who sends each.
"""


class Collector:
    def __init__(self):
        self.news = {}

    def pytest_runtest_logreport(self, report):
        if news := getattr(report, "respkit", None):
            self.news[report.nodeid.partition("[")[2].rstrip("]")] = news


def row(*cells):
    return "| " + " | ".join(str(cell).replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"


def code(text):
    return "`` " + text.replace("`", "'") + " ``"


def page(news):
    failures = {
        client: {name: (bug["title"], *case) for bug in news[client]["bugs"] for name, case in bug["quirks"].items()}
        for client in CLIENTS
    }
    default = {quirk.name for quirk in select()}
    tried = [name for name in QUIRKS if any(name in news[client]["tried"] for client in CLIENTS)]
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
        marks = ("**fails**" if name in failures[client] else "ok" for client in CLIENTS)
        lines.append(row(f"**{name}**" if name in default else name, *marks))
    lines += ["", "All pass: " + ", ".join(name for name in tried if name not in failing) + "."]
    for client, (title, _) in CLIENTS.items():
        if failures[client]:
            lines += ["", f"## {title}", "", f"Run one with `scripts/scoreboard -k {client} --respkit-case=CASE`.", ""]
            for warning in news[client]["warnings"].values():
                lines += [f"With no quirk, its continuation breaks a rule: {code(warning.splitlines()[0])}", ""]
            lines += [row("case", "the client", "detail"), row("---", "---", "---")]
            lines += [row(f"`{case}`", what, code(did[:150])) for what, case, did in failures[client].values()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    collector = Collector()
    pytest.main(["-q", "--tb=no", "-W", "ignore", "--respkit-fuzz", "--respkit-examples=0"], plugins=[collector])
    if unfuzzed := [client for client in CLIENTS if not collector.news.get(client, {}).get("examples")]:
        sys.exit(f"These were not fuzzed: {', '.join(unfuzzed)}")
    Path(sys.argv[1]).write_text(page(collector.news), encoding="utf-8")
