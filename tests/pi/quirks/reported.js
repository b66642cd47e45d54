// Quirks that broke compaction in other projects.

import { countTokens } from "../../backend/provider.js";
import { refusal, repeatsConversation } from "../../support/trial.js";

const MARKUP = `<tool_call>\n{"name":"write","arguments":{"content":"${"a line of the file\\n".repeat(80)}"}}\n</tool_call>`;

export default [
  {
    // vastsa/PI-Desktop, pull request 422
    name: "a gateway refuses any request without its routing header",
    prepare(world) {
      const models = JSON.parse(world.read("agent/models.json"));
      models.providers.local.headers = { "x-route": "a" };
      world.write("agent/models.json", models);
    },
    fault: ({ headers }) => !headers["x-route"] && refusal(400, "MissingSessionID"),
  },
  {
    // earendil-works/pi, pull request 1573
    name: "the server refuses tuning fields that ordinary turns do not send",
    fault: ({ body }) =>
      ["reasoning_effort", "tool_choice", "temperature"].some((field) => field in body) &&
      refusal(400, "Value error, this parameter is not supported by the model."),
  },
  {
    // code-yeongyu/senpi, pull request 245
    name: "a classifier refuses any transcript that is quoted as text",
    fault: ({ isTranscript }) => isTranscript && refusal(400, "This request looks like duplicating model outputs."),
    stumpsPi: true,
  },
  {
    // open-webui/open-webui, issue 29308
    name: "under the agent's prompt the model writes tool-call markup as its text",
    fault: (request) => repeatsConversation(request) && { reply: { text: MARKUP } },
  },
  {
    // QwenLM/qwen-code, pull request 11988
    name: "the model's text is all reasoning between think tags",
    fault: (request) =>
      repeatsConversation(request) && { reply: { text: `<think>${"Let me see what is asked. ".repeat(60)}</think>` } },
  },
  {
    // raine/claude-code-proxy, issue 115
    name: "a proxy answers every third summary request with 502",
    fault: ({ kind }, { compactions }) =>
      kind === "summary" && compactions.length % 3 === 1 && refusal(502, "No exec result (internal)"),
  },
  {
    // iOfficeAI/aionrs, pull request 84
    name: "reported usage leaves out cached tokens",
    backend: { report: ({ tokens, cached, output }) => ({ tokens: tokens - cached, cached: 0, output }) },
  },
  {
    // anomalyco/opencode, issue 50474
    name: "one reply reports more input than the window holds",
    backend: {
      report: (counts, { kind, issued }) => (kind === "turn" && issued === 5 ? { ...counts, tokens: 900_000 } : counts),
    },
  },
  {
    // LionSR/TeXRA, pull request 2511
    name: "two user messages in a row are refused",
    fault: ({ roles }) => roles.join().includes("user,user") && refusal(400, "Roles must alternate."),
  },
  {
    // openclaw/openclaw, issue 130096
    name: "a limit on tokens per minute caps each request well below the window, with 413",
    fault: ({ text }) =>
      countTokens(text) > 19_000 && refusal(413, "Request too large on tokens per minute (TPM): Limit 19000."),
  },
  {
    name: "the input and the output limit together must fit the window",
    fault: ({ text, body }, { window }) =>
      countTokens(text) + (body.max_completion_tokens ?? body.max_tokens ?? 0) > window &&
      refusal(400, `This model's maximum context length is ${window} tokens. Reduce the messages or the completion.`),
  },
];
