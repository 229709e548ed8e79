import pytest
from calls import CLIENT_CALLS, issue, result_for
from hypothesis import given, settings
from hypothesis import strategies as st
from rule_examples import BARE, COMPACTION, OUTPUT, PREVIOUS, USER

from respkit import Model, Turn, User, build_request, check_request
from respkit.protocol.grammar import RESULTS, is_call, kind_of
from respkit.script import build, reasoning

CREATE = "https://api.openai.com/v1/responses"
COMPACT = f"{CREATE}/compact"


def found(body, level="error", **options):
    return [each.rule for each in check_request({"model": "gpt-6-sol"} | body, **options) if each.severity == level]


def converse(turns, model, thinks):
    """The last request of a conversation, and the exchanges before it."""
    entries, history = [User("Go")], []
    for number, kinds in enumerate(turns, 1):
        calls = [issue(kind, 100 * number + position) for position, kind in enumerate(kinds)]
        items = build([reasoning(), *calls] if thinks else calls, {}, number)["output"]
        turn = Turn(items, id=f"resp_{number}")
        history.append((build_request(model, entries), turn))
        entries += [turn, *map(result_for, calls)]
    return build_request(model, entries), history


@settings(max_examples=60)
@given(
    st.permutations(list(CLIENT_CALLS)),
    st.lists(st.lists(st.sampled_from(list(CLIENT_CALLS)), min_size=1, max_size=3), max_size=2),
    st.integers(1, len(CLIENT_CALLS) - 1),
    st.booleans(),
    st.booleans(),
    st.sampled_from([CREATE, COMPACT]),
)
def test_a_conversation_with_each_kind_of_call_needs_each_call_and_output(kinds, more, cut, encrypted, thinks, url):
    body, history = converse(
        [kinds[:cut], *more, kinds[cut:]], Model("gpt-6-sol", encrypted_reasoning=encrypted), thinks
    )
    assert found(body, url=url, history=history) == found(body, url=url) == []
    items = body["input"]
    for index, item in enumerate(items):
        rest = body | {"input": items[:index] + items[index + 1 :]}
        if kind_of(item) in RESULTS:
            assert found(rest, url=url, history=history) == ["call-without-output"]
        elif is_call(item):
            assert "output-without-call" in found(rest, url=url, history=history)


@pytest.mark.parametrize("url", [CREATE, COMPACT])
@pytest.mark.parametrize("kind", CLIENT_CALLS)
def test_a_call_on_the_server_needs_its_output_too(kind, url):
    body, history = converse([[kind]], "gpt-6-sol", thinks=False)
    answered = PREVIOUS | {"input": body["input"][-1:]}
    assert found(answered, url=url, history=history) == found(answered, "warning", url=url, history=history) == []
    assert found(PREVIOUS | {"input": [USER]}, url=url, history=history) == ["call-without-output"]


def test_an_output_is_an_orphan_only_if_all_of_the_history_is_known():
    body = {"input": [OUTPUT], **PREVIOUS}
    assert found(body, history=[({"input": "Hi"}, Turn(id="resp_1"))]) == ["output-without-call"]
    assert found(body, history=[({"previous_response_id": "resp_0"}, Turn(id="resp_1"))]) == found(body) == []


def test_an_async_call_can_be_answered_turns_later():
    first = ({"input": "Hi"}, Turn([BARE | {"async": True}], id="resp_0"))
    second = ({"previous_response_id": "resp_0"}, Turn(id="resp_1"))
    assert found({"input": [USER], "previous_response_id": "resp_0"}, history=[first]) == []
    assert found({"input": [OUTPUT], **PREVIOUS}, history=[first, second]) == []
    assert found({"input": [BARE | {"async": True}, USER]}) == []


def test_an_output_with_a_name_stands_alone():
    alone = {"type": "function_call_output", "output": "Rain."}
    assert (found({"input": [alone | {"name": "notify"}]}), found({"input": [alone]})) == ([], ["item-shape"])


@pytest.mark.parametrize(
    ("body", "history"),
    [
        ({"input": [BARE, {"type": "item_reference", "id": "fco_1"}]}, []),
        ({"input": [BARE, COMPACTION, USER]}, []),
        ({"input": [BARE], "tools": [{"type": "function", "name": "f", "async": True}]}, []),
        ({"input": [USER], "conversation": {"id": "conv_1"}}, [({"conversation": "conv_1"}, Turn([BARE]))]),
        ({"input": [{"type": "clock_call", "id": "clk_1", "call_id": "c"}]}, []),
    ],
)
def test_an_output_that_may_be_elsewhere_is_a_warning(body, history):
    assert (found(body, history=history), found(body, "warning", history=history)) == ([], ["call-without-output"])


def test_a_reference_counts_as_its_item():
    history = [({"input": "Hi"}, Turn([BARE | {"id": "fc_1"}]))]
    reference = {"type": "item_reference", "id": "fc_1"}
    assert found({"input": [reference, OUTPUT]}, history=history) == []
    assert found({"input": [reference]}, history=history) == ["call-without-output"]


def test_a_request_to_compact_gets_only_the_rules_that_hold_there():
    backend = "https://chatgpt.com/backend-api/codex/responses"
    assert found({"input": [USER]}, url=backend) == ["chatgpt-backend"]
    assert found({"input": [USER]}, url=f"{backend}/compact/?a=1") == []
    assert found({"input": [USER], "temperature": 0}, "warning", url=COMPACT) == ["unknown-parameter"]
