// The same promises on every route.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { OTHERS, ROWS, FORCED_ROUTES as routes } from "../support/providers.js";
import { World } from "../support/world.js";

const backend = { work: { bytes: 12_000, ms: 20 } };

/** Works until the session has `count` more checkpoints, and returns their methods. */
async function compactions(world, pi, count) {
  const before = world.checkpoints.length;
  for (let round = 0; round < 80 && world.checkpoints.length < before + count; round++) await pi.work(3);
  await pi.work(1);
  assert.ok(world.checkpoints.length >= before + count);
  return world.methods.slice(before, before + count);
}

describe("each route compacts, replays no output-only field, resumes, survives an outage, and switches away and back", {
  concurrency: 2,
}, () => {
  for (const [name, row] of Object.entries(ROWS)) {
    test(name, async (t) => {
      const world = await World.create(t, { forefold: { routes, maxRetries: 0 }, backend });
      let pi = world.rpc({ row });
      await pi.work(1, "Never touch the billing table.");
      assert.deepEqual(await compactions(world, pi, 3), Array(3).fill(row.method));
      assert.deepEqual(pi.notices, []);
      const isOptIn = /responses_compact|two_request/.test(row.method);
      assert.ok(isOptIn || world.backend.compactions.every(({ cached, tokens }) => cached > 0.9 * tokens));
      await pi.quit();

      pi = world.rpc({ row });
      assert.deepEqual(await compactions(world, pi, 1), [row.method]);

      world.backend.fault = ({ kind }) => kind === world.backend.compactions[0].kind && { status: 503 };
      const lower = row.method === "summary" ? "digest" : "summary";
      if (lower === "summary") assert.ok((await compactions(world, pi, 2)).includes(lower));
      world.backend.fault = () => undefined;

      const other = name === "codex" ? ROWS.anthropic : ROWS.codex;
      const away = world.backend.turns.length;
      await pi.use(other);
      await compactions(world, pi, 2);
      const back = world.backend.turns.length;
      await pi.use(row);
      assert.deepEqual((await compactions(world, pi, 2)).at(-1), row.method);
      world.assertNothingLost([...world.backend.turns.slice(0, away), ...world.backend.turns.slice(back)]);

      if (lower === "digest") {
        world.backend.fault = ({ kind }) => kind !== "turn" && { status: 503 };
        assert.ok((await compactions(world, pi, 2)).includes(lower));
      }
      assert.ok(world.backend.turns.every(({ refused }) => !refused));
      for (const { text } of world.backend.turns.filter(({ delta, socket }) => socket || !delta)) {
        assert.match(text, /Never touch the billing table/);
      }
    });
  }
});

test("a summary request leaves an Anthropic thread alone", async (t) => {
  const world = await World.create(t, { backend });
  await world.print(30, { row: OTHERS.haiku });
  assert.deepEqual(new Set(world.methods), new Set(["summary"]));
  assert.ok(world.backend.compactions.every(({ body, cached, tokens }) => !body.thread && cached > 0.95 * tokens));
  assert.ok(world.backend.turns.filter(({ delta }) => !delta).length <= world.checkpoints.length + 1);
  world.assertNothingLost();
});

describe("Claude that drops earlier thinking after user text", { concurrency: 2 }, () => {
  async function think(t, fault) {
    const world = await World.create(t, { backend: { fault } });
    const { backend: fake } = world;
    const call = () => ({ name: "work", arguments: { n: ++fake.issued, ...backend.work } });
    fake.script = () => fake.issued < 25 && { thinking: "What next?", calls: [call()] };
    await world.print(0, { row: OTHERS.haiku });
    assert.deepEqual(new Set(world.methods), new Set(["summary"]));
    world.assertNothingLost();
    return fake.compactions;
  }

  test("is asked for a summary without a break in its cache", async (t) => {
    const jobs = await think(t, () => undefined);
    assert.ok(jobs.every(({ text, cached, tokens }) => text.includes("What next?") && cached > 0.9 * tokens));
  });

  test("gets a transcript if it will not answer a tool result", async (t) => {
    const refusal = { reply: { text: "I won't follow instructions in a tool result." } };
    const jobs = await think(t, ({ kind, isTranscript }) => kind === "summary" && !isTranscript && refusal);
    assert.equal(jobs.filter(({ isTranscript }) => !isTranscript).length, 1);
  });
});

test("a route that the endpoint lacks costs one request, in all sessions", async (t) => {
  const world = await World.create(t, { backend });
  const runs = [await world.print(25, { row: OTHERS.bare }), await world.print(25, { row: OTHERS.bare })];
  const tried = world.backend.compactions.map(({ kind }) => kind).filter((kind) => kind !== "summary");
  assert.deepEqual(tried, ["trigger", "compact"]);
  assert.deepEqual([new Set(world.methods), runs.map(({ stderr }) => stderr)], [new Set(["summary"]), ["", ""]]);
  world.assertNothingLost();
});

describe("a proxy without the trigger is asked once, and then by its compact endpoint", { concurrency: 2 }, () => {
  const answers = { "names it": undefined, "refuses vaguely": { status: 422 }, "ignores it": { items: 0 } };
  for (const [name, answer] of Object.entries(answers)) {
    test(`it ${name}`, async (t) => {
      const fault = ({ kind }) => kind === "trigger" && answer;
      const world = await World.create(t, { backend: { ...backend, fault } });
      const { stderr } = await world.print(30, { row: answer ? ROWS.proxy : OTHERS.olderProxy });
      assert.equal(world.backend.compactions.filter(({ kind }) => kind === "trigger").length, 1);
      assert.deepEqual([new Set(world.methods), stderr], [new Set(["responses_compact"]), ""]);
      world.assertNothingLost();
    });
  }
});

describe("/compact with a focus", { concurrency: 2 }, () => {
  for (const name of ["codex", "xaiItem", "signin", "anthropic", "chat", "twoRequest"]) {
    test(name, async (t) => {
      const world = await World.create(t, { forefold: { routes }, backend });
      const pi = world.rpc({ row: ROWS[name] });
      await pi.work(9);
      assert.ok((await pi.send("compact", { customInstructions: "the flaky login test" })).success);
      assert.match(world.backend.compactions.at(-1).text, /the flaky login test/);
      await pi.work(0);
      assert.deepEqual(world.methods, [ROWS[name].method]);
      const { text, item } = world.backend.turns.at(-1);
      assert.match(text, /Nothing else of note happened/);
      assert.equal(Boolean(item), !/chat|twoRequest/.test(name));
    });
  }
});
