import subprocess
import sys
from itertools import pairwise

import pytest
from calls import CLIENT_CALLS, issue, result_for
from helpers import exchange
from syrupy.extensions.json import JSONSnapshotExtension

from respkit import Model, ToolResult, Turn, User, build_request, check_request, dump_history, load_history
from respkit.protocol.grammar import open_calls
from respkit.protocol.models import origin_of
from respkit.script import call, reasoning, text

MODEL = Model("gpt-6-luna", encrypted_reasoning=True)
PRESETS = ["gpt-6-astra", "gpt-6-sol", "gpt-6.1-sol", "gpt-6-luna"]
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AA=="}


def turn(*items, origin="openai", **more):
    made = exchange({}, *items, **more).turn
    made.origin = origin
    return made


def history(**more):
    made = turn(
        reasoning("Plan."), text("Looking.", phase="commentary"), call("f", '{ "a": 1}') | {"namespace": "n"}, **more
    )
    return [User(["What is this?", IMAGE]), made, ToolResult(made.function_calls[0].call_id, ["Here:", IMAGE])]


def shape(body):
    return [item.get("type", "user") + "#" * ("id" in item) for item in body["input"]]


PAIRED = ["user", "reasoning#", "message#", "function_call#", "function_call_output"]
PLAIN = ["user", "message", "function_call", "function_call_output"]


@pytest.fixture
def bodies(snapshot):
    return snapshot.use_extension(JSONSnapshotExtension)


def test_a_whole_request(bodies):
    def lookup(word: str, limit: int = 3):
        """Look a word up."""

    form = {"type": "json_schema", "name": "out", "schema": {"type": "object", "properties": {}}}
    body = build_request(MODEL, history(), instructions="Be brief.", effort="max", tools=[lookup], text_format=form)
    assert body == bodies
    assert not body.keys() & {"store", "previous_response_id"}


def test_encrypted_reasoning_is_off_by_default(bodies):
    body = build_request(Model("gpt-6-luna"), history())
    assert (shape(body), "include" in body) == (PLAIN, False)
    assert body == bodies


def test_a_model_that_does_not_reason_gets_no_include_reasoning_or_ids(bodies):
    body = build_request(Model("gpt-4o", encrypted_reasoning=True), history(), summary="auto")
    assert (shape(body), body.keys() & {"include", "reasoning"}) == (PLAIN, set())
    assert body == bodies


@pytest.mark.parametrize("name", ["gpt-3.5-turbo", "gpt-4.1", "chatgpt-4o-latest", "gpt-5-chat-latest"])
def test_which_models_reason(name):
    assert (Model(name).reasoning, Model(name, reasoning=True).reasoning) == (False, True)
    assert (Model("o3").reasoning, Model("o3", reasoning=False).reasoning, Model("unheard-of").reasoning) == (
        True,
        False,
        True,
    )


def test_an_effort_counts_as_reasoning():
    body = build_request(Model("gpt-5-chat", encrypted_reasoning=True), history(), effort="low")
    assert (shape(body), body["include"]) == (PAIRED, ["reasoning.encrypted_content"])


@pytest.mark.parametrize("effort", [None, "off", "none"])
def test_off_leaves_reasoning_out(effort):
    assert "reasoning" not in build_request(MODEL, [], effort=effort)


def test_a_higher_effort_is_sent_as_the_ceiling_with_one_warning():
    code = """
from respkit import Model, build_request
for model in (Model("gpt-5"), Model("gpt-5.2", ceiling="xhigh"), Model("gpt-5")):
    print(build_request(model, [], effort="max")["reasoning"]["effort"])
"""
    done = subprocess.run([sys.executable, "-Walways", "-c", code], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr.count("UserWarning")) == (["high", "xhigh", "high"], 1)


@pytest.mark.parametrize("name", PRESETS)
def test_the_presets(name):
    assert (Model(name).reasoning, Model(name).ceiling) == (True, "max")
    for effort in (None, "low"):
        with pytest.raises(ValueError, match="refuses `temperature`"):
            build_request(Model(name), [], temperature=0.2, effort=effort)
    assert build_request(Model("gpt-4o"), [], temperature=0)["temperature"] == 0


def test_unknown_values_are_clear_errors():
    with pytest.raises(ValueError, match=r"Unknown effort 'hihg'.*high"):
        build_request(MODEL, [], effort="hihg")
    with pytest.raises(ValueError, match="Unknown ceiling"):
        Model("gpt-5", ceiling="low")
    with pytest.raises(TypeError, match="not dict"):
        build_request(MODEL, [{"role": "user"}])


