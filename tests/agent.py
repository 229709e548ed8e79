"""A careful tool loop on the OpenAI SDK. The tests plant bugs in it through the BUG variable."""

import json
import os

from openai import AsyncOpenAI, OpenAI

BUG = os.environ.get("BUG")
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "name": "get_weather", "parameters": CITY, "strict": True}]


class NoAnswer(Exception):
    pass


def get_weather(city):
    return "21 C" if city == "Paris" else "unknown"


def request(history, **more):
    include = [] if BUG == "include" else ["reasoning.encrypted_content"]
    return {"model": "gpt-5", "input": history, "tools": TOOLS, "include": include, "stream": True} | more


def finished(events):
    for event in events:
        if event.type == "response.completed":
            return event.response
        if event.type in ("response.incomplete", "response.failed", "error"):
            raise NoAnswer(event.type)
    raise NoAnswer("The stream ended early.")


def advance(history, response):
    """Returns the answer, or None once the history has the results of the calls."""
    calls = [item for item in response.output if item.type == "function_call"]
    if not calls:
        return response.output_text
    items = [item for item in response.output if item.type in ("reasoning", "message", "function_call")]
    for item in (item.model_dump(exclude_none=True) for item in items):
        if BUG == "no ids":
            del item["id"]
        if not (BUG in ("no reasoning", "no ids") and item["type"] == "reasoning"):
            history.append(item)
    for call in calls:
        output = get_weather(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    return None


def ask(question="Weather in Paris?", client=None, **more):
    client, history, answer = client or OpenAI(), [{"role": "user", "content": question}], None
    while answer is None:
        with client.responses.create(**request(history, **more)) as events:
            answer = advance(history, finished(events))
    return answer


async def ask_async(question="Weather in Paris?", client=None):
    client, history, answer = client or AsyncOpenAI(), [{"role": "user", "content": question}], None
    while answer is None:
        events = await client.responses.create(**request(history))
        answer = advance(history, finished([event async for event in events]))
    return answer
