// The Vercel AI SDK's own tool loop. It reports an error through `onError`, and how it ended as `finishReason`.
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const result = streamText({
  model: openai("gpt-5.5"),
  prompt: "What is the capital of PotatoLand?",
  tools: {
    get_capital: tool({
      inputSchema: z.object({ country: z.string() }),
      execute: ({ country }) => (country === "PotatoLand" ? "Potato City" : "Unknown"),
    }),
  },
  stopWhen: stepCountIs(5),
  providerOptions: { openai: { store: false } },
  onError: ({ error }) => {
    console.error(`Error: ${String(error.message ?? JSON.stringify(error)).replaceAll("\n", " ")}`);
    process.exitCode = 1;
  },
});
console.log(await result.text, await result.finishReason);
