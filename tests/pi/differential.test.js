// Whatever works with Pi alone works with Forefold: each quirk is run with and without it, and the runs are compared.
// FOREFOLD_SEED draws other pairs.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ROWS } from "../support/providers.js";
import { seeded } from "../support/sessions.js";
import { CALLS, trial } from "../support/trial.js";
import { root } from "../support/world.js";
import models from "./quirks/models.js";
import neighbours from "./quirks/neighbours.js";
import reported from "./quirks/reported.js";
import servers from "./quirks/servers.js";

const SEED = Number(process.env.FOREFOLD_SEED ?? 1);
const PAIRS = 8;
/** Enough to learn a quirk with every retry, but not to meet it afresh at each compaction. */
const FAILURES_PER_QUIRK = 5;
const PATIENCE = { timeout: 180_000 };

function assertNoWorse(ours, alone, quirkCount) {
  const faults = [
    alone.finished && !ours.finished && "it did not finish",
    alone.finished && ours.lost > alone.lost && `it lost ${ours.lost} results, and Pi alone ${alone.lost}`,
    ours.leaks > 0 && `${ours.leaks} requests held the secret`,
    ours.failed > alone.failed + quirkCount * FAILURES_PER_QUIRK && `${ours.failed} requests failed`,
    ours.jobs > alone.jobs + CALLS && `it sent ${ours.jobs} requests of its own`,
    ...ours.violations,
  ].filter(Boolean);
  assert.deepEqual(faults, [], `${faults.join("; ")}\nForefold: ${ours.story}\nPi alone: ${alone.story}`);
}

for (const [group, quirks] of Object.entries({ servers, models, "reported elsewhere": reported, neighbours })) {
  describe(`no worse than Pi alone: ${group}`, { concurrency: 2 }, () => {
    for (const quirk of quirks) {
      test(quirk.name, PATIENCE, async (t) => {
        const alone = await trial(t, [quirk], []);
        assert.deepEqual([alone.finished, alone.violations], [!quirk.stumpsPi, []], `Pi alone: ${alone.story}`);
        const ours = await trial(t, [quirk], [root]);
        assertNoWorse(ours, quirk.stumpsPi ? { ...alone, finished: true, lost: 0 } : alone, 1);
        quirk.expect?.(ours.world);
      });
    }
  });
}

/** Pairs of quirks that share the usual task and model, and do not set the same thing. */
function drawPairs(random) {
  const pool = [...servers, ...models, ...reported, ...neighbours].filter(
    ({ row = ROWS.chat, drive, stumpsPi }) => row === ROWS.chat && !drive && !stumpsPi,
  );
  const claims = ({ backend = {}, neighbour }) => [...Object.keys(backend), ...(neighbour ? ["neighbour"] : [])];
  const takeFrom = (quirks) => pool.splice(pool.indexOf(quirks[Math.floor(random() * quirks.length)]), 1)[0];
  return Array.from({ length: PAIRS }, () => {
    const first = takeFrom(pool);
    return [first, takeFrom(pool.filter((quirk) => !claims(quirk).some((key) => claims(first).includes(key))))];
  });
}

describe(`no worse than Pi alone: random pairs, seed ${SEED}`, { concurrency: 2 }, () => {
  for (const pair of drawPairs(seeded(SEED))) {
    test(pair.map(({ name }) => name).join(" + "), PATIENCE, async (t) => {
      const alone = await trial(t, pair, []);
      if (!alone.finished) t.diagnostic("Pi alone did not finish");
      assertNoWorse(await trial(t, pair, [root]), alone, pair.length);
    });
  }
});
