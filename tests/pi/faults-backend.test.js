// A backend that is slow, drops, refuses or answers wrongly.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { BY_HAND_WHOLE, World } from "../support/world.js";

const failed = (code, message) => ({ event: { type: "response.failed", response: { error: { code, message } } } });

/** Works a little and compacts by hand. Resolves to the method used, and the kinds of request that it took. */
async function attempt(world, pi, fault, calls = 8) {
  world.backend.fault = () => undefined;
  // Choosing the model again forgets the back-off of the case before.
  await pi.use(ROWS.google);
  await pi.use(world.row);
  await pi.work(calls);
  const before = world.backend.compactions.length;
  world.backend.fault = fault;
  const { success } = await pi.send("compact");
  return [
    success ? world.methods.at(-1) : "cancelled",
    world.backend.compactions
      .slice(before)
      .map(({ kind }) => kind)
      .join(),
  ];
}

async function start(t, row, forefold) {
  const world = await World.create(t, { forefold, settings: BY_HAND_WHOLE });
  return [Object.assign(world, { row }), world.rpc({ row })];
}

describe("the backend", { concurrency: 2 }, () => {
  test("a disconnected stream, an error, or a reply with zero or two checkpoints has bounded attempts, then a fallback", async (t) => {
    const [world, pi] = await start(t, ROWS.codex, { stageTimeoutMs: 1000 });
    const cases = [
      [{ drop: "before-headers" }, 3],
      [{ drop: "mid-stream" }, 3],
      [{ drop: "before-final" }, 3],
      [{ status: 500 }, 3],
      [failed("server_error"), 3],
      [failed("rate_limit_exceeded", "try again in 20ms"), 3],
      [failed("insufficient_quota"), 1],
      [failed("server_is_overloaded"), 1],
      [{ event: { type: "response.incomplete", response: {} } }, 1],
      [{ event: { type: "error", code: "invalid_prompt" } }, 1],
      [{ status: 400 }, 1],
      [{ items: 0 }, 1],
      [{ items: 2 }, 1],
      [{ stall: true }, 1],
    ];
    for (const [fault, attempts] of cases) {
      const outcome = await attempt(world, pi, ({ kind }) => kind === "trigger" && fault);
      assert.deepEqual(outcome, ["summary", `${"trigger,".repeat(attempts)}summary`], JSON.stringify(fault));
    }
    assert.ok(world.backend.compactions.every(({ closed }) => closed));
    await pi.work(0);
    world.assertNothingLost();
  });

  test("no summary that is cut off at the length limit, blank, a stub or a refusal is committed, and no tool is run", async (t) => {
    const [world, pi] = await start(t, ROWS.chat);
    const long = world.backend.summary({ plain: [] });
    const replies = [
      { text: long, stop: "length" },
      { text: " \n" },
      { text: "x".repeat(874) },
      { text: `I’m sorry, but I cannot help with that. ${long}` },
      { text: long, calls: [{ name: "work", arguments: { n: 99 } }] },
    ];
    for (const [index, reply] of replies.entries()) {
      // What counts as a stub depends on the input, and a transcript is a fifth as long.
      const answer = ({ isTranscript }) => ({
        reply: { ...reply, text: reply.text.slice(0, isTranscript && index === 2 ? 200 : undefined) },
      });
      assert.deepEqual(await attempt(world, pi, answer, index ? 0 : 9), ["cancelled", "summary,summary"]);
      assert.match(pi.notices.at(-1), /remote_response_invalid/);
    }
    assert.equal(world.entries.filter(({ type }) => type === "usage").length, replies.length);
    world.assertNothingLost();
  });

  test("Anthropic's answers without a block fall back, and are billed", async (t) => {
    const [world, pi] = await start(t, ROWS.anthropic);
    for (const stop of ["max_tokens", "refusal", "tool_use", "end_turn"]) {
      const kinds = [...Array(/tool_use|end_turn/.test(stop) ? 2 : 1).fill("anthropic"), "summary"];
      assert.deepEqual(await attempt(world, pi, ({ kind }) => kind === "anthropic" && { stop }), [
        "summary",
        kinds.join(),
      ]);
      const { input, cacheRead } = world.checkpoints.at(-1).usage;
      assert.equal(
        input + cacheRead,
        world.backend.compactions.slice(-kinds.length).reduce((sum, { tokens }) => sum + tokens, 0),
      );
    }
  });

  test("a live stream outlasts the stage timeout, with progress shown, but not the request timeout", async (t) => {
    const [world, pi] = await start(t, ROWS.codex, { stageTimeoutMs: 1000, requestTimeoutMs: 4000 });
    assert.deepEqual(await attempt(world, pi, () => ({ ms: 2500 })), ["compaction_trigger", "trigger"]);
    assert.ok(pi.events.some(({ statusText }) => statusText === "Forefold: waiting for compaction (2 s)"));
    assert.equal(pi.events.findLast(({ method }) => method === "setStatus").statusText, undefined);
    assert.deepEqual(await attempt(world, pi, () => ({ ms: 60_000 })), ["cancelled", "trigger"]);
    assert.match(await pi.command("/forefold diagnostics"), /failure \[remote_timeout\], total limit/);
  });

  for (const row of [ROWS.codex, ROWS.chat]) {
    test(`aborting a stalled compaction closes it, and a new one can start (${row.method})`, async (t) => {
      const [world, pi] = await start(t, row);
      const stalled = attempt(world, pi, () => ({ stall: true }));
      await until(() => world.backend.compactions.length);
      await pi.send("abort");
      assert.equal((await stalled)[0], "cancelled");
      await until(() => world.backend.compactions[0].closed);
      assert.equal((await attempt(world, pi, () => undefined, 0))[0], row.method);
    });
  }

  test("Retry-After is honoured, and a usage limit is left alone until it resets", async (t) => {
    const world = await World.create(t, { backend: { work: { bytes: 12_000, ms: 150 } } });
    const limit = { error: { type: "usage_limit_reached", resets_at: Math.floor(Date.now() / 1000) + 3600 } };
    const faults = [
      { status: 429, headers: { "retry-after": "1" } },
      { status: 429, body: limit },
    ];
    world.backend.fault = ({ kind }) => kind !== "turn" && faults.shift();
    await world.print(50);
    const [first, second, ...rest] = world.backend.compactions;
    assert.deepEqual([second.at - first.at >= 1000, rest.length, world.methods], [true, 0, ["digest", "digest"]]);
  });

  test("an item that is tiny for its input has the digest sent beside it", async (t) => {
    const world = await World.create(t, { backend: { itemBytes: 20 } });
    const pi = await world.compacted();
    await pi.work(0);
    assert.match(pi.notices.join(), /very small/);
    assert.ok(world.lastTurn.item && world.lastTurn.text.includes("Digest of the earlier work"));
  });
});
