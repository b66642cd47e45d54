// The APIs that have no compaction of their own: chat completions, Google and Bedrock.

import { crc32 } from "node:zlib";
import { asksForSummary, countTokens, demand } from "./provider.js";
import { refusal } from "./responses.js";
import { demandBound, extend, signsThinking } from "./thinking.js";

/** `pairs` gives a message's calls and results, each of which must be answered before anything else is said. */
function format({ conversation, head, pairs, stream, sign = () => undefined, ...overrides }) {
  const roleOf = (message) => {
    if (pairs(message)[1].length > 0) return "tool";
    return message.role === "user" ? "user" : "assistant";
  };
  return {
    refusal,
    ...overrides,
    outline: (body) => ({
      roles: conversation(body).map(roleOf),
      offersTools: Object.keys(head(body)[0] ?? {}).length > 0,
    }),
    classify: ({ body }) => (asksForSummary(JSON.stringify(conversation(body).at(-1))) ? "summary" : "turn"),
    async serve(provider, request, out) {
      const open = [];
      for (const [calls, results] of conversation(request.body).map(pairs)) {
        demand(results.length > 0 || open.length === 0, "a call has no result");
        for (const result of results) demand(open.shift() === result, "a result has no call");
        open.push(...calls);
      }
      demand(open.length === 0, "a call has no result");
      const [tools, prompt] = head(request.body);
      Object.assign(request, { hasTools: Boolean(tools), hasPrompt: Boolean(prompt) });
      const signature = sign(request.body);
      const json = (part) => JSON.stringify(part ?? null).replaceAll(/,\{"cachePoint":\{[^}]*\}\}/g, "");
      const units = [tools, prompt, ...conversation(request.body)].map((part) => ({ json: json(part) }));
      provider.count(request, [request.path, request.body.model], units);
      await provider.think(request, () => {});
      if (request.fault?.event) {
        request.refused = "in-stream";
        return out.event(request.fault.event);
      }
      const answer = await provider.answer(request);
      const calls = (answer.calls ?? []).map((call) => ({ ...call, id: provider.id("call") }));
      stream(out, request, { ...answer, calls, signature, output: countTokens(JSON.stringify(answer)) }, provider);
    },
  };
}

/** Checks the thinking that a gateway would pass on to Claude, and returns the signature for the next. */
function signThroughGateway({ model, tools = [], messages }) {
  if (!signsThinking(model)) return undefined;
  let fingerprint = extend("", tools);
  for (const [index, { role, content, tool_calls: calls, reasoning_details: thoughts = [] }] of messages.entries()) {
    for (const { signature } of thoughts) demandBound(signature === fingerprint, `messages.${index}.content.0`);
    const text = Array.isArray(content) ? content.map((part) => part.text).join("") : content;
    fingerprint = extend(fingerprint, [role, text, calls]);
  }
  return fingerprint;
}

export const chat = format({
  sign: signThroughGateway,
  refusal(error, request) {
    if (!signsThinking(request.body.model)) return refusal(error, request);
    const raw = JSON.stringify({ type: "error", error: { type: "invalid_request_error", message: error.message } });
    return { error: { code: error.status, message: "Provider returned error", metadata: { raw } } };
  },
  deltas: (content) => ({ opening: [], delta: { choices: [{ index: 0, delta: { content } }] } }),
  conversation: (body) => body.messages.filter(({ role }) => !/system|developer/.test(role)),
  head: (body) => [body.tools, body.messages.find(({ role }) => /system|developer/.test(role))],
  pairs: (message) => [
    (message.tool_calls ?? []).map(({ id }) => id),
    message.tool_call_id ? [message.tool_call_id] : [],
  ],
  stream(out, request, { text, thinking, signature, calls, stop, output }, provider) {
    const toolCall = ({ id, name, arguments: args }, index) => ({
      index,
      id,
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    });
    const delta = { role: "assistant", content: text, tool_calls: calls.length ? calls.map(toolCall) : undefined };
    delta.reasoning_content = thinking;
    if (signature)
      delta.reasoning_details = [
        { type: "reasoning.text", text: "Next step.", signature, format: "anthropic-claude-v1" },
      ];
    const counts = provider.report({ tokens: request.tokens, cached: request.cached, output }, request);
    const usage = counts && {
      prompt_tokens: counts.tokens,
      completion_tokens: counts.output,
      prompt_tokens_details: { cached_tokens: counts.cached },
    };
    out.event({
      choices: [{ index: 0, delta, finish_reason: stop ? "length" : calls.length ? "tool_calls" : "stop" }],
      usage,
    });
    out.raw("data: [DONE]\n\n");
  },
});

export const google = format({
  conversation: (body) => body.contents,
  head: (body) => [body.tools, body.systemInstruction],
  pairs: ({ parts }) =>
    ["functionCall", "functionResponse"].map((key) => parts.flatMap((part) => part[key]?.name ?? [])),
  stream(out, { tokens, cached }, { text, calls, stop, output }) {
    const parts = [
      ...(text === undefined ? [] : [{ text }]),
      ...calls.map(({ name, arguments: args }) => ({ functionCall: { name, args } })),
    ];
    out.event({
      candidates: [{ content: { role: "model", parts }, finishReason: stop ? "MAX_TOKENS" : "STOP" }],
      usageMetadata: {
        promptTokenCount: tokens,
        cachedContentTokenCount: cached,
        candidatesTokenCount: output,
        totalTokenCount: tokens + output,
      },
    });
  },
});

/** One message of AWS's binary event stream. */
function frame(type, payload) {
  const word = (number) => Buffer.from(number.toString(16).padStart(8, "0"), "hex");
  const header = ([name, value]) =>
    Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
  const headers = Buffer.concat(Object.entries({ ":event-type": type, ":message-type": "event" }).map(header));
  const body = Buffer.from(JSON.stringify(payload));
  const prelude = Buffer.concat([word(16 + headers.length + body.length), word(headers.length)]);
  const message = Buffer.concat([prelude, word(crc32(prelude)), headers, body]);
  return Buffer.concat([message, word(crc32(message))]);
}

export const bedrock = format({
  conversation: (body) => body.messages,
  head: (body) => [body.toolConfig, body.system],
  pairs: ({ content }) =>
    ["toolUse", "toolResult"].map((key) => content.flatMap((block) => block[key]?.toolUseId ?? [])),
  stream(out, { tokens, cached }, { text, calls, stop, output }) {
    const send = (type, payload) => out.raw(frame(type, payload));
    send("messageStart", { role: "assistant" });
    if (text !== undefined) send("contentBlockDelta", { contentBlockIndex: 0, delta: { text } });
    for (const [index, { id, name, arguments: args }] of calls.entries()) {
      const at = { contentBlockIndex: index + 1 };
      send("contentBlockStart", { ...at, start: { toolUse: { toolUseId: id, name } } });
      send("contentBlockDelta", { ...at, delta: { toolUse: { input: JSON.stringify(args) } } });
      send("contentBlockStop", at);
    }
    send("messageStop", { stopReason: stop ? "max_tokens" : calls.length ? "tool_use" : "end_turn" });
    send("metadata", {
      usage: {
        inputTokens: tokens - cached,
        cacheReadInputTokens: cached,
        outputTokens: output,
        totalTokens: tokens + output,
      },
    });
  },
});
