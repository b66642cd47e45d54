// Other extensions get their events and do their own jobs.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { beside, CONTEXT_MODE, LISTENER, OBSERVATIONAL_MEMORY, ORDERS, VCC } from "../support/neighbours.js";
import { ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { TINY, World } from "../support/world.js";

const ROUTES = { "an opaque route": ROWS.codex, "the summary route": ROWS.chat };
/** Forefold's threshold is far below Pi's own trigger, so each compaction is one that Forefold asked for. */
const EARLY = {
  settings: { "preemptive-compaction": { thresholdTokens: 20_000 }, compaction: { keepRecentTokens: 5000 } },
  backend: { work: { bytes: 10_000, ms: 30 } },
};

const ourJobs = ({ backend }) => backend.compactions.filter(({ author }) => author === "plugin");
const isByVcc = ({ details }) => details?.compactor === "pi-vcc";

/** One test for each load order on each kind of route. */
function inEachSetup(name, body) {
  describe(name, { concurrency: 2 }, () => {
    for (const [route, row] of Object.entries(ROUTES)) {
      for (const order of ORDERS) test(`loaded ${order} ours, on ${route}`, (t) => body(t, row, order));
    }
  });
}

inEachSetup(
  "session_before_compact, session_compact and RPC's compaction_end fire once for each compaction",
  async (t, row, order) => {
    const world = await World.create(t, EARLY);
    const pi = world.rpc({ row, extensions: beside(LISTENER, order) });
    await pi.work(18);
    await pi.quit();
    const count = world.checkpoints.length;
    assert.ok(count >= 2);
    assert.equal(pi.stderr, "session_before_compact\nsession_compact\n".repeat(count));
    const ends = pi.events.filter(({ type }) => type === "compaction_end");
    assert.deepEqual(
      ends.map(({ result }) => result?.summary),
      world.checkpoints.map(({ summary }) => summary),
    );
    assert.deepEqual([pi.count("compaction_start"), pi.count("agent_start")], [count, 1]);
    assert.deepEqual(new Set(world.methods), new Set([row.method]));
    world.assertNothingLost();
  },
);

inEachSetup("context-mode counts each compaction, and restores its snapshot after one", async (t, row, order) => {
  const world = await World.create(t, EARLY);
  const pi = world.rpc({ row, extensions: beside(CONTEXT_MODE, order), env: CONTEXT_MODE.env });
  await pi.work(14);
  assert.deepEqual(new Set(world.methods), new Set([row.method]));
  await pi.work(0);
  assert.match(world.lastTurn.text, /<session_resume/);
  assert.match(await pi.command("/ctx-stats"), new RegExp(`Compactions: ${world.checkpoints.length}\\b`));
  world.assertNothingLost();
});

inEachSetup("Observational Memory's stand-in compacts, or the user is told once why not", async (t, row, order) => {
  const world = await World.create(t, { ...TINY, settings: { ...TINY.settings, ...OBSERVATIONAL_MEMORY.settings } });
  const pi = world.rpc({ row, extensions: beside(OBSERVATIONAL_MEMORY, order) });
  await pi.work(20);
  await until(() => world.lastTurn.endsTask, "the task to end");
  assert.ok(world.checkpoints.length >= 2);
  if (world.checkpoints.every(({ details }) => details?.type === "om.folded")) {
    assert.ok(ourJobs(world).length <= 1, "jobs were paid for and thrown away");
  } else {
    const notices = pi.notices.filter((notice) => /Observational Memory/i.test(notice));
    assert.equal(notices.length, 1);
    assert.match(notices[0], /passive|routes|forefold\.json|settings\.json/, "it does not say what to set");
  }
});

describe("a compactor loaded later (pi-vcc's stand-in)", { concurrency: 2 }, () => {
  for (const [route, row] of Object.entries(ROUTES)) {
    test(`wins on ${route}, and preparing then stops`, async (t) => {
      const world = await World.create(t, EARLY);
      await world.print(26, { row, extensions: beside(VCC, "after") });
      assert.ok(world.checkpoints.length >= 2 && world.checkpoints.every(isByVcc));
      assert.ok(ourJobs(world).length <= 1, `${ourJobs(world).length} jobs were thrown away`);
      world.assertNothingLost();
    });

    test(`loses on ${route} when it is loaded earlier`, async (t) => {
      const world = await World.create(t, EARLY);
      await world.print(14, { row, extensions: beside(VCC, "before") });
      assert.deepEqual(new Set(world.methods), new Set([row.method]));
      world.assertNothingLost();
    });
  }

  test("its own command is left to it, even when it is loaded earlier", async (t) => {
    const world = await World.create(t, { settings: { compaction: EARLY.settings.compaction } });
    const pi = world.rpc({ extensions: beside(VCC, "before") });
    await pi.work(4);
    await pi.command("/pi-vcc");
    await until(() => world.checkpoints.length > 0);
    assert.deepEqual([world.checkpoints.map(isByVcc), ourJobs(world)], [[true], []]);
  });

  test("a command's marker that no extension takes up does not let Pi's own summary run", async (t) => {
    const world = await World.create(t, { settings: { compaction: EARLY.settings.compaction } });
    const pi = world.rpc();
    await pi.work(4);
    assert.ok((await pi.send("compact", { customInstructions: "__pi_vcc__" })).success);
    assert.deepEqual(world.methods, ["compaction_trigger"]);
  });

  test("does not win over an opaque item, and the user is told once", async (t) => {
    const world = await World.create(t, EARLY);
    await world.print(12);
    const before = world.checkpoints.length;
    const pi = world.rpc({ extensions: beside(VCC, "after") });
    await pi.work(14);
    await pi.work(2);
    assert.ok((await pi.send("compact")).success);
    await pi.work(0);
    assert.ok(before > 0 && world.checkpoints.length >= before + 2);
    assert.deepEqual([world.checkpoints.filter(isByVcc).length, pi.notices.length], [0, 1], pi.notices.join("\n"));
    assert.ok(world.lastTurn.item);
    world.assertNothingLost();
  });
});
