// A tool loop on openai-node's `stream()` helper.
import OpenAI from "openai";

const client = new OpenAI();
const properties = { country: { type: "string" } };
const parameters = { type: "object", properties, required: ["country"], additionalProperties: false };
const tools = [{ type: "function", name: "get_capital", strict: true, parameters }];
const input = [{ role: "user", content: "What is the capital of PotatoLand?" }];

for (;;) {
  const stream = client.responses.stream({ model: "gpt-5.5", input, tools, include: ["reasoning.encrypted_content"] });
  const response = await stream.finalResponse();
  if (response.status !== "completed") throw new Error(`The response is ${response.status}.`);
  const calls = response.output.filter((item) => item.type === "function_call");
  if (calls.length === 0) {
    console.log(response.output_text);
    break;
  }
  input.push(...response.output.map(({ parsed_arguments, ...item }) => item));
  for (const call of calls) {
    const output = JSON.parse(call.arguments).country === "PotatoLand" ? "Potato City" : "Unknown";
    input.push({ type: "function_call_output", call_id: call.call_id, output });
  }
}
