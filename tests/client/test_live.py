"""The project's own live test. `pytest tests/client/test_live.py --respkit-live` runs it."""

import pytest

from respkit import Client, Model, ToolResult, User

CITY = {"type": "string", "enum": ["Paris", "Rome"]}
SCHEMA = {"type": "object", "properties": {"city": CITY}, "required": ["city"], "additionalProperties": False}
TOOL = {"type": "function", "name": "get_weather", "parameters": SCHEMA, "strict": True}


@pytest.mark.respkit_live
def test_a_tool_call_its_continuation_and_a_follow_up(respkit_model, respkit_session):
    # llama.cpp's tiny model thinks only when it is told to.
    thinking = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": True}} if respkit_model == "smol" else {}
    history = [User("What is the weather in Paris?")]
    with Client(Model(respkit_model, encrypted_reasoning=True)) as client:
        first = client.respond(history, tools=[TOOL], tool_choice="required", parallel_tool_calls=False, **thinking)
        assert [call.arguments for call in first.function_calls] == [{"city": "Paris"}]
        history += [first, ToolResult(first.function_calls[0].call_id, "21 C and sunny")]
        history += [client.respond(history, tools=[TOOL], tool_choice="none", max_output_tokens=2000)]
        assert history[-1].text
        assert client.respond([*history, User("Thank you.")], max_output_tokens=2000).text
    issued = [thought.encrypted_content for thought in first.reasoning if thought.encrypted_content]
    for request in respkit_session.requests[1:]:
        sent = [item["encrypted_content"] for item in request.json["input"] if item.get("type") == "reasoning"]
        assert sent[: len(issued)] == issued
