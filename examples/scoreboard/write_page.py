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
        ours = [client for client, names in IN_THE_LOOP.items() if name in names.split()]
        marks = ("ok" if name not in failures[c] else "in the loop" if c in ours else "**fails**" for c in CLIENTS)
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
