"""The files that `scripts/generate` writes. A test holds the pages to the code."""

import json
from pathlib import Path

from rule_examples import EXAMPLES, STREAM_EXAMPLES

from respkit import Client, Model, User, script, use_cassette
from respkit.catalogue import in_force
from respkit.checks import REQUEST_RULES, STREAM_RULES
from respkit.checks.rules import OPENAI
from respkit.quirks import Stage

ROOT = Path(__file__).parents[1]
NOTICE = "`scripts/generate` writes this page from the code."


def table(header, rows):
    return ["| " + " | ".join(cells) + " |" for cells in (header, ["---"] * len(header), *rows)]


def rules_page():
    lines = ["# Rules", "", f"{NOTICE} [Checks](checks.md) explains the levels.", "", "## Request rules", ""]
    lines += table(
        ["rule", "level", "what it finds"],
        ([f"[{r.name}](#{r.name})", r.severity, r.about] for r in REQUEST_RULES.values()),
    )
    lines += ["", "## Stream rules", "", "`respkit check` and `respkit probe` run these.", ""]
    rows = ([r.name, r.severity, r.about, r.fix, f"`{STREAM_EXAMPLES[r.name]}`"] for r in STREAM_RULES.values())
    lines += table(["rule", "level", "what it finds", "what breaks", "a quirk that fails it"], rows)
    lines += ["", "## Secrets", "", "`secret` is an error for each place in a cassette that holds one."]
    lines += ["", "## Examples", "", 'Each body is added to `{"model": "gpt-5"}`. `issued` is the response before it.']
    for name, rule in REQUEST_RULES.items():
        example = EXAMPLES[name]
        hosts = "OpenAI and the hosts in front of it" if rule.hosts == OPENAI else ", ".join(rule.hosts) or "any host"
        lines += [
            "",
            f"### {name}",
            "",
            f"{rule.about} {rule.fix}",
            "",
            f"Holds for: {hosts}. Evidence: {rule.evidence}.",
            "",
            "```text",
        ]
        bodies = {"issued": example.issued or None, "fails": example.bad, "passes": example.good}
        lines += [f"{label:<7} {json.dumps(body)}" for label, body in bodies.items() if body is not None] + ["```"]
    return "\n".join(lines) + "\n"


def quirks_page():
    titles = ["What the response says", "Which events come", "Endings", "Fields", "Framing", "HTTP and chunks"]
    quirks, default = in_force().select("all"), in_force().select()
    lines = ["# Quirks", "", f"{NOTICE} There are {len(quirks)}. The {len(default)} in bold are the default profile."]
    lines += [
        "A quirk that keeps the meaning is a variation. Any other is a fault. [Fuzzing](fuzzing.md) has the verdicts."
    ]
    for stage, title in zip(Stage, titles, strict=True):
        rows = (
            [f"**{q.name}**" if q in default else q.name, q.about, q.effect.value, f"{q.senders} ({q.grade})", q.should]
            for q in quirks
            if q.stage is stage
        )
        lines += ["", f"## {title}", "", *table(["quirk", "on the wire", "effect", "sent by", "a client should"], rows)]
    return "\n".join(lines) + "\n"


PAGES = {"rules.md": rules_page, "quirks.md": quirks_page}


def reasoning_cassette():
    def get_weather(city: str) -> str:
        """The weather in a city."""
        return f"21 C in {city}"

    with use_cassette(ROOT / "unused.json") as session, Client(Model("gpt-6-luna", encrypted_reasoning=True)) as client:
        history = []
        for city, question, reply in (("Paris", "Weather in Paris?", "Paris"), ("Rome", "And in Rome?", "Rome too")):
            calling = (
                script.reasoning(),
                script.text("Let me look.", phase="commentary"),
                script.call("get_weather", city=city),
            )
            saying = script.reasoning(), script.text(f"It is 21 C in {reply}.", phase="final_answer")
            session.script(
                *(
                    script.answer(*items, quirks=["provisional_blob", "terminal_blob_differs"])
                    for items in (calling, saying)
                )
            )
            history = client.run([*history, User(question)], [get_weather], instructions="Be brief.", effort="high")
    return session.cassette()


def conforming_server(request, number):
    """Answers the probe as a correct server would."""
    body = request.fields
    if not isinstance(body.get("input"), list):
        return script.error(400, "Invalid type for 'input'.")(request, number)
    if body.get("tool_choice") == "required":
        return script.answer(script.reasoning(), script.call("get_weather", city="Paris"))(request, number)
    return script.answer("Hello there.", quirks=["cut_text"] * (body["max_output_tokens"] == 16))(request, number)


if __name__ == "__main__":
    for name, page in PAGES.items():
        (ROOT / "docs" / name).write_text(page(), encoding="utf-8")
    reasoning_cassette().save(
        ROOT / "cassettes/tests/client/test_client/test_encrypted_reasoning_goes_back_in_place.json"
    )
