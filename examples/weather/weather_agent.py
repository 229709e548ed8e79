"""A small tool-calling agent on the OpenAI SDK, written with care, and a naive twin."""

import json

from openai import OpenAI

TOOL = {
    "type": "function",
    "name": "get_weather",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}


class NoAnswer(Exception):
    pass


def get_weather(city):
    return {"Paris": "21 C and sunny", "Rome": "28 C and dry"}.get(city, "no data")


def stream_turn(client, history):
    first = len(history) == 1
    return client.responses.create(
        model="smol",
        input=history,
        tools=[TOOL],
        include=["reasoning.encrypted_content"],
        store=False,
        stream=True,
        # The demo's model is tiny. It needs to be told when to think and when to call.
        tool_choice="required" if first else "none",
        parallel_tool_calls=False,
        temperature=0,
        max_output_tokens=200,
        extra_body={"chat_template_kwargs": {"enable_thinking": first}},
    )


def ask(question):
    history = [{"role": "user", "content": question}]
    with OpenAI() as client:
        while True:
            response = finished(stream_turn(client, history))
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response.output_text
            history += [item.model_dump(exclude_none=True) for item in response.output]
            history += [{"type": "function_call_output", "call_id": c.call_id, "output": run(c)} for c in calls]


def finished(stream):
    for event in stream:
        if event.type == "response.completed":
            return event.response
        if event.type in ("response.incomplete", "response.failed", "error"):
            raise NoAnswer(event.type)
    raise NoAnswer("the stream ended early")


def run(call):
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return "Error: the arguments are not JSON."
    return get_weather(**arguments)


def ask_naively(question):
    """It passes on the recording. It never looks at how a response ended."""
    history = [{"role": "user", "content": question}]
    with OpenAI() as client:
        while True:
            items = [e.item for e in stream_turn(client, history) if e.type == "response.output_item.done"]
            calls = [item for item in items if item.type == "function_call"]
            if not calls:
                parts = [part for item in items if item.type == "message" for part in item.content]
                return "".join(part.text for part in parts if part.type == "output_text")
            history += [item.model_dump(exclude_none=True) for item in items]
            for call in calls:
                output = get_weather(**json.loads(call.arguments))
                history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
