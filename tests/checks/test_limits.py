"""Each row is a request, and the errors and warnings that it gets."""

import pytest
from calls import CLIENT_CALLS, issue
from openai.types.responses import Response
from rule_examples import BARE, INCLUDE, OBJECT, OUTPUT, PREVIOUS, UPDATE, USER, items, nested, part, strict, tool

from respkit import Turn, check_request
from respkit.script import build, call, reasoning

AZURE = "https://farm.openai.azure.com/openai/v1/responses"
FOUNDRY = "https://farm.services.ai.azure.com/api/projects/p"
STRING = {"type": "string"}
FUNCTION = {"type": "function", "name": "f"}


def verdict(body, **options):
    findings = check_request({"model": "gpt-6-sol"} | body, **options)
    return [f"{each.severity} {each.rule} {each.path}" for each in findings if each.severity != "note"]


def namespace(*tools):
    return {"tools": [{"type": "namespace", "name": "n", "description": "", "tools": list(tools)}]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (items(USER | {"status": None, "id": None}), None),
        (items(USER | {"mood": "glad"}), "warning unknown-parameter input[0].mood"),
        (items(USER | {"tool_call_id": "c"}), "error unknown-parameter input[0].tool_call_id"),
        (items(USER | {"role": "tool"}), "error item-shape input[0].role"),
        (items(USER | {"content": None}), "error item-shape input[0].content"),
        (items("Hi"), "error item-shape input[0].type"),
        (items({"type": "dance_call", "steps": 3}), "warning unknown-value input[0].type"),
        (items({"type": "web_search_call", "id": "ws_1", "status": "completed"}), "warning item-shape input[0].action"),
        (items(BARE | {"arguments": {}}, OUTPUT), "error item-shape input[0].arguments"),
        (items(BARE | {"name": "a.b"}, OUTPUT), "error tool-name input[0].name"),
        (part("user", type="input_text"), "error item-shape input[0].content[0].text"),
        (part("user", type="input_image", image_url={"url": "x"}), "error item-shape input[0].content[0].image_url"),
        (part("user", type="input_image"), "error item-shape input[0].content[0].image_url"),
        (part("user", type="input_file", file_id="f", filename="a"), "error part-source input[0].content[0]"),
        (part("user", type="text", text="Hi"), "error content-type input[0].content[0]"),
        (part("system", type="output_text", text="Hi"), "error content-type input[0].content[0]"),
        (namespace({"type": "function"}), "error tool-name tools[0].tools[0].name"),
        (namespace(FUNCTION | {"strict": "yes"}), "error tool-shape tools[0].tools[0].strict"),
        (namespace(*strict({})["tools"]), "error strict-keyword tools[0].tools[0].parameters"),
        (namespace(FUNCTION) | {"tool_choice": FUNCTION}, None),
        (
            items({"type": "additional_tools", "role": "developer", "tools": [{"type": "file_search"}]}),
            "error tool-shape input[0].tools[0].vector_store_ids",
        ),
        ({"tools": [{"type": "mcp", "server_label": "s"}]}, "error tool-shape tools[0].server_url"),
        (
            {"tools": [{"type": "file_search", "vector_store_ids": ["v"], "max_num_results": 51}]},
            "error out-of-range tools[0].max_num_results",
        ),
        ({"tools": [{"type": "bing_grounding"}]}, "warning unknown-value tools[0].type"),
        ({"tool_choice": "any"}, "error request-shape tool_choice"),
        (tool() | {"tool_choice": {"type": "image_generation"}}, "error tool-choice-unknown tool_choice"),
        (
            tool() | {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FUNCTION | {"name": "g"}]}},
            "error tool-choice-unknown tool_choice",
        ),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search_preview"}}, None),
        ({"text": {"format": {"type": "json_schema", "schema": OBJECT}}}, "error request-shape text.format.name"),
        ({"metadata": {"n": 1}}, "error request-shape metadata.n"),
        ({"max_output_tokens": 100.0}, None),
        ({"safety_identifier": "a" * 128}, None),
        ({"safety_identifier": "a" * 129}, "error value-too-long safety_identifier"),
        ({"reasoning": {"effort": "ultra"}, "model": "gpt-7"}, "warning effort-unsupported reasoning.effort"),
        (items(UPDATE | {"reasoning": {"effort": "minimal"}}), "error effort-unsupported input[0].reasoning.effort"),
        (items(UPDATE | {"reasoning": {"effort": "none"}}, USER, temperature=0), None),
        (items(UPDATE, USER, temperature=0, reasoning={"effort": "none"}), "error sampling-unsupported temperature"),
        ({"temperature": 0, **PREVIOUS}, "warning sampling-unsupported temperature"),
        ({"model": "gpt-5.2-chat-latest", "reasoning": {"effort": "medium"}}, None),
    ],
)
def test_fields_and_settings(body, expected):
    assert verdict(body) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("schema", "level"),
    [
        ({"anyOf": [STRING, {"type": "null"}], "default": None}, None),
        ({"$ref": "#"}, None),
        ({"enum": ["a"]}, None),
        (OBJECT | {"properties": {"not": STRING}, "required": ["not"]}, None),
        (STRING | {"pattern": r"\(?=[(?!]", "maxLength": 9}, None),
        (nested(9), None),
        (nested(10), "warning"),
        (OBJECT | {"minProperties": 1}, "warning"),
        (STRING | {"pattern": "(?<!a)b"}, "error"),
        ({"oneOf": [STRING]}, "error"),
        ({"type": "array", "items": STRING, "uniqueItems": True}, "error"),
        ({"type": "array", "items": {}}, "error"),
        ({"type": "text"}, "error"),
        ({"type": ["object", "null"], "properties": {}}, "error"),
        ({"$ref": "#/$defs/gone"}, "error"),
        ({"$ref": "#/properties/a"}, "error"),
        ({"$ref": "#", "description": "Itself."}, "error"),
        (OBJECT | {"required": ["a", "b"]}, "error"),
        ({"enum": list(range(1001))}, "error"),
        ({"const": "a" * 120_001}, "error"),
    ],
)
def test_the_subset_that_strict_mode_takes(schema, level):
    body = strict(schema)
    assert [line.split()[0] for line in verdict(body)] == ([level] if level else [])
    body["tools"][0]["strict"] = False
    assert verdict(body) == []


