// Whatever happens while a job runs, nothing is lost, nothing stale is committed, and nothing is left running.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OTHERS, ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { seeded } from "../support/sessions.js";
import { BY_HAND, BY_HAND_WHOLE, parseLines, range, root, SMALL, World } from "../support/world.js";

/** Leaves Pi idle, above the threshold, with a job that will not end by itself. */
async function withRunningJob(t, options = () => ({})) {
  const world = await World.create(t, { backend: { compactionMs: 600_000 } });
  const pi = world.rpc(options(world));
  await pi.work(13);
  await until(() => world.backend.compactions.length === 1);
  world.backend.compactionMs = 0;
  return [world, pi, world.backend.compactions[0]];
}

describe("during a background job", { concurrency: 2 }, () => {
  const interruptions = {
    "a model change": (pi) => pi.use(OTHERS.sibling),
    "/reload": (pi) => pi.command("/again"),
    "/tree": (pi, world) => {
      world.backend.issued = 3;
      return pi.command(`/goto ${world.entries.filter(({ message }) => message?.role === "toolResult")[2].id}`);
    },
    Escape: async (pi, world) => {
      world.backend.work.ms = 60_000;
      const run = pi.work(1);
      await until(() => world.backend.remaining === 0 && world.entries.at(-1).message?.stopReason === "toolUse");
      await pi.send("abort");
      await run;
      Object.assign(world.backend, { issued: 13, work: { bytes: 12_000, ms: 10 } });
    },
  };
  for (const [name, interrupt] of Object.entries(interruptions)) {
    test(name, async (t) => {
      const [world, pi, job] = await withRunningJob(t);
      await interrupt(pi, world);
      await until(() => job.closedEarly);
      assert.equal(world.checkpoints.length, 0);
      await pi.work(16);
      assert.ok(world.checkpoints.length > 0);
      world.assertNothingLost();
      assert.deepEqual([pi.notices, await pi.quit()], [[], 0]);
    });
  }

  test("a context edit", async (t) => {
    const redact = (pi) =>
      pi.on("turn_end", (event, ctx) => {
        if (event.message.content.at(-1).arguments?.n !== 14) return;
        const targetId = ctx.sessionManager.getBranch().find(({ message }) => message?.role === "toolResult").id;
        return {
          entries: [...event.entries, { type: "context_edit", targetId, replacement: { content: "§1§ EDITED" } }],
        };
      });
    const [world, pi, job] = await withRunningJob(t, (world) => ({
      extensions: [root, world.extension("edit", redact)],
    }));
    await pi.work(10);
    assert.ok(job.closedEarly && world.checkpoints.length > 0);
    assert.match(world.backend.compactions[1].text, /EDITED/);
    world.assertNothingLost();
  });

  test("exit", async (t) => {
    const [world, pi, job] = await withRunningJob(t);
    assert.equal(await pi.quit(), 0);
    await until(() => job.closedEarly);
    assert.deepEqual([world.checkpoints.length, world.log.at(-1).outcome], [0, "cancelled"]);
    world.backend.compactionMs = 600_000;
    assert.equal((await world.print(3)).stdout, "All done.\n");
  });

  test("a request made while the job runs does not vanish: steering input is delivered once, and the run goes on", async (t) => {
    const world = await World.create(t, { backend: { compactionMs: 500, work: { bytes: 12_000, ms: 100 } } });
    const pi = world.rpc();
    const run = pi.work(15);
    await until(() => world.backend.compactions.length);
    await pi.send("steer", { message: "Change of plan." });
    await run;
    const afterCommit = world.backend.turns.find(({ item }) => item);
    assert.equal(afterCommit.text.match(/Change of plan\./g).length, 1);
    assert.deepEqual([pi.count("agent_start"), world.backend.turns.length], [1, 16]);
    world.assertNothingLost();
  });

  test("a commit on the last reply starts no further turn", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc();
    world.backend.script = async ({ issued }) => issued === 10 && (await sleep(500, { text: "word ".repeat(8000) }));
    await pi.work(10);
    await sleep(300);
    assert.deepEqual([world.checkpoints.length, world.backend.turns.length], [1, 11]);
  });

  test("/compact takes a prepared result at once", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc();
    await pi.work(9);
    await until(async () => /ready, will free/.test(await pi.command("/forefold")));
    assert.ok((await pi.send("compact")).success);
    assert.deepEqual([world.backend.compactions.length, world.log[0].trigger], [1, "ahead"]);
  });

  test("cache warming repeats the replayed request, and is never the witness", async (t) => {
    const cost = { input: 900, output: 1, cacheRead: 1, cacheWrite: 900 };
    const limits = { ...SMALL, cost, promptCache: { short: 11 } };
    const world = await World.create(t, { limits, settings: { ...BY_HAND, cacheWarming: "idle" } });
    const pi = await world.compacted({ row: ROWS.openai });
    await pi.work(8);
    await until(() => world.entries.at(-1).kind === "cache_warm");
    assert.ok(world.lastTurn.item && world.lastTurn.cached === world.lastTurn.tokens);
    await pi.send("compact");
    assert.ok(world.backend.compactions[1].body.max_output_tokens > 20_000);
    await pi.work(0);
    world.assertNothingLost();
  });

  test("other extensions' calls are never the witness", async (t) => {
    const world = await World.create(t, { settings: BY_HAND_WHOLE });
    const aside = (pi) =>
      pi.registerCommand("aside", {
        handler: async (_args, ctx) => {
          const messages = [{ role: "user", content: "AN ASIDE", timestamp: 0 }];
          const options = { sessionId: ctx.sessionManager.getSessionId(), onPayload: () => {} };
          await ctx.modelRegistry.streamSimple(ctx.model, { messages }, options).result();
        },
      });
    const pi = world.rpc({ row: ROWS.openai, extensions: [root, world.extension("aside", aside)] });
    await pi.work(9);
    await pi.command("/aside");
    assert.match(world.lastTurn.text, /AN ASIDE/);
    await pi.send("compact");
    assert.deepEqual(
      world.backend.compactions.map(({ known }) => known),
      [range(9)],
    );
  });
});

