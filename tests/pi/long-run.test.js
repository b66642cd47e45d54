// The main job: default settings, a real model's limits, and compactions that take three seconds.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { until } from "../support/rpc.js";
import { copySession } from "../support/sessions.js";
import { needsSharedSessions, parseLines, SHARED_SESSIONS, World } from "../support/world.js";

const DEFAULTS = { limits: {}, backend: { compactionMs: 3000, keepBodies: false, work: { bytes: 10_000, ms: 100 } } };

function assertCompactedAhead(world, atLeast) {
  const ours = world.checkpoints.filter(({ details }) => details?.kind === "forefold");
  assert.ok(ours.length >= atLeast, `${ours.length} compactions`);
  for (const { details, usage } of ours) {
    assert.equal(details.method, "compaction_trigger");
    assert.ok(usage.cacheRead >= 0.95 * (usage.input + usage.cacheRead));
  }
  assert.deepEqual(new Set(world.log.map(({ trigger }) => trigger)), new Set(["ahead"]));
}

const MODES = {
  print: async (world) => assert.deepEqual(await world.print(200), { stdout: "All done.\n", stderr: "", code: 0 }),
  json: async (world) => {
    const events = parseLines((await world.print(200, { args: ["--mode", "json"] })).stdout);
    assert.equal(events.filter(({ type }) => type === "agent_start").length, 1);
  },
  rpc: async (world) => {
    const pi = world.rpc();
    await pi.work(200);
    assert.deepEqual([pi.notices, await pi.quit()], [[], 0]);
  },
  tui: async (world) => {
    const pi = await world.tui();
    world.backend.remaining = 200;
    pi.enter("Carry on.");
    await pi.sees(/Forefold: compacting ahead/);
    await until(() => world.backend.remaining === 0);
    await pi.sees(/All done\./);
  },
};

describe("one prompt drives 200 tool calls, and each compaction reads the prompt cache", { concurrency: 2 }, () => {
  for (const [mode, drive] of Object.entries(MODES)) {
    test(`in ${mode} mode`, async (t) => {
      const world = await World.create(t, DEFAULTS);
      await drive(world);
      assert.equal(world.backend.turns.length, 201);
      world.assertNothingLost();
      assertCompactedAhead(world, 3);
      const fullSends = world.backend.turns.filter(({ socket, delta }) => !(socket && delta));
      const items = new Set(world.backend.turns.map(({ item }) => item));
      assert.equal(fullSends.length, items.size, "deltas resume after one full send");
    });
  }
});

describe("a real session is resumed and driven past the threshold", { concurrency: 2, ...needsSharedSessions }, () => {
  for (const name of needsSharedSessions.skip ? [] : readdirSync(SHARED_SESSIONS)) {
    test(name, async (t) => {
      const world = await World.create(t, DEFAULTS);
      copySession(join(SHARED_SESSIONS, name), world.session, world.cwd);
      assert.equal((await world.print(200)).stderr, "");
      assert.equal(world.backend.turns.length, 201);
      world.assertNothingLost();
      assertCompactedAhead(world, 3);
    });
  }
});