def test_reasoning_goes_back_with_just_its_four_fields_and_the_done_blob():
    made = history(quirks=["provisional_blob", "terminal_blob_differs", "raw_reasoning"])
    sent = build_request(MODEL, made)["input"][1]
    assert sent == {key: history()[1].items[0][key] for key in ("type", "id", "summary", "encrypted_content")}


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([call("f"), reasoning(), call("g")], ["function_call", "reasoning#", "function_call#"]),
        (["Hi", reasoning(), reasoning()], ["message"]),
        ([reasoning(), reasoning(), "Hi"], ["reasoning#", "reasoning#", "message#"]),
        ([reasoning(), call("f"), reasoning(blob=""), "Hi"], ["reasoning#", "function_call#", "message"]),
        ([reasoning(), {"type": "web_search_call"}, "Hi"], ["reasoning#", "web_search_call#", "message#"]),
        ([reasoning(blob=""), {"type": "web_search_call"}, {"type": "novel"}], ["novel"]),
    ],
)
def test_ids_go_only_with_replayed_reasoning(items, expected):
    assert shape(build_request(MODEL, [turn(*items)])) == expected


@pytest.mark.parametrize(
    ("made_by", "sent_to", "expected"),
    [
        ("azure", "azure", PAIRED),
        ("api.x.ai", "api.x.ai", PAIRED),
        ("azure", "openai", PLAIN),
        ("openai", "azure", PLAIN),
        ("api.anthropic.com", "api.anthropic.com", PLAIN),
        ("bedrock-mantle.us-east-1.api.aws", "bedrock-mantle.us-east-1.api.aws", PLAIN),
        ("", "", PLAIN),
    ],
)
def test_reasoning_goes_back_only_to_the_api_that_made_it(made_by, sent_to, expected):
    assert shape(build_request(MODEL, history(origin=made_by), origin=sent_to)) == expected


def test_the_prompt_cache_key():
    def key(**options):
        return build_request(MODEL, [], **options).get("prompt_cache_key")

    assert key(instructions="a") == "rk-ca978112ca1bbdcafac231b39a23dc4d" != key(instructions="b")
    assert key(instructions="a", cache_key="mine") == "mine"
    assert len(key(cache_key="k" * 99)) <= 64
    assert key(instructions="a", cache_key="mine", cache=False) is key(instructions=" ", cache_key=" ") is None


def test_unknown_items_go_back_as_they_came_and_the_history_is_untouched():
    made = turn({"type": "compaction", "encrypted_content": "x", "extra": [1]})
    sent = build_request(MODEL, [made])["input"]
    assert sent == made.items
    sent[0]["extra"].clear()
    assert made.items[0]["extra"] == [1]


def test_a_history_saves_and_loads_with_nothing_lost():
    before = history(quirks=["provisional_blob", "cut_arguments"], origin="azure")
    assert load_history(dump_history(before)) == before
    with pytest.raises(ValueError, match=r"\$\[0\]"):
        load_history('[{"type": "user"}]')


def test_our_continuation_of_each_corpus_conversation_has_an_accepted_shape(conversations):
    built = 0
    for row in (row for rows in conversations for row in rows if row["expect"] and row["exchange"].turn.reasoning):
        made: Turn = row["exchange"].turn
        model = Model((row["request"] or {}).get("model") or made.model, encrypted_reasoning=True)
        results = [result_for(item) for item in open_calls(made.items)]
        body = build_request(model, [User("Hi"), made, *results, User("Go on")], origin=origin_of(row["url"]))
        body |= {"store": False} if row["host"] == "chatgpt-codex" else {}
        for item, following in pairwise(body["input"]):
            if item.get("type") == "reasoning":
                # With its blob, and before the issued item that it led to, under that item's id.
                position = [each.get("id") for each in made.items].index(item["id"])
                assert item.get("encrypted_content") == (made.items[position].get("encrypted_content") or None)
                assert following.get("id") == made.items[position + 1].get("id"), row["source"]
        findings = check_request(body, url=row["url"], history=[({"model": model.id}, made)])
        assert [finding for finding in findings if finding.severity == "error"] == [], row["source"]
        built += 1
    print(built)
    assert built > 400


