// What is learned ends with its cause, and nothing else ends early. A fault in the host is named for what it is.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { codexLogin, ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { filler, seed, textBlocks } from "../support/sessions.js";
import { BY_HAND, FIRST_INSTRUCTION, range, root, World } from "../support/world.js";

describe("state", { concurrency: 2 }, () => {
  const renewals = {
    "a good turn in a later run": () => {},
    "another account": (world) => world.write("agent/auth.json", { "openai-codex": codexLogin("account-b") }),
  };
  for (const [name, renew] of Object.entries(renewals)) {
    test(`a usage-limit pause of seven days ends with ${name}`, async (t) => {
      const world = await World.create(t, { settings: { transport: "sse" } });
      const error = { type: "usage_limit_reached", resets_at: Math.floor(Date.now() / 1000) + 7 * 86_400 };
      const faults = [{ status: 429, body: { error } }];
      world.backend.fault = ({ kind }) => kind !== "turn" && faults.shift();
      const pi = world.rpc();
      await pi.work(9);
      await until(() => /compacting ahead failed/.test(pi.notices.join()));
      renew(world);
      await pi.work(20);
      assert.equal(world.methods[0], "compaction_trigger");
    });
  }

  test("a cancelled recall_history leaves the index whole", async (t) => {
    const world = await World.create(t, { forefold: { allowCanonicalHistory: true } });
    seed(world, (session) => {
      session.user("an old needle");
      for (const _ of range(200)) session.step(filler(10_000));
      const firstKeptEntryId = session.assistant(textBlocks("Done."));
      session.entry({ type: "compaction", summary: "Earlier work.", firstKeptEntryId, tokensBefore: 1 });
    });
    // Aborts the run once the first search has begun to read the history.
    const abortOnce = (pi) => {
      const stop = pi.on("tool_call", (_event, ctx) => {
        const { sessionManager: sessions } = ctx;
        const { getEntry } = sessions;
        let reads = 0;
        sessions.getEntry = (id) => {
          if (++reads === 600) ctx.abort();
          return getEntry.call(sessions, id);
        };
        stop();
      });
    };
    const pi = world.rpc({ extensions: [root, world.extension("abort", abortOnce)] });
    const search = async () => {
      const replies = [{ calls: [{ name: "recall_history", arguments: { query: "needle" } }] }];
      world.backend.script = () => replies.shift();
      await pi.work(0);
      return world.entries.findLast(({ message }) => message?.toolName === "recall_history").message;
    };
    assert.equal((await search()).isError, true);
    assert.match((await search()).content[0].text, /an old needle/);
  });

  test("the settings dialog, open across a commit, leaves the next ready job alone", async (t) => {
    const world = await World.create(t, { settings: { compaction: { keepRecentTokens: 15_000 } } });
    const pi = world.rpc();
    await pi.work(1);
    const dialog = pi.command("/forefold settings");
    const { id } = await until(() => pi.events.find(({ method }) => method === "select"));
    while (world.checkpoints.length === 0) await pi.work(1);
    while (!/ready, will free/.test(await pi.command("/forefold"))) await pi.work(1);
    const requests = world.backend.compactions.length;
    pi.child.stdin.write(`${JSON.stringify({ type: "extension_ui_response", id, cancelled: true })}\n`);
    await dialog;
    assert.match(await pi.command("/forefold"), /ready, will free/);
    assert.equal(world.backend.compactions.length, requests);
  });

  test("after one oversized turn, the next job is one cached request again", async (t) => {
    const world = await World.create(t, { settings: { "preemptive-compaction": { maxOutputCap: false } } });
    const { backend } = world;
    backend.script = () =>
      backend.issued === 2 && { calls: [{ name: "work", arguments: { n: ++backend.issued, bytes: 420_000 } }] };
    await world.print(34);
    const [overflow, next] = world.log.slice(world.log.findIndex(({ trigger }) => trigger === "overflow"));
    assert.deepEqual([overflow.trigger, next.trigger, next.attempts], ["overflow", "ahead", 1]);
    assert.ok(next.usage.cacheRead > 20 * next.usage.input);
  });

  test("a summary over its budget is kept whole", async (t) => {
    const text = `${filler(40_000)}The very end.`;
    const world = await World.create(t, { settings: BY_HAND, backend: { fault: () => ({ reply: { text } }) } });
    const pi = world.rpc({ row: ROWS.chat });
    await pi.work(20);
    assert.ok((await pi.send("compact")).success);
    assert.ok(world.checkpoints[0].summary.includes(text));
  });

  test("a deeply nested key in Pi's settings changes nothing", async (t) => {
    const deep = range(130).reduce((inner) => ({ inner }), {});
    const world = await World.create(t, { settings: { unrelated: deep, compaction: { deep } } });
    assert.equal((await world.print(20)).stderr, "");
    assert.equal(world.methods[0], "compaction_trigger");
    world.assertNothingLost();
  });
});

describe("an exception in the adapter", { concurrency: 2 }, () => {
  const breaker = (pi) => {
    const thrower = () => {
      throw new Error("CANARY");
    };
    pi.registerCommand("break-requests", {
      handler: async (_args, ctx) => void Object.assign(ctx.modelRegistry, { streamSimple: thrower }),
    });
    pi.registerCommand("break-replay", {
      handler: async () =>
        void pi.on("before_provider_request", ({ payload }) => {
          const { input } = payload;
          Object.defineProperty(input, "toSpliced", { value: thrower });
        }),
    });
  };

  test("is not reported as a failure to authenticate", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const pi = world.rpc({ extensions: [root, world.extension("breaker", breaker)] });
    await pi.work(12);
    await pi.command("/break-requests");
    assert.equal((await pi.send("compact")).success, false);
    assert.deepEqual(pi.notices, ["Forefold: compaction cancelled [host_failed]."]);
  });

  test("during replay is told once, and the summary is sent", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const pi = await world.compacted({ extensions: [root, world.extension("breaker", breaker)] });
    await pi.command("/break-replay");
    await pi.work(2);
    assert.equal(pi.notices.length, 1);
    assert.match(pi.notices[0], /encrypted checkpoint could not be put into a request \[host_failed\]/);
    assert.ok(!world.lastTurn.item && world.lastTurn.text.includes(FIRST_INSTRUCTION));
  });
});
