import json
from collections import Counter

import pytest
from helpers import exchange, tool_loop
from hypothesis import given, settings
from hypothesis import strategies as st
from odd_values import anything, mutate
from rule_examples import (
    CALL,
    EXAMPLES,
    OBJECT,
    SAID,
    STREAM_EXAMPLES,
    THOUGHT,
    USER,
    Example,
    items,
    loop,
    tool,
    without,
)

from respkit import Cassette, check_request
from respkit.checks import REQUEST_RULES, STREAM_RULES
from respkit.checks.streams import check_response
from respkit.script import call, reasoning


@pytest.mark.parametrize("name", REQUEST_RULES)
def test_each_request_rule_has_a_failing_and_a_passing_example(name):
    example = EXAMPLES[name]
    bad, good = example.findings(example.bad), example.findings(example.good)
    finding = next(finding for finding in bad if finding.rule == name)
    assert finding.path and finding.message and finding.fix
    assert finding.severity == ("warning" if name == "json-not-mentioned" else REQUEST_RULES[name].severity)
    assert [finding for finding in good if finding.rule == name or finding.severity == "error"] == []


@pytest.mark.parametrize("name", STREAM_RULES)
def test_each_stream_rule_has_a_failing_and_a_passing_example(name):
    items = reasoning(), "Hi there", call("f", a=1)
    assert check_response(exchange({}, *items).response.body) == []
    assert name in [
        found.rule for found in check_response(exchange({}, *items, quirks=[STREAM_EXAMPLES[name]]).response.body)
    ]


@pytest.mark.parametrize(
    ("url", "model", "severity"),
    [
        ("https://x.openai.azure.com/openai/v1/responses", "my-deployment", "error"),
        ("http://localhost:4000/v1/responses", "gpt-5", "error"),
        ("https://gateway.invalid/v1/responses", "gpt-5", "warning"),
        ("https://api.x.ai/v1/responses", "grok-4", "note"),
    ],
)
def test_severity_depends_on_the_host(url, model, severity):
    findings = check_request(EXAMPLES["reasoning-without-follower"].bad | {"model": model}, url=url)
    assert [f.severity for f in findings if f.rule == "reasoning-without-follower"] == [severity]


TUPLE = OBJECT | {"properties": {"a": {"type": "array", "prefixItems": [{"type": "integer"}]}}}
DOUBLE_CLICK = {"type": "computer_call", "id": "cu_1", "call_id": "c", "status": "completed"}
DOUBLE_CLICK |= {"pending_safety_checks": [], "actions": [{"type": "double_click", "x": 1, "y": 2}]}


@pytest.mark.parametrize(
    ("rule", "example"),
    [
        (
            "reasoning-without-follower",
            Example(items(THOUGHT, USER, store=False), items(THOUGHT, without(SAID, "id"), USER, store=False)),
        ),
        ("schema-shape", Example(tool(parameters=TUPLE, strict=True), tool(parameters=TUPLE, strict=False))),
        (
            "unknown-parameter",
            Example(
                {"tools": [{"type": "web_search", "filters": {"blocked": ["a.test"]}}]},
                {"tools": [{"type": "web_search", "filters": {"blocked_domains": ["a.test"]}}]},
            ),
        ),
        ("item-shape", Example(items(DOUBLE_CLICK | {"actions": [{"type": "double_click"}]}), items(DOUBLE_CLICK))),
    ],
)
def test_what_openai_is_on_record_as_taking_is_not_found_fault_with(rule, example):
    found = [rule in [each.rule for each in example.findings(body)] for body in (example.bad, example.good)]
    assert found == [True, False]


@pytest.mark.parametrize(("origin", "is_found"), [("chatgpt.com", False), ("azure", True)])
def test_a_blob_may_pass_between_openai_and_the_chatgpt_backend(origin, is_found):
    findings = Example({}, {}, [THOUGHT, CALL], turn={"origin": origin}).findings(loop())
    assert any(each.rule == "reasoning-from-other-api" for each in findings) == is_found


def judged(conversations):
    for rows in conversations:
        history = []
        for row in rows:
            if row["request"] is not None:
                yield row, [check_request(row["request"], url=row["url"], history=each) for each in ((), history)]
            if row["exchange"].has_turn:
                history.append((row["request"], row["exchange"].turn))


def test_no_accepted_request_of_the_corpus_gets_an_error(conversations):
    accepted = [findings for row, findings in judged(conversations) if row["status"] == 200]
    assert len(accepted) == 1534
    assert [f for both in accepted for findings in both for f in findings if f.severity == "error"] == []
    warnings = Counter(f.rule for _, findings in accepted for f in findings if f.severity == "warning")
    print(len(accepted), warnings)
    assert warnings.total() < 40


def test_each_recorded_400_that_the_request_explains_gets_an_error(conversations):
    # These depend on the account or on the server's state.
    unknowable = ("does not exist", "not found", "API key")
    refused = [
        (r, f)
        for r, f in judged(conversations)
        if r["status"] == 400 and not any(map(r["body"].__contains__, unknowable))
    ]
    assert len(refused) == 12
    for row, both in refused:
        assert all(any(finding.severity == "error" for finding in findings) for findings in both), row["source"]


def test_no_openai_wire_stream_breaks_a_stream_rule(corpus):
    rows = [row for row in corpus if (row["host"], row["provenance"], row["streamed"]) == ("openai", "wire", True)]
    assert len(rows) == 291
    for row in rows:
        findings = check_response(row["body"].encode(), resumed="starting_after" in row["url"])
        assert [finding for finding in findings if finding.severity == "error"] == [], row["source"]


@settings(max_examples=400)
@given(st.sampled_from(list(EXAMPLES.values())), st.lists(st.integers(-2, 6), min_size=1, max_size=5), anything)
def test_a_request_of_any_shape_is_judged(example, steps, value):
    body = mutate(json.loads(json.dumps(loop(model="gpt-5") | example.bad)), steps, value)
    assert all(f.rule in REQUEST_RULES for f in check_request(body, url=example.url, history=example.history()))


def test_the_command_checks_request_files_and_cassettes(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad,1.json").write_text('\ufeff{"model": "gpt-5", "input": "Hi", "temperature": 0}')
    (tmp_path / "package.json").write_text('{"name": "x"}')
    (tmp_path / "config.json").write_text('{"model": "gpt-5", "temperature": 0}')
    Cassette([*tool_loop(2), exchange({"temperature": 0}, "It was accepted")]).save("good.json")
    assert cli("check", "good.json").exit_code == 0
    result = cli("check", ".")
    assert (result.exit_code, "Files: 2. Errors: 1." in result.output) == (1, True)
    errors = [each for each in json.loads(cli("check", ".", "--json").output) if each["severity"] == "error"]
    assert [(each["file"], each["rule"], each["path"]) for each in errors] == [
        ("bad,1.json", "sampling-unsupported", "temperature")
    ]
    assert cli("check", ".", "--github").output.startswith(
        "::error file=bad%2C1.json,line=1,title=sampling-unsupported::"
    )
    assert cli("check", ".", "--rule", "sampling-unsupported=off").exit_code == 0
    assert cli("check", "package.json").exit_code == 2
    assert "nearest are: sampling-unsupported" in cli("check", ".", "--rule", "sampling=off").output
    (tmp_path / "pyproject.toml").write_text('[tool.pytest.ini_options]\nrespkit_rules = ["sampling-unsupported=note"]')
    assert cli("check", ".").exit_code == 0
