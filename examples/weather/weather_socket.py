"""The weather agent on a WebSocket. It chains its responses, so each request has only what is new."""

from openai import OpenAI
from weather_agent import TOOL, finished, run


def ask(question):
    request = {"input": [{"role": "user", "content": question}], "tool_choice": "required"}
    with OpenAI() as client, client.responses.connect(extra_query={"model": "smol"}) as connection:
        while True:
            connection.response.create(
                model="smol",
                tools=[TOOL],
                store=False,
                parallel_tool_calls=False,
                temperature=0,
                max_output_tokens=60,
                **request,
            )
            response = finished(connection)
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response.output_text
            outputs = [{"type": "function_call_output", "call_id": c.call_id, "output": run(c)} for c in calls]
            request = {"input": outputs, "previous_response_id": response.id, "tool_choice": "none"}
