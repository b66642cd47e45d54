// What a session costs, by a backend that bills, and what Forefold says that it cost.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { BilledWorld } from "../support/billed-world.js";
import { ROWS } from "../support/providers.js";
import { cli, root, WHEN, World } from "../support/world.js";

const STEPS = { work: { bytes: 20_000 } };

function assertNear(actual, expected, share) {
  assert.ok(Math.abs(actual - expected) <= 0.005 + share * Math.abs(expected), `${actual} is not near ${expected}`);
}

/** The same task with Forefold and with Pi alone. */
function both(t, options, task) {
  const run = async (extensions) => {
    const billed = await BilledWorld.create(t, { backend: STEPS, ...options, extensions });
    await task(billed);
    return billed;
  };
  return Promise.all([[root], []].map(run));
}

async function ledgerOf({ pi }) {
  const screen = await pi.command("/forefold");
  const [, spent, compacting] = screen.match(/\$([\d.]+), of which \$([\d.]+)/);
  const [, outcome, amount] = screen.match(/(Saved|Lost) +about \$([\d.]+).*estimate/);
  return { spent: Number(spent), compacting: Number(compacting), saved: outcome === "Lost" ? -amount : Number(amount) };
}

describe("the ledger", () => {
  const settings = { [WHEN]: { modelOverrides: { "anthropic/claude-opus-5-6": { thresholdTokens: 60_000 } } } };

  test("counts the cache rewrite, and shows a compaction that has not paid yet as a loss", async (t) => {
    const [ours, pis] = await both(t, { row: ROWS.anthropic, settings }, ({ pi }) => pi.work(13));
    const { spent, compacting, saved } = await ledgerOf(ours);
    assert.equal(ours.world.checkpoints.length, 1);
    assertNear(spent, ours.dollars(), 0);
    assert.ok(compacting > 2 * ours.dollars(ours.world.backend.compactions) && saved < 0);
    assertNear(saved, pis.dollars() - ours.dollars(), 0.1);
  });

  test("estimates the saving across a cold cache and Pi's own compaction", async (t) => {
    const options = { row: ROWS.anthropic, settings, limits: { contextWindow: 250_000, maxTokens: 32_000 } };
    const [ours, pis] = await both(t, options, async (billed) => {
      await billed.pi.work(40);
      await billed.away(60);
      await billed.pi.work(12);
    });
    const { spent, saved } = await ledgerOf(ours);
    assert.ok(pis.world.checkpoints.length === 1 && saved > 0, `${pis.world.checkpoints.length}, ${saved}`);
    assertNear(spent, ours.dollars(), 0);
    assertNear(spent + saved, pis.dollars(), 0.1);
  });
});

describe("a model without prices is compacted at most twice as often as by Pi alone", { concurrency: 2 }, () => {
  const free = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  for (const [contextWindow, maxTokens, bytes] of [
    [128_000, 82_000, 12_000],
    [32_768, 8192, 4000],
    [32_768, 8192, 12_000],
  ]) {
    test(`in a window of ${contextWindow}, with results of ${bytes} bytes`, async (t) => {
      const count = async (extensions) => {
        const limits = { contextWindow, maxTokens, cost: free };
        const world = await World.create(t, { limits, backend: { work: { bytes, ms: 20 } } });
        await world.print(40, { row: ROWS.chat, extensions });
        return world.checkpoints.length;
      };
      const [ours, pis] = [await count([root]), await count([])];
      t.diagnostic(`${ours} against ${pis}`);
      assert.ok(ours > 0 && ours <= 2 * pis, `${ours} against ${pis}`);
    });
  }
});

test("a replay of Pi's session prices it as Pi alone and Forefold are billed in real Pi", async (t) => {
  const task = async (billed) => {
    await billed.pi.work(20);
    await billed.away(60);
    await billed.pi.work(40);
  };
  const [ours, pis] = await both(t, { row: ROWS.anthropic }, task);
  const replay = (...flags) => cli("replay", pis.world.session, "--window", "1000000", ...flags).stdout;
  const { piAlone, thresholds } = JSON.parse(replay("--json")).bill;
  const [{ threshold, withIdle, withoutIdle }] = thresholds;
  t.diagnostic(`${ours.dollars()} and ${pis.dollars()}\n${replay().split("Turns:")[1]}`);
  assertNear(piAlone.dollars, pis.dollars(), 0.02);
  assertNear(withIdle.dollars, ours.dollars(), 0.1);
  assert.deepEqual([threshold, withIdle.compactions], [null, ours.world.checkpoints.length]);
  assert.ok(withIdle.dollars < withoutIdle.dollars && thresholds.length === 4);
  assert.match(
    replay("--threshold", "90000,300000"),
    /^90000 +\$[\d.]+ +0\.\d\d .*\n300000 .*\nPi alone .* 1\.00 +0$/m,
  );
});