def test_a_history_that_version_0_1_0_wrote_still_loads():
    written = (
        '[{"type":"user","content":"Hi"},{"type":"turn","items":[{"type":"function_call","id":"fc_1",'
        '"call_id":"call_1","name":"f","arguments":"{}"}],"usage":{"input":5,"output":2,"cache_read":0,'
        '"cache_write":0,"reasoning":0},"stop_reason":"tool_use","error_message":null,"origin":"openai",'
        '"id":"resp_1","model":"gpt-5","status":"completed","service_tier":"","sightings":[{"index":0,'
        '"event":"added","id":"fc_0","blob":""}]},{"type":"tool_result","call_id":"call_1","output":["ok"]}]'
    )
    user, made, result = load_history(written)
    assert (user, made.usage.input, result) == (User("Hi"), 5, ToolResult("call_1", ["ok"]))
    assert shape(build_request(MODEL, [user, made, result])) == ["user", "function_call", "function_call_output"]


@pytest.mark.parametrize("kind", CLIENT_CALLS)
def test_a_result_of_each_kind_saves_and_loads(kind):
    result = result_for(issue(kind, 1))
    assert load_history(dump_history([result])) == [result]


def answer_to(kind, output, **more):
    made = issue(kind, 1)
    return build_request(MODEL, [Turn([made]), ToolResult(result_for(made).call_id, output, **more)])["input"][-1]


def test_each_output_has_the_form_of_its_kind():
    assert answer_to("mcp_approval_request", False) == {
        "type": "mcp_approval_response",
        "approval_request_id": "mcpr_1",
        "approve": False,
    }
    assert answer_to("apply_patch_call", "No such file.", failed=True)["status"] == "failed"
    failed = answer_to("shell_call", "No such file.", failed=True)
    assert failed["output"] == [{"stdout": "", "stderr": "No such file.", "outcome": {"type": "exit", "exit_code": 1}}]
    assert failed["max_output_length"] == 99
    assert answer_to("computer_call", [IMAGE])["output"] == IMAGE | {"type": "computer_screenshot"}


def test_a_safety_check_is_acknowledged_only_by_the_caller():
    checks = {"acknowledged_safety_checks": [{"id": "cu_sc_1"}]}
    assert answer_to("computer_call", IMAGE, fields=checks).items() >= checks.items()
    assert "acknowledged_safety_checks" not in answer_to("computer_call", IMAGE)


@pytest.mark.parametrize(
    ("kind", "output"),
    [("mcp_approval_request", "no"), ("computer_call", "Done."), ("tool_search_call", "f"), ("function_call", True)],
)
def test_an_output_of_the_wrong_form_is_a_clear_error(kind, output):
    with pytest.raises(TypeError, match=f"The output for {kind}"):
        answer_to(kind, output)


def test_a_call_keeps_what_says_who_made_it_and_loses_what_only_the_server_writes():
    marks = {"async": True, "caller": {"type": "program", "caller_id": "p"}, "agent": {"agent_name": "/root/a"}}
    made = Turn([issue("function_call", 1) | marks, issue("shell_call", 2) | {"created_by": "x"}])
    function, shell, output = build_request(MODEL, [made, ToolResult("call_1", "ok")])["input"]
    assert function.items() >= marks.items()
    assert (output["caller"], "created_by" in shell) == (marks["caller"], False)


def test_a_call_that_needs_its_id_takes_its_reasoning_along():
    made = turn(reasoning(blob=""), issue("computer_call", 1))
    assert shape(build_request("computer-use-preview", [made])) == ["reasoning#", "computer_call#"]
    assert shape(build_request("computer-use-preview", [made], store=False)) == ["computer_call#"]


def test_the_call_that_followed_an_approval_is_never_left_out():
    ran = {"type": "mcp_call", "server_label": "s", "name": "f", "arguments": "{}"}
    assert shape(build_request("gpt-5", [turn(reasoning(), ran)])) == []
    assert shape(build_request("gpt-5", [turn(reasoning(), ran | {"approval_request_id": "mcpr_1"})])) == [
        "reasoning#",
        "mcp_call#",
    ]


def test_the_ceiling_follows_from_the_models_facts():
    names = ("gpt-5.1", "gpt-5.4-mini-2026-03-17", "gpt-5.6-sol", "unheard-of")
    assert [Model(name).ceiling for name in names] == ["high", "xhigh", "max", "high"]
