// Servers that cannot serve two requests, limit what they accept, or word their errors and counts in their own way.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { queues, refusesSecond, sharesWindow } from "../../backend/contention.js";
import { OTHERS, ROWS } from "../../support/providers.js";
import { filler, seed, textBlocks } from "../../support/sessions.js";
import { PROMPT, refusal } from "../../support/trial.js";
import { range, SMALL } from "../../support/world.js";

/** Jobs outlast a tool call, and all of Pi's retries of a turn. */
const slow = (contention, more) => ({ contention, compactionMs: 700, ...more });
const CACHE_FULL = { error: { code: 500, type: "server_error", message: "Context size has been exceeded." } };

const BUSY = [
  {
    name: "llama.cpp's slots share one KV cache, and two requests that each fit do not fit together",
    backend: slow(sharesWindow({ event: CACHE_FULL }), { headers: { server: "llama.cpp" } }),
  },
  {
    name: "slots share one KV cache behind a proxy that hides the server's name",
    backend: slow(sharesWindow({ event: CACHE_FULL })),
  },
  {
    name: "slots share one KV cache, the model has no prices, and the error is a 400",
    row: OTHERS.unpriced,
    backend: slow(sharesWindow(refusal(400, "failed to find a memory slot for batch"))),
  },
  {
    name: "429 for any second request in flight",
    backend: slow(refusesSecond(refusal(429, "Too many concurrent requests", { code: "concurrency_limit" }))),
  },
  {
    name: "429 for any second request in flight, on an opaque route",
    row: ROWS.openai,
    backend: slow(refusesSecond(refusal(429, "Only one generation at a time is allowed on this plan."))),
  },
  {
    name: "409 in plain text for any second request in flight",
    backend: slow(refusesSecond({ status: 409, body: "model is busy" })),
  },
  { name: "a second request in flight is hung up on", backend: slow(refusesSecond({ drop: "before-headers" })) },
  { name: "requests are queued", backend: slow(queues) },
];

/** Works until the server refuses, then does what a user would. */
const rescueByHand = (calls) => async (world, launch) => {
  const pi = world.rpc(launch);
  await pi.work(calls, PROMPT);
  if (!world.lastTurn.endsTask) {
    const { error } = await pi.send("compact");
    await pi.work(2);
    pi.stderr += `${error ?? ""}\n${pi.notices.join("\n")}`;
  }
  return { code: await pi.quit(), stderr: pi.stderr };
};

const tooManyImages = (most, message) => ({
  name: `above ${most} images a 400 does not mention size, and /compact rescues the session`,
  limits: { contextWindow: 200_000 },
  backend: { work: { bytes: 300, image: 100 } },
  fault: ({ images }) => images > most && refusal(400, message),
  drive: rescueByHand(most + 1),
});

const unreadableLine = (route) => ({
  name: `an unreadable line leaves the branch starting with a tool result that has no call (${route})`,
  row: ROWS[route],
  tolerated: /no call|No tool call found/,
  prepare(world) {
    let torn;
    seed(world, (session) => {
      session.user(PROMPT);
      [torn] = session.step(filler(10_000));
      for (const _ of range(5)) session.step(filler(10_000));
      session.assistant(textBlocks("Paused."), { tokens: 16_000 });
    });
    const tear = (line) => (line.includes(`"id":"${torn}"`) ? line.slice(0, 40) : line);
    writeFileSync(world.session, readFileSync(world.session, "utf8").split("\n").map(tear).join("\n"));
  },
  drive: rescueByHand(2),
});

const smallerModel = (wording, overflow) => ({
  name: `a move to a model with a quarter of the history's size as its window gets a folded summary (${wording})`,
  backend: { window: 400_000, work: { bytes: 26_000 } },
  fault: ({ bytes }, { window }) => bytes / 4 > window && overflow,
  async drive(world, launch) {
    const pi = world.rpc({ ...launch, row: OTHERS.roomy });
    await pi.work(19, PROMPT);
    world.backend.window = 32_000;
    await pi.use(launch.row);
    await pi.work(1);
    return { code: await pi.quit(), stderr: pi.stderr + pi.notices.join("\n") };
  },
});

const LIMITS = [
  tooManyImages(50, "Exceeded maximum number of images (50) allowed in the request."),
  tooManyImages(20, "At most 20 image(s) may be provided in one prompt."),
  unreadableLine("chat"),
  unreadableLine("codex"),
  smallerModel("vLLM's wording", refusal(400, "This model's maximum context length is 32000 tokens.")),
  smallerModel("llama.cpp's wording", refusal(400, "the request exceeds the available context size")),
];

/** The first request that `matches` gets `fault`. */
const once = (matches, fault) => (request, backend) => backend.requests.find(matches) === request && fault;
const replaysItem = ({ kind, text }) => kind === "turn" && text.includes('"type":"compaction"');

const outageOnReplay = (name, row, fault) => ({
  name: `${name} is transient, and does not retire a good checkpoint`,
  row,
  fault: once(replaysItem, fault),
  expect({ backend: { turns } }) {
    const [outage, ...later] = turns.slice(turns.findIndex(replaysItem));
    assert.equal(outage.refused, fault.status);
    assert.ok(later.every(({ item }) => item));
  },
});

const throttledJob = (name, row, fault) => ({
  name: `${name} is a throttle, and is not read as too long`,
  row,
  fault: once(({ author }) => author === "plugin", { ...fault, headers: { "retry-after-ms": "10" } }),
  expect({ backend: { compactions } }) {
    const [throttled, next] = compactions;
    assert.equal(next.kind, throttled.kind);
    assert.ok(next.bytes >= throttled.bytes, "the next request was made smaller");
  },
});

const ERRORS = [
  outageOnReplay("Anthropic's 529 compaction_unavailable", ROWS.anthropic, {
    status: 529,
    body: {
      type: "error",
      error: {
        type: "overloaded_error",
        message: "The compaction block could not be processed right now.",
        details: { error_code: "compaction_unavailable" },
      },
    },
  }),
  outageOnReplay(
    "a 503 that mentions encrypted content",
    ROWS.openai,
    refusal(503, "The encrypted content could not be verified: key service unavailable.", { code: "server_error" }),
  ),
  throttledJob("a 429 about too many tokens", ROWS.chat, refusal(429, "Too many tokens, please wait.")),
  throttledJob(
    "a 429 about a request too large for the minute",
    ROWS.openai,
    refusal(429, "Request too large: it exceeds the limit of 30000 tokens per min.", { code: "rate_limit_exceeded" }),
  ),
];

const uncounted = (name, report) => ({
  name: `${name}, and the threshold holds by estimate`,
  limits: SMALL,
  settings: { "preemptive-compaction": { thresholdTokens: 20_000 } },
  backend: { report, work: { bytes: 10_000, ms: 100 } },
  // Without a compaction the task reaches 54,000 tokens.
  expect: ({ backend }) => assert.ok(Math.max(...backend.turns.map(({ tokens }) => tokens)) < 40_000),
});

const COUNTS = [
  uncounted("the server reports no usage", () => undefined),
  uncounted("the server reports usage of zero", () => ({ tokens: 0, cached: 0, output: 0 })),
];

export default [...BUSY, ...LIMITS, ...ERRORS, ...COUNTS];
