// The user goes away and comes back: to a warm cache, a cold one, a reloaded Pi or another model.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { BilledWorld } from "../support/billed-world.js";
import { ROWS } from "../support/providers.js";
import { filler } from "../support/sessions.js";
import { FIRST_INSTRUCTION, hex, root, WHEN } from "../support/world.js";

/** A session of about 135,000 tokens on Claude, at rest. */
async function resting(t, { calls = 13, bytes = 41_000, ...options } = {}) {
  const backend = { work: { bytes, hex: hex("the vault code is hunter2") }, keepBodies: true };
  const billed = await BilledWorld.create(t, { row: ROWS.anthropic, backend, ...options });
  await billed.pi.work(calls, FIRST_INSTRUCTION);
  return billed;
}

const jobsOf = ({ world }) => world.backend.compactions;
const realTurns = ({ world }) => world.backend.turns.filter(({ isWarming }) => !isWarming);

/** The dollars from now until the answer to the next prompt. */
async function costOfReturn(billed, minutes) {
  const before = billed.dollars();
  await billed.away(minutes);
  await billed.pi.work(0);
  return billed.dollars() - before;
}

async function assertUsedOnce(billed) {
  const { world, pi } = billed;
  assert.deepEqual([jobsOf(billed).length, world.methods, pi.notices], [1, ["anthropic"], []]);
  assert.ok(world.lastTurn.tokens < 40_000 && world.lastTurn.text.includes(FIRST_INSTRUCTION));
  world.assertNothingLost(realTurns(billed));
  const { cost } = (await pi.send("get_session_stats")).data;
  assert.ok(Math.abs(cost - billed.dollars()) < 1e-6, `Pi counted ${cost}, and the backend ${billed.dollars()}`);
}

describe("while the user is away", { concurrency: 2 }, () => {
  for (const [cacheWarming, warmings] of Object.entries({ idle: 6, off: 0 })) {
    test(`a cold return costs at most 0.6 of Pi's, with warming ${cacheWarming}`, async (t) => {
      const settings = { cacheWarming };
      const [ours, pis] = [await resting(t, { settings }), await resting(t, { settings, extensions: [] })];
      const share = (await costOfReturn(ours, 90)) / (await costOfReturn(pis, 90));
      t.diagnostic(`${share.toFixed(2)} of Pi's, at ${pis.world.lastTurn.tokens} tokens`);
      assert.ok(share <= 0.6, String(share));
      assert.equal(ours.world.backend.turns.length - realTurns(ours).length, warmings);
      assert.ok(jobsOf(ours)[0].cached > 0.99 * jobsOf(ours)[0].tokens);
      await assertUsedOnce(ours);
    });
  }

  test("a return to a warm cache commits nothing, and a later cold one still uses the result", async (t) => {
    const billed = await resting(t, { settings: { cacheWarming: "off" } });
    await costOfReturn(billed, 4);
    assert.equal(jobsOf(billed).length, 0);
    await costOfReturn(billed, 8);
    const { lastTurn, checkpoints } = billed.world;
    assert.deepEqual([jobsOf(billed).length, checkpoints.length, lastTurn.cached > 130_000], [1, 0, true]);
    await costOfReturn(billed, 60);
    await assertUsedOnce(billed);
  });

  const idle = {
    "the setting is off": { settings: { [WHEN]: { prepareWhenIdle: false } } },
    "the context is too small to pay": { calls: 4 },
    "the cache's lifetime is unknown": { row: ROWS.codex, calls: 11 },
  };
  for (const [reason, options] of Object.entries(idle)) {
    test(`nothing is prepared if ${reason}`, async (t) => {
      const billed = await resting(t, options);
      await costOfReturn(billed, 90);
      assert.deepEqual([jobsOf(billed), billed.world.checkpoints], [[], []]);
    });
  }

  test("a job that fails is not followed by one that misses the cache", async (t) => {
    const billed = await resting(t);
    billed.world.backend.fault = ({ kind }) => kind !== "turn" && { status: 400 };
    await costOfReturn(billed, 90);
    assert.ok(jobsOf(billed).length > 0 && jobsOf(billed).every(({ body }) => body.tools));
    billed.world.assertNothingLost(realTurns(billed));
  });
});

