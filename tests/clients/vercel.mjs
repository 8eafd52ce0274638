// A tool loop in the Vercel AI SDK, for the provider and model that the arguments name.
import { anthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { execSync } from "node:child_process";
import { z } from "zod";

const google = createGoogleGenerativeAI({ baseURL: process.env.GOOGLE_GEMINI_BASE_URL });
const [provider, model] = process.argv.slice(-2);
const bash = tool({
  inputSchema: z.object({ command: z.string() }),
  execute: ({ command }) => execSync(command, { cwd: process.env.HOME, encoding: "utf8" }),
});
const result = streamText({
  model: { anthropic, google, openai }[provider](model),
  prompt: "Count.",
  tools: { bash },
  stopWhen: stepCountIs(100),
});
console.log(await result.text);
