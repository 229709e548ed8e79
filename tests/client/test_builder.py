import subprocess
import sys
from itertools import pairwise

import pytest
from helpers import exchange
from syrupy.extensions.json import JSONSnapshotExtension

from respkit import Model, ToolResult, Turn, User, build_request, check_request, dump_history, load_history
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
        results = [
            ToolResult(item["call_id"], "ok")
            for item in made.items
            if item["type"] in ("function_call", "custom_tool_call")
        ]
        body = build_request(model, [User("Hi"), made, *results, User("Go on")], origin=origin_of(row["url"]))
        body |= {"store": False} if row["host"] == "chatgpt-codex" else {}
        for item, following in pairwise(body["input"]):
            if item.get("type") == "reasoning":
                # With its blob, and before the issued item that it led to, under that item's id.
                position = [each.get("id") for each in made.items].index(item["id"])
                assert item["encrypted_content"] == made.items[position]["encrypted_content"]
                assert following.get("id") == made.items[position + 1].get("id"), row["source"]
        findings = check_request(body, url=row["url"], history=[({"model": model.id}, made)])
        assert [finding for finding in findings if finding.severity == "error"] == [], row["source"]
        built += 1
    print(built)
    assert built > 400
