import json
import os
from random import Random

import pytest
from helpers import exchange
from hypothesis import find, given, settings

import respkit
from respkit import ProviderError, parse
from respkit.catalogue import in_force
from respkit.checks.streams import check_response
from respkit.protocol import sse
from respkit.quirks import Effect
from respkit.quirks.altering import Original, can_alter
from respkit.quirks.definition import HOSTS
from respkit.quirks.plan import Use
from respkit.script import call, reasoning, text
from respkit.strategies import faults, streams, variations
from respkit.traffic import Exchange

QUIRKS, select = in_force().quirks, in_force().select
SAMPLE = exchange({}, reasoning("Think."), text("Héllo there", phase="final_answer"), call("f", a=1), call("g", b=2))


def agrees(case):
    if case.expected.error:
        with pytest.raises(ProviderError) as caught:
            parse(iter(case.chunks))
        assert type(caught.value) is case.expected.error
    else:
        assert case.expected.differences(parse(iter(case.chunks))) == {}


@settings(max_examples=int(os.environ.get("RESPKIT_STREAMS", 1500)))
@given(streams(profile="all", failures=True))
def test_the_parser_agrees_with_generated_streams(case):
    agrees(case)


@given(faults(SAMPLE, profile="all"))
def test_the_parser_agrees_with_an_altered_recording(case):
    agrees(case)


@given(variations(SAMPLE.response.body, profile="all"))
def test_a_variation_keeps_the_meaning(case):
    assert (case.expected.text, case.expected.function_calls) == ("Héllo there", SAMPLE.turn.function_calls)


def test_the_corpus_keeps_its_meaning_under_each_variation(corpus):
    quirks = [quirk for quirk in select("all") if quirk.effect is Effect.same]
    rows = [row for row in corpus if row["expect"] and can_alter(row["exchange"])]
    checked = 0
    for row in rows[:: int(os.environ.get("RESPKIT_STRIDE", 12))]:
        original, before = Original(row["exchange"], QUIRKS), row["exchange"].turn
        for use in (Use(1, quirk, form) for quirk in quirks for form in quirk.forms):
            if (altered := original.alter([use])).uses:
                turn = parse(iter(altered.response.chunks()))
                for name in ("text", "function_calls", "usage", "stop_reason"):
                    assert getattr(turn, name) == getattr(before, name), (row["source"], use)
                checked += 1
    print(checked)
    assert checked > 1000


def test_a_failure_shrinks_to_a_few_events():
    case = find(streams(), lambda case: case.expected.function_calls, random=Random(0))
    assert case.quirks == []
    assert len(sse.events(b"".join(case.chunks))) <= 7


def test_differences_names_what_a_parser_got_wrong():
    case = find(streams(), lambda case: case.expected.text, random=Random(0))
    assert set(case.expected.differences(respkit.Turn(usage=case.expected.usage))) == {"text", "answer"}


@given(case=streams())
def test_a_case_is_an_answer_and_the_session_is_rewound(respkit_session, case):
    respkit_session.script(case)
    with respkit.Client("gpt-5") as client:
        assert client.respond("Hi").text == case.expected.text
    assert len(respkit_session.requests) == 1


def altered(name):
    search = {"type": "web_search_call", "status": "completed", "action": {}}
    earlier = {"input": [call("f", a=1) | {"call_id": "c"}]}
    thinking = reasoning() | {"content": [{"type": "reasoning_text", "text": "Hm"}]}
    loose = {"tools": [{"type": "function", "name": "f", "strict": False}], "stream": False, "background": True}
    samples = [SAMPLE, exchange(earlier, search, thinking, "Hi there"), exchange(loose, call("f", a=1))]
    for body in ({"previous_response_id": "resp_0", "stream_id": "a"}, {"generate": False}, {"type": "response.steer"}):
        samples.append(exchange(body, "Hi", url="wss://api.openai.com/v1/responses"))
    for sample in samples:
        if (result := Original(sample, QUIRKS).alter([Use(1, QUIRKS[name])])).uses:
            return sample.response, result.response
    raise AssertionError(f"{name} applies to no sample")


@pytest.mark.parametrize("name", QUIRKS)
def test_each_quirk_changes_the_wire_and_is_described(name):
    before, after = altered(name)
    quirk = QUIRKS[name]
    assert after != before
    assert quirk.about.endswith(".") and quirk.should and quirk.senders
    assert set(quirk.hosts) <= {*HOSTS, "any network"}


