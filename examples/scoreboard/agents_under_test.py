"""One small, ordinary agent for each client, as its documentation would have you write it."""

import asyncio
import json
from functools import partial

MODEL = "gpt-5.5"
INSTRUCTIONS = "Say what you are about to do before you call a tool."
QUESTION = "What is the capital of PotatoLand?"
SCHEMA = {
    "type": "object",
    "properties": {"country": {"type": "string"}},
    "required": ["country"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "name": "get_capital", "parameters": SCHEMA, "strict": True}
REQUEST = {
    "model": MODEL,
    "instructions": INSTRUCTIONS,
    "tools": [TOOL],
    "include": ["reasoning.encrypted_content"],
}


def get_capital(country: str) -> str:
    """Look up the capital of a country."""
    return "Potato City" if country == "PotatoLand" else "Unknown"


def sdk_loop(respond):
    history = [{"role": "user", "content": QUESTION}]
    while True:
        response = respond(history)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        history += response.output
        for call in calls:
            output = get_capital(**json.loads(call.arguments))
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


def sdk_create():
    from openai import OpenAI

    def respond(history):
        for event in OpenAI().responses.create(input=history, stream=True, **REQUEST):
            if event.type == "response.completed":
                return event.response
        raise RuntimeError("The response did not complete.")

    return sdk_loop(respond)


def sdk_stream():
    from openai import OpenAI

    def respond(history):
        with OpenAI().responses.stream(input=history, **REQUEST) as stream:
            return stream.get_final_response()

    return sdk_loop(respond)


def sdk_socket():
    """The SDK's iterator, read to the terminal event."""
    from openai import OpenAI

    def respond(history):
        connection.response.create(input=history, **REQUEST)
        for event in connection:
            if event.type == "response.output_text.delta":
                said.append(event.delta)
            if event.type in ("error", "response.failed", "response.incomplete"):
                raise RuntimeError("The response did not complete.")
            if event.type == "response.completed":
                return [item.model_dump(exclude_none=True) for item in event.response.output]
        return []

    history = [{"role": "user", "content": QUESTION}]
    with OpenAI().responses.connect() as connection:
        while True:
            said = []
            history += (items := respond(history))
            calls = [item for item in items if item["type"] == "function_call"]
            if not calls:
                return "".join(said)
            for call in calls:
                output = get_capital(**json.loads(call["arguments"]))
                history.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})


def agents_sdk(socket=False):
    from agents import Agent, OpenAIResponsesModel, OpenAIResponsesWSModel, Runner, function_tool
    from openai import AsyncOpenAI

    async def main():
        model = (OpenAIResponsesWSModel if socket else OpenAIResponsesModel)(MODEL, AsyncOpenAI())
        agent = Agent(name="Atlas", instructions=INSTRUCTIONS, model=model, tools=[function_tool(get_capital)])
        result = Runner.run_streamed(agent, QUESTION)
        try:
            async for _ in result.stream_events():
                pass
        finally:
            await model.close()
        return result.final_output

    return asyncio.run(main())


def pydantic_ai(socket=False):
    from pydantic_ai import Agent

    async def ignore(context, events):
        async for _ in events:
            pass

    settings = {"openai_transport": "websocket"} if socket else {}
    agent = Agent(f"openai-responses:{MODEL}", instructions=INSTRUCTIONS, tools=[get_capital], model_settings=settings)
    return asyncio.run(agent.run(QUESTION, event_stream_handler=ignore)).output


def langchain():
    """With a base URL of its own. Only on the default one does it check that a stream has ended."""
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    gateway = "http://127.0.0.1:4000/v1"
    model = ChatOpenAI(
        model=MODEL, base_url=gateway, use_responses_api=True, streaming=True, include=REQUEST["include"]
    )
    agent = create_agent(model, [get_capital], system_prompt=INSTRUCTIONS)
    return agent.invoke({"messages": [{"role": "user", "content": QUESTION}]})["messages"][-1].text


def litellm():
    """Through its bridge from Chat Completions."""
    import litellm

    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": "get_capital", "parameters": SCHEMA, "strict": True}}]
    while True:
        chunks = list(litellm.completion(f"openai/responses/{MODEL}", messages, tools=tools, stream=True))
        if any(chunk.choices[0].finish_reason == "length" for chunk in chunks):
            raise RuntimeError("The response was cut short.")
        message = litellm.stream_chunk_builder(chunks).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            output = get_capital(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})


def respkit_client(socket=False):
    from respkit import Client, Model

    with Client(Model(MODEL, encrypted_reasoning=True), websocket=socket) as client:
        return client.run(QUESTION, [get_capital], instructions=INSTRUCTIONS).answer


agents_socket = partial(agents_sdk, socket=True)
pydantic_socket = partial(pydantic_ai, socket=True)
respkit_socket = partial(respkit_client, socket=True)
