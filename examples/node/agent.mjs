// A two-turn tool call on the official Node SDK. With --naive it never checks how a response ended.
import OpenAI from "openai";

const naive = process.argv.includes("--naive");
const client = new OpenAI();
const city = { type: "string", enum: ["Paris", "Rome"] };
const parameters = { type: "object", properties: { city }, required: ["city"], additionalProperties: false };
const input = [{ role: "user", content: "What is the weather in Paris?" }];

async function turn() {
  const first = input.length === 1;
  const stream = await client.responses.create({
    model: "smol",
    input,
    tools: [{ type: "function", name: "get_weather", strict: true, parameters }],
    include: ["reasoning.encrypted_content"],
    store: false,
    stream: true,
    tool_choice: first ? "required" : "none",
    parallel_tool_calls: false,
    temperature: 0,
    max_output_tokens: 200,
    chat_template_kwargs: { enable_thinking: first },
  });
  const items = [];
  for await (const event of stream) {
    if (event.type === "response.output_item.done") items.push(event.item);
    if (event.type === "response.completed") return items;
  }
  if (naive) return items;
  throw new Error("The response did not complete.");
}

for (;;) {
  const items = await turn();
  const calls = items.filter((item) => item.type === "function_call");
  if (calls.length === 0) {
    const parts = items.filter((item) => item.type === "message").flatMap((item) => item.content);
    console.log(parts.map((part) => part.text ?? part.refusal).join(""));
    break;
  }
  input.push(...items);
  for (const call of calls) {
    const output = JSON.parse(call.arguments).city === "Paris" ? "21 C and sunny" : "no data";
    input.push({ type: "function_call_output", call_id: call.call_id, output });
  }
}
