// Models that will not summarise the repeated request, and vendors' rules about what is replayed.

import assert from "node:assert/strict";
import { FORCED_ROUTES, OTHERS, ROWS } from "../../support/providers.js";
import { refusal, repeatsConversation, taskWithCompact } from "../../support/trial.js";

const CALL = { calls: [{ name: "work", arguments: { n: -1 } }] };
const userAfterResult = ({ roles }) => roles.join().includes("tool,user");
const answers = (reply) => (request) => repeatsConversation(request) && { reply };
const allBy = (method) => (world) => assert.deepEqual(new Set(world.methods), new Set([method]));

const UNWILLING = [
  {
    name: "400 for a user message straight after a tool result, as Mistral words it",
    fault: (request) =>
      userAfterResult(request) && {
        status: 400,
        body: {
          object: "error",
          type: "invalid_request_message_order",
          message: "Unexpected role 'user' after role 'tool'",
        },
      },
  },
  {
    name: "500 for a user message straight after a tool result, as a chat template words it",
    fault: (request) =>
      userAfterResult(request) && refusal(500, "Jinja Exception: conversation roles must alternate user/assistant"),
  },
  ...["chat", "google"].map((route) => ({
    name: `the model calls a tool whenever it has tools (${route})`,
    row: ROWS[route],
    fault: ({ kind, offersTools }) => kind === "summary" && offersTools && { reply: CALL },
  })),
  { name: "the model announces a summary and calls a tool", fault: answers({ text: "I will sum up.", ...CALL }) },
  { name: "the model only thinks", fault: answers({ thinking: "What should I do next? ".repeat(80) }) },
  {
    name: "the model only thinks, on Anthropic's API",
    row: OTHERS.haiku,
    fault: answers({ thinking: "What should I do next? ".repeat(80) }),
  },
  { name: "the model stops at the length limit", fault: answers({ text: "And then. ".repeat(200), stop: "length" }) },
].map((quirk) => ({ ...quirk, expect: allBy("summary") }));

const EMPTY_BLOCKS = ["tool_use", "end_turn"].map((stop) => ({
  name: `Anthropic answers 200 with empty content and ${stop}, until it is sent instructions`,
  row: ROWS.anthropic,
  fault: ({ body }) => body.compaction && !body.compaction.instructions && { stop },
  expect: allBy("anthropic"),
}));

const VENDOR_RULES = [
  ...Object.entries({ "Anthropic's API": OTHERS.claudeRelay, "chat completions": OTHERS.claudeChat }).map(
    ([api, row]) => ({
      name: `Claude through a gateway refuses signed thinking that is bound to a different conversation (${api})`,
      row,
      stumpsPi: true,
      expect: allBy("summary"),
    }),
  ),
  {
    name: "on Anthropic's route the kept reply follows the block directly, and the tail keeps its thinking",
    row: ROWS.anthropic,
    expect(world) {
      allBy("anthropic")(world);
      const replays = world.backend.turns.filter(({ item }) => item);
      assert.ok(replays.every(({ thinking }) => thinking.kept > 0 && thinking.dropped === 0));
    },
  },
  {
    name: "xAI's item must be first in the input",
    row: ROWS.xaiItem,
    forefold: { routes: FORCED_ROUTES },
    expect: allBy("responses_compact"),
  },
  {
    name: "Copilot's jobs must say X-Initiator: agent",
    row: ROWS.copilot,
    drive: taskWithCompact,
    expect: allBy("compaction_trigger"),
  },
  {
    name: "Copilot's summaries must say X-Initiator: agent, in both forms",
    row: ROWS.copilot,
    forefold: { routes: { "github-copilot": "summary" } },
    fault: answers(CALL),
    drive: taskWithCompact,
    expect: allBy("summary"),
  },
];

export default [...UNWILLING, ...EMPTY_BLOCKS, ...VENDOR_RULES];