@pytest.mark.parametrize("name", [name for name, quirk in QUIRKS.items() if quirk.grade == "broken"])
def test_the_stream_rules_flag_each_broken_quirk(name):
    before, after = altered(name)
    assert check_response(before.body) == []
    assert any(finding.severity == "error" for finding in check_response(after.body))


@pytest.mark.parametrize(
    "name", [q.name for q in select() if q.effect is not Effect.failure and q.group != "afterwards"]
)
def test_what_openai_does_stays_consistent(name):
    assert [finding for finding in check_response(altered(name)[1].body) if finding.severity == "error"] == []


def test_unknown_names_get_the_nearest():
    with pytest.raises(ValueError, match="nearest are: null_usage"):
        streams(quirks=["nul_usage"])
    with pytest.raises(ValueError, match="nearest are: vllm"):
        streams(profile="vlm")


def alter(sample, case):
    return Exchange(sample.request, Original(sample, QUIRKS).alter(in_force().plan(case)).response)


@pytest.mark.parametrize(
    ("item", "read"),
    [
        ({"type": "custom_tool_call", "name": "sql", "input": "DELETE FROM t WHERE a = 1"}, lambda i: i["input"]),
        (
            {"type": "shell_call", "action": {"commands": ["ls", "rm -r /tmp/old"]}},
            lambda i: i["action"]["commands"][1],
        ),
        ({"type": "local_shell_call", "action": {"command": ["rm", "/tmp/old"]}}, lambda i: i["action"]["command"][1]),
        ({"type": "apply_patch_call", "operation": {"diff": "-old\n+new"}}, lambda i: i["operation"]["diff"]),
    ],
)
def test_each_kind_of_call_can_be_cut(item, read):
    (cut,) = alter(exchange({}, item), "cut_arguments").turn.items
    assert read(item).startswith(read(cut)) and read(item) != read(cut)
    assert (cut["status"], bool(cut["call_id"])) == ("incomplete", True)


def test_arguments_go_wrong_only_for_a_tool_that_is_not_strict():
    def arguments(name, **tool):
        sample = exchange({"tools": [{"type": "function", "name": "f", **tool}]}, call("f", a=1, b=2))
        return alter(sample, name).turn.function_calls[0].arguments

    assert arguments("missing_argument", strict=False) == {"a": 1}
    assert len(arguments("extra_argument", strict=False)) == 3
    assert arguments("missing_argument") == arguments("extra_argument", strict=True) == {"a": 1, "b": 2}


def test_parallel_calls_come_in_any_legal_order():
    sample = exchange({}, call("f", a=1), call("g", b=2), call("h", c=3))
    closings = set()
    for form in range(150):
        mixed = alter(sample, f"interleaved_calls@{form}")
        events = sse.events(mixed.response.body)
        closings.add(tuple(event["output_index"] for event in events if event["type"] == "response.output_item.done"))
        assert mixed.turn.items == sample.turn.items
        assert [found for found in check_response(mixed.response.body) if found.severity == "error"] == []
    assert len(closings) == 6


@pytest.mark.parametrize("case", ["null_usage", "unknown_item", "message_parts", "cut_text"])
def test_a_quirk_keeps_the_events_of_what_it_does_not_name(case):
    sample = exchange({}, {"type": "novel_call", "status": "completed"}, "It is 42, I think.")
    progress = {"type": "response.novel_call.working", "output_index": 0, "item_id": sample.turn.items[0]["id"]}
    sample.response.frames.insert(3, sse.frame(progress))
    changed = alter(Exchange(sample.request, sample.response), case)
    (kept,) = (event for event in sse.events(changed.response.body) if event["type"] == progress["type"])
    assert changed.turn.items[kept["output_index"]]["type"] == "novel_call"


@pytest.mark.parametrize("stream", [True, False])
def test_any_text_can_be_scripted(stream):
    words = "a\ud83d b\x00 \u2028 \U0001f600"
    body = exchange({"stream": stream}, words, call("f", a=words)).response.body.decode()
    response = json.loads(body.rpartition("data: ")[2])
    message, made = response.get("response", response)["output"]
    assert message["content"][0]["text"] == json.loads(made["arguments"])["a"] == words