def test_a_tool_that_an_earlier_request_added_can_be_forced():
    adds = {"type": "configuration_update", "tools": {"add": [{"definition": FUNCTION}]}}
    history = [(items(adds, USER), Turn(id="resp_1"))]
    assert verdict(PREVIOUS | {"tool_choice": FUNCTION}, history=history) == []
    assert verdict(PREVIOUS | {"tool_choice": FUNCTION | {"name": "g"}}, history=history) == [
        "error tool-choice-unknown tool_choice"
    ]


@pytest.mark.parametrize(
    ("body", "url", "levels"),
    [
        ({"model": "gpt-4-prod", "reasoning": {"effort": "low"}}, AZURE, []),
        ({"model": "gpt-4-prod", "include": INCLUDE}, AZURE, []),
        ({"model": "gpt-5", "temperature": 0}, AZURE, ["warning"]),
        ({"model": None, "agent_reference": {"name": "a"}}, f"{FOUNDRY}/openai/v1/responses", []),
        ({"model": None}, f"{FOUNDRY}/agents/a/endpoint/protocols/openai/responses", []),
    ],
)
def test_azure_names_its_own_deployments_and_agents(body, url, levels):
    assert [line.split()[0] for line in verdict(body, url=url)] == levels
    assert [line.split()[0] for line in verdict(body)] == ["error"]


def test_what_the_server_issued_may_go_back_to_it_unchanged():
    odd = BARE | {"id": "item_1", "arguments": {"a": 1}, "novel": True}
    history = [(items(USER), Turn([odd]))]
    assert verdict(items(USER, odd, OUTPUT), history=history) == []
    assert verdict(items(USER, odd | {"role": "assistant"}, OUTPUT), history=history) == [
        "error unknown-parameter input[1].role"
    ]
    assert len(verdict(items(USER, odd, OUTPUT), history=history, url=AZURE)) == 3


@pytest.mark.parametrize("dump", [{}, {"exclude_none": True}, {"exclude_unset": True}, {"by_alias": True}])
def test_the_sdks_dumps_of_each_call_have_no_flaw_that_is_an_error(dump):
    response = build([reasoning(), "Hi", call("f"), *(issue(kind, n) for n, kind in enumerate(CLIENT_CALLS))], {}, 1)
    sent = [item.model_dump(**dump) for item in Response.construct(**response).output]
    errors = {line.split()[1] for line in verdict(items(*sent)) if line.startswith("error")}
    # A null `status` on reasoning is a real refusal.
    assert errors - {"reasoning-status"} == {"call-without-output"}