// FOREFOLD_KILLS=100 for the full run.
describe("killed at a random moment of a compaction, the session resumes", { concurrency: 2 }, () => {
  for (const seed of range(Number(process.env.FOREFOLD_KILLS ?? 6))) {
    test(`seed ${seed}`, async (t) => {
      const world = await World.create(t, { backend: { compactionMs: 60, work: { bytes: 12_000, ms: 0 } } });
      const random = seeded(seed);
      const nth = 1 + Math.floor(random() * 2);
      const pi = world.rpc();
      pi.work(100).catch(() => {});
      await until(() => world.backend.compactions.length >= nth);
      await sleep(random() * 150);
      pi.child.kill("SIGKILL");
      await pi.exited;
      await sleep(50);
      // The kill may have torn the last line.
      const whole = parseLines(world.read("session.jsonl").split("\n").slice(0, -1).join("\n"));
      world.backend.issued = whole.filter(({ message }) => message?.role === "toolResult").length;
      const before = world.backend.turns.length;
      assert.equal((await world.print(14)).stdout, "All done.\n");
      world.assertNothingLost(world.backend.turns.slice(before));
    });
  }
});

test("a checkpoint that was torn as it was written leaves the one before in force", async (t) => {
  const world = await World.create(t, { settings: BY_HAND_WHOLE });
  const pi = await world.compacted();
  await pi.work(8);
  await pi.send("compact");
  await pi.quit();
  assert.equal(world.entries.at(-1).type, "compaction");
  world.write("session.jsonl", world.read("session.jsonl").slice(0, -500));
  await world.print(1);
  assert.deepEqual(world.lastTurn.item.marks, range(8));
  world.assertNothingLost();
});
