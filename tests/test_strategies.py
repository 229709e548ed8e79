import os
from random import Random

import pytest
from helpers import exchange
from hypothesis import find, given, settings

import respkit
from respkit import ProviderError, parse
from respkit.checks.streams import check_response
from respkit.fuzz.plan import Original, Use
from respkit.fuzz.quirk import HOSTS, QUIRKS, Effect, select
from respkit.protocol import sse
from respkit.script import call, reasoning, text
from respkit.strategies import faults, streams, variations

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
    rows = [row for row in corpus if row["expect"] and Original.can_alter(row["exchange"])]
    checked = 0
    for row in rows[:: int(os.environ.get("RESPKIT_STRIDE", 12))]:
        original, before = Original(row["exchange"]), row["exchange"].turn
        for use in (Use(0, quirk.name, n) for quirk in quirks for n in quirk.sweep):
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
    for sample in (SAMPLE, exchange(earlier, search, thinking, "Hi there")):
        if (result := Original(sample).alter([Use(0, name)])).uses:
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


@pytest.mark.parametrize("name", [q.name for q in select() if q.effect is not Effect.failure])
def test_what_openai_does_stays_consistent(name):
    assert [finding for finding in check_response(altered(name)[1].body) if finding.severity == "error"] == []


def test_unknown_names_get_the_nearest():
    with pytest.raises(ValueError, match="nearest are: null_usage"):
        streams(quirks=["nul_usage"])
    with pytest.raises(ValueError, match="nearest are: vllm"):
        streams(profile="vlm")
