import json

import pytest
from helpers import completed, event, stream
from hypothesis import given, settings
from hypothesis import strategies as st
from odd_values import KEYS, WORDS, anything

import respkit
from respkit import ContextOverflow, Parser, ProviderError, RateLimited, StreamEnded, Usage, parse
from respkit.protocol import grammar
from respkit.script import call, reasoning, refusal, text


def added(index, item):
    return event("output_item.added", output_index=index, item=item)


def done(index, item):
    return event("output_item.done", output_index=index, item=item)


def arguments(index, delta):
    return event("function_call_arguments.delta", output_index=index, delta=delta)


def fc(name, given="", **more):
    return call(name, given) | {"call_id": f"call_{name}"} | more


def deltas(*events):
    return [(delta.kind, delta.text) for delta in Parser().feed(stream(*events))]


def test_the_public_names_load():
    assert all(getattr(respkit, name) for name in respkit.__all__)


@pytest.mark.parametrize("size", [None, 7, 61])
def test_the_corpus_meets_each_expectation(corpus, size):
    rows = [row for row in corpus if row["expect"]]
    for row in rows:
        body = row["body"].encode()
        turn = parse((body[at : at + size] for at in range(0, len(body), size)) if size else body)
        assert row["expect"] == {
            "text": turn.text,
            "function_calls": [
                {"call_id": c.call_id, "name": c.name, "arguments": c.arguments} for c in turn.function_calls
            ],
            "usage": {name: getattr(turn.usage, name) for name in row["expect"]["usage"]},
            "ending": "complete" if turn.stop_reason in ("stop", "tool_use") else turn.stop_reason,
        }, row["source"]
    assert len(rows) > 1600


def test_a_listener_hears_all_the_text_of_the_corpus_once(corpus):
    for row in (row for row in corpus if row["expect"] and row["streamed"]):
        heard = [delta.text for delta in Parser().feed(row["body"]) if delta.kind in ("text", "refusal")]
        # Some fixtures were shortened by hand, so their deltas do not add up.
        assert "".join(heard) == row["expect"]["text"] or row["provenance"] == "fixture", row["source"]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_sse_follows_whatwg_byte_by_byte(newline):
    body = (
        (
            "\ufeff: hi\n\nretry: 5\n\nevent: ping\n\ndata\n\n\n"
            'id: 1\ndata:{"type":\ndata: "response.output_text.delta",'
            '"delta":"a\u2028é"}\n\nevent: response.completed\ndata: {"response":{}}\n\ndata: [DONE]\n\n'
        )
        .encode()
        .replace(b"\n", newline)
    )
    assert parse(body).text == parse(bytes([byte]) for byte in body).text == "a\u2028é"


def test_an_event_with_no_blank_line_after_it_does_not_count():
    with pytest.raises(StreamEnded):
        parse(stream(completed())[:-1])


def test_invalid_utf8_is_replaced():
    assert (
        parse(b'data: {"type":"response.output_text.delta","delta":"\xff"}\n\n' + stream(completed())).text == "\ufffd"
    )


def test_summary_and_raw_thinking_stay_apart():
    events = [event("reasoning_summary_text.delta", delta="short"), event("reasoning_text.delta", delta="long")]
    assert deltas(*events) == [("summary", "short"), ("thinking", "long")]
    (thought,) = parse(stream(*events, completed())).reasoning
    assert (thought.summary, thought.text) == ("short", "long")


def test_each_call_has_its_own_buffer():
    opened = [added(0, fc("a")), added(1, fc("b"))]
    turn = parse(stream(*opened, arguments(0, '{"x"'), arguments(1, '{"y":2}'), arguments(0, ":1}"), completed()))
    assert [(c.name, c.arguments) for c in turn.function_calls] == [("a", {"x": 1}), ("b", {"y": 2})]
    assert turn.stop_reason == "tool_use"


def test_the_final_value_wins_and_its_rest_is_heard_once():
    whole = fc("a", '{"x":1}')
    events = [
        added(0, fc("a")),
        arguments(0, '{"x"'),
        event("function_call_arguments.done", output_index=0, arguments='{"x":1}'),
    ]
    assert deltas(*events, done(0, whole), completed(output=[whole])) == [("arguments", '{"x"'), ("arguments", ":1}")]
    assert parse(stream(*events, done(0, fc("a", '{"x":2}')), completed())).function_calls[0].arguments == {"x": 2}


def test_an_empty_final_value_erases_nothing():
    events = [
        added(0, fc("a")),
        arguments(0, '{"x":1}'),
        event("function_call_arguments.done", output_index=0, arguments=""),
    ]
    events += [done(0, fc("a")), event("output_text.delta", output_index=1, delta="Hi"), done(1, text(""))]
    turn = parse(stream(*events, completed(output=[fc("a"), text("")])))
    assert (turn.function_calls[0].arguments, turn.text) == ({"x": 1}, "Hi")


