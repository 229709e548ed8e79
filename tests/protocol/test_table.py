import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from calls import CLIENT_CALLS, issue
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from respkit import parse
from respkit.protocol import grammar, sse
from respkit.protocol.corrections import CORRECTIONS
from respkit.protocol.emitter import emit
from respkit.protocol.models import is_listed
from respkit.protocol.table import TABLE
from respkit.script import build, text

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "scripts/generate_table.py"))
HOSTED = [
    {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "rye"}},
    {"type": "file_search_call", "status": "completed", "queries": ["rye"]},
    {"type": "code_interpreter_call", "status": "completed", "code": "print(1)", "container_id": "c", "outputs": []},
    {"type": "image_generation_call", "status": "completed", "result": "AA=="},
    {"type": "mcp_call", "server_label": "s", "name": "f", "arguments": '{"a": 1}'},
    {"type": "mcp_list_tools", "server_label": "s", "tools": []},
]


@pytest.fixture(scope="module")
def installed():
    return GENERATOR["build"]()


def lacking(sdk):
    """What an SDK has and the table does not."""
    names = [f"model {name}" for name in sdk["models"] if not is_listed(name)]
    names += [f"event {name}" for name in sdk["events"] if name not in TABLE.events]
    for name, shape in sdk["shapes"].items():
        if name not in TABLE.shapes:
            names.append(f"type {name}")
        else:
            names += [f"field {name}:{key}" for key in shape["fields"] if key not in TABLE.shapes[name].fields]
    return names


def test_the_table_has_all_that_the_installed_sdk_has(installed):
    assert lacking(installed) == [], "Run scripts/generate, and give each new model its facts in protocol/models.py."


def test_what_a_newer_sdk_adds_is_named():
    shapes = {"item.dance_call": {"fields": {}}, "request": {"fields": {"model": {}, "mood": {}}}}
    newer = {"models": ["gpt-5", "gpt-9", "gpt-4.9"], "events": ["response.danced"], "shapes": shapes}
    assert lacking(newer) == [
        "model gpt-9",
        "model gpt-4.9",
        "event response.danced",
        "type item.dance_call",
        "field request:mood",
    ]


def test_the_file_is_what_the_script_writes(installed):
    if installed["sdk"] != TABLE.sdk:
        pytest.skip(f"The table is from openai {TABLE.sdk}.")
    assert GENERATOR["TARGET"].read_text("utf-8") == GENERATOR["render"](installed), "Run scripts/generate."


def test_each_correction_has_its_evidence():
    assert [correction.targets for correction in CORRECTIONS if not correction.evidence.strip()] == []


def test_the_grammar_names_only_events_of_the_table():
    assert [c.event for c in grammar.CHANNELS if c.field not in TABLE.events.get(f"{c.event}.done", ())] == []


def test_each_kind_of_call_that_the_client_runs_has_a_sample():
    assert grammar.ANSWERS.keys() == CLIENT_CALLS.keys()


def test_the_table_needs_neither_the_sdk_nor_pydantic():
    code = "import sys; from respkit import Client, check_request; print({'openai', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def own_events(events):
    """The types of the events between `added` and `done`, with a run of one type as one."""
    kinds = [event["type"] for event in events if "output_index" in event and "item" not in event]
    return [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]


@pytest.mark.parametrize("item", HOSTED + [issue(kind, 1) for kind in CLIENT_CALLS], ids=lambda item: item["type"])
def test_a_tools_events_are_the_sdks_and_parse_back(item):
    response = build([item], {}, 1)
    events = emit(response)
    assert parse(b"".join(map(sse.frame, events))).items == response["output"]
    for event in events[2:-1]:
        if "apply_patch" not in event["type"]:
            TypeAdapter(ResponseStreamEvent).validate_python(event)
    facts = TABLE.items[item["type"]]
    assert bool(own_events(events)) == bool(facts.stages or facts.streams)


def test_code_streams_between_its_progress_events():
    events = emit(build([HOSTED[2]], {}, 1))
    assert [kind.removeprefix("response.code_interpreter_call") for kind in own_events(events)] == [
        ".in_progress",
        "_code.delta",
        "_code.done",
        ".interpreting",
        ".completed",
    ]
    assert (events[2]["item"]["code"], "".join(event.get("delta", "") for event in events)) == ("", "print(1)")


def test_each_recorded_tool_gets_the_events_that_openai_sent(corpus):
    matched = set()
    for row in corpus:
        if row["host"] == "openai" and row["streamed"] and row["expect"] and "starting_after" not in row["url"]:
            recorded = [json.loads(line[5:]) for line in row["body"].split("\n") if line.startswith("data: {")]
            for done in (event for event in recorded if event["type"] == grammar.DONE):
                if done["item"]["type"] not in grammar.TEXT_ITEMS:
                    sent = own_events(event for event in recorded if event.get("output_index") == done["output_index"])
                    if sent and [kind for kind in sent if "partial" not in kind] == own_events(
                        emit({"output": [done["item"]]})
                    ):
                        matched.add(done["item"]["type"])
    assert matched >= {item["type"] for item in HOSTED} | {"shell_call", "shell_call_output", "apply_patch_call"}


def test_only_the_root_agent_answers_or_refuses():
    def made(*items):
        return parse(json.dumps(build(items, {}, 1)))

    root, branch = ({"agent": {"agent_name": name}} for name in ("/root", "/root/soil"))
    turn = made(text("Dry.") | branch, text("Water it.") | root)
    assert (turn.answer, turn.text) == ("Water it.", "Dry.Water it.")
    refusal = grammar.make_message(grammar.REFUSAL.make_part("No."))
    assert (made(refusal | branch, "Yes.").stop_reason, made(refusal | root).stop_reason) == ("stop", "refusal")


def test_a_call_in_the_servers_container_is_not_the_clients():
    hosted = issue("shell_call", 1) | {"environment": {"type": "container_reference", "container_id": "c"}}
    assert grammar.open_calls([hosted, issue("shell_call", 2)]) == [issue("shell_call", 2)]