describe("a paid result", { concurrency: 2 }, () => {
  const restart = (signal) => async (billed) => {
    if (signal) billed.pi.child.kill(signal);
    await billed.pi.quit();
    await billed.start();
  };
  const upheavals = {
    "/reload": ({ pi }) => pi.command("/again"),
    "a model round trip": async ({ pi }) => [await pi.use(ROWS.codex), await pi.use(ROWS.anthropic)],
    "a restart": restart(),
  };
  for (const [name, upheaval] of Object.entries(upheavals)) {
    test(`of the usual kind survives ${name}, and is used on a cold return`, async (t) => {
      const billed = await resting(t, { calls: 15 });
      await billed.away(1);
      assert.deepEqual([jobsOf(billed).length, billed.world.checkpoints.length], [1, 0]);
      await upheaval(billed);
      await costOfReturn(billed, 90);
      await assertUsedOnce(billed);
    });
  }

  test("that is ready only once the run has ended is used before the next prompt", async (t) => {
    const billed = await resting(t);
    const { backend } = billed.world;
    const { script } = backend;
    backend.script = () => ({ text: filler(140_000) });
    await billed.pi.work(0);
    backend.script = script;
    await costOfReturn(billed, 1);
    assert.deepEqual([jobsOf(billed).length, billed.world.lastTurn.tokens < 60_000], [1, true]);
  });

  test("made while the user was away survives a kill", async (t) => {
    const billed = await resting(t);
    await billed.away(90);
    await restart("SIGKILL")(billed);
    await billed.pi.work(0);
    await assertUsedOnce(billed);
  });

  test("passes a filter that was installed since", async (t) => {
    const billed = await resting(t, { forefold: { routes: { anthropic: "summary" } } });
    billed.world.backend.fault = ({ kind }) => kind === "summary" && { reply: { text: "Code hunter2. ".repeat(99) } };
    await billed.away(90);
    const redact = (pi) =>
      pi.on("context", ({ messages }) => ({
        messages: JSON.parse(JSON.stringify(messages).replaceAll("hunter2", "x")),
      }));
    billed.extensions = [root, billed.world.extension("redact", redact)];
    await restart()(billed);
    await billed.pi.work(0);
    assert.match(billed.world.checkpoints[0].summary, /hunter2/);
    assert.doesNotMatch(billed.world.lastTurn.text, /hunter2/);
  });

  const spoilers = {
    "was damaged": (text) => text.replace(/("forefold-ready".*?)Keep working/, "$1Stop working"),
    "covers an entry that has been edited": (text, entries) => {
      const targetId = entries.find(({ message }) => message?.role === "toolResult").id;
      const edit = { type: "context_edit", id: "edit", parentId: entries.at(-1).id, targetId };
      return `${text}${JSON.stringify({ ...edit, replacement: { content: "§1§" } })}\n`;
    },
  };
  for (const [reason, spoil] of Object.entries(spoilers)) {
    test(`is not used if it ${reason}`, async (t) => {
      const billed = await resting(t);
      const { world } = billed;
      await billed.away(90);
      await billed.pi.quit();
      writeFileSync(world.session, spoil(readFileSync(world.session, "utf8"), world.entries));
      await billed.start();
      await billed.pi.work(0);
      assert.deepEqual([jobsOf(billed).length, world.checkpoints, world.lastTurn.refused], [1, [], undefined]);
    });
  }
});

describe("/compact", { concurrency: 2 }, () => {
  const options = { settings: { [WHEN]: { prepareWhenIdle: false } }, forefold: { allowCanonicalHistory: true } };
  async function costOfCompact(billed, minutes, resumed) {
    await billed.away(minutes);
    if (resumed) await billed.pi.quit().then(() => billed.start());
    const before = billed.dollars();
    assert.ok((await billed.pi.send("compact")).success);
    return billed.dollars() - before;
  }

  for (const resumed of [false, true]) {
    test(`on a cold cache costs no more than Pi's own${resumed ? ", after a resume" : ""}`, async (t) => {
      const ours = await costOfCompact(await resting(t, options), 90, resumed);
      const pis = await costOfCompact(await resting(t, { ...options, extensions: [] }), 90, resumed);
      t.diagnostic(`$${ours.toFixed(3)} against $${pis.toFixed(3)}`);
      assert.ok(ours <= 1.05 * pis, `${ours} against ${pis}`);
    });
  }
});