def test_the_first_terminal_event_ends_the_turn():
    turn = parse(stream(completed(output=[text("Hi")]), event("output_text.delta", delta="!"), {"type": "error"}))
    assert turn.text == "Hi"


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ({"output": [fc("a"), refusal("No.")]}, "refusal"),
        ({"output": [fc("a")], "status": "incomplete"}, "length"),
        ({"output": [fc("a")], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "refusal"),
        ({"output": [fc("a"), {"type": "function_call_output", "call_id": "call_a", "output": "x"}]}, "stop"),
        ({"output": [{"type": "web_search_call"}]}, "stop"),
        ({"output": [{"type": "custom_tool_call", "call_id": "c"}]}, "tool_use"),
    ],
)
def test_stop_reasons(response, reason):
    for turn in (parse(stream(completed(**response))), parse(json.dumps(response))):
        assert turn.stop_reason == reason
        assert bool(turn.error_message) == (reason == "refusal")


@pytest.mark.parametrize(
    ("given", "status", "expected"),
    [
        ("", "completed", {}),
        ("", "incomplete", {"__partial_json": ""}),
        ("[1]", "completed", {"__partial_json": "[1]"}),
    ],
)
def test_arguments_that_are_no_object(given, status, expected):
    assert parse(stream(completed(output=[fc("a", given, status=status)]))).function_calls[0].arguments == expected


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (None, Usage()),
        ({"input_tokens": 9, "output_tokens": None, "input_tokens_details": None}, Usage(9)),
        (
            {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 3, "cache_write_tokens": 2}},
            Usage(5, 0, 3, 2),
        ),
        ({"input_tokens": 1, "input_tokens_details": {"cached_tokens": 3}}, Usage(0, 0, 3)),
    ],
)
def test_usage(usage, expected):
    assert parse(stream(completed(usage=usage))).usage == expected


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"type": "too_many_requests", "message": "Too many tokens in the context"}, RateLimited),
        ({"code": "no_capacity"}, RateLimited),
        ({"code": "rate_limit_exceeded"}, RateLimited),
        ({"code": "context_length_exceeded"}, ContextOverflow),
        ({"code": "insufficient_quota"}, ProviderError),
    ],
)
def test_errors_carry_the_partial_turn(fields, kind):
    start = event("output_text.delta", delta="So far")
    for ending in ({"type": "error", "error": fields}, event("failed", response={"error": fields})):
        with pytest.raises(ProviderError) as caught:
            parse(stream(start, ending))
        assert (type(caught.value), caught.value.turn.text) == (kind, "So far")


@pytest.mark.parametrize("body", ['{"error":{"message":"No."}}', '{"code":"x","error":"No."}', '{"detail":"No."}'])
def test_a_refused_request_in_each_layout(body):
    with pytest.raises(ProviderError, match=r"^No\.$"):
        parse(body)


@pytest.mark.parametrize(
    ("message", "seconds"), [("try again in 20ms", 0.02), ("Try again in 1m2.5s.", 62.5), ("Wait", None)]
)
def test_the_delay_in_a_message(message, seconds):
    with pytest.raises(RateLimited) as caught:
        parse(stream({"type": "error", "code": "rate_limit_exceeded", "message": message}))
    assert caught.value.retry_after == seconds


def test_reasoning_comes_from_done_and_remembers_the_rest():
    def thought(blob):
        return reasoning(blob=blob) | {"id": "rs_1"}

    rest = [fc("a", id="fc_1"), reasoning() | {"id": "rs_2"}, text("Hi") | {"id": "msg_1"}]
    turn = parse(
        stream(added(0, thought("a")), done(0, thought("d")), completed(output=[thought("t"), *rest])), origin="azure"
    )
    first, second = turn.reasoning
    assert (first.encrypted_content, first.origin, first.summary) == ("d", "azure", "")
    assert (first.followers, second.followers) == (["fc_1"], ["msg_1"])
    assert {(seen.event, seen.blob) for seen in turn.sightings} == {("added", "a"), ("terminal", "t")}


def test_the_answer_has_no_commentary_and_unknown_items_are_kept():
    items = [text("Looking. ", phase="commentary"), {"type": "novel", "x": [1]}, text("Done.", phase="final_answer")]
    turn = parse(stream({"type": "keepalive"}, *(done(index, item) for index, item in enumerate(items)), completed()))
    assert (turn.text, turn.answer, turn.items) == ("Looking. Done.", "Done.", items)


kinds = st.sampled_from([grammar.ADDED, grammar.DONE, *WORDS])
events = st.builds(
    lambda kind, fields: fields | {"type": kind}, kinds, st.dictionaries(st.sampled_from(KEYS), anything)
)


@settings(max_examples=300)
@given(st.lists(st.binary() | events.map(stream) | anything.map(lambda value: json.dumps(value).encode())))
def test_only_our_own_errors_come_out(chunks):
    try:
        turn = parse(iter(chunks))
    except ProviderError as error:
        turn = error.turn
    assert isinstance(turn.text + turn.answer, str)
    assert all(isinstance(each.arguments, dict) for each in turn.function_calls)
    assert all(isinstance(each.summary, str) for each in turn.reasoning)


def test_deep_nesting_is_no_crash():
    with pytest.raises(StreamEnded):
        parse(b"data: " + b"[" * 100_000 + b"\n\n")
