// Ways in which filtered text could reach a provider through a checkpoint, or through a failure.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ROWS } from "../support/providers.js";
import { root, World } from "../support/world.js";

const SECRET = "hunter2_secret_value";

/** Hides the secret from every provider but the local one. */
function cloudFilter(pi, secret) {
  pi.on("before_provider_request", ({ payload }, ctx) =>
    ctx.model.provider === "local" ? undefined : JSON.parse(JSON.stringify(payload).replaceAll(secret, "[hidden]")),
  );
}

/** An Anthropic thread is sent only what is new. */
const lastWholeRequest = ({ backend }) => backend.turns.findLast(({ delta, socket }) => socket || !delta).text;
const leaks = (requests) => requests.filter(({ text }) => text.includes(SECRET)).map(({ kind }) => kind);

describe("filtered text", { concurrency: 2 }, () => {
  for (const name of ["codex", "anthropic"]) {
    test(`a password that only the local model may see is not carried into another's item (${name})`, async (t) => {
      const world = await World.create(t);
      const pi = world.rpc({ row: ROWS.chat, extensions: [root, world.extension("filter", cloudFilter, SECRET)] });
      await pi.work(16, `Deploy with the key ${SECRET} to staging only.`);
      assert.match(world.checkpoints[0].summary, new RegExp(SECRET));
      const local = world.backend.requests.length;
      await pi.use(ROWS[name]);
      await pi.work(30);
      assert.equal(world.methods.at(-1), ROWS[name].method);
      assert.deepEqual(leaks(world.backend.requests.slice(local).filter(({ profile }) => profile !== "chat")), []);
      assert.match(lastWholeRequest(world), /Deploy with the key \[hidden\] to staging only/);
    });
  }

  test("fractional usage fails no module, so Pi's unfiltered summary never runs", async (t) => {
    const world = await World.create(t);
    world.backend.fault = ({ kind }) => kind === "turn" && { reportedTokens: 3000 * world.backend.issued + 1000.5 };
    const extensions = [root, world.extension("filter", cloudFilter, SECRET)];
    const { stderr } = await world.print(32, { extensions, prompt: `Use ${SECRET}.` });
    assert.deepEqual([leaks(world.backend.requests), stderr], [[], ""]);
    assert.ok(world.checkpoints.length > 0);
  });

  test("when every call of a module fails, the run finishes on a summary of the filtered request", async (t) => {
    const world = await World.create(t);
    const spoil = (pi) =>
      pi.on("session_start", (_event, ctx) => void Object.assign(ctx.model.cost, { tiers: "none" }));
    const extensions = [root, world.extension("filter", cloudFilter, SECRET), world.extension("spoil", spoil)];
    const { stderr } = await world.print(32, { extensions, prompt: `Use ${SECRET}.` });
    assert.deepEqual([leaks(world.backend.requests), world.checkpoints.length], [[], 1]);
    assert.match(stderr, /its plugin failed, so a plain summary/);
    assert.ok(stderr.split("\n").length < 12, "a fault is not told on every turn");
    world.assertNothingLost();
  });

  for (const name of ["codex", "anthropic"]) {
    test(`a filter that is loaded later applies to the words stored beside an item (${name})`, async (t) => {
      const world = await World.create(t);
      await world.print(16, { row: ROWS[name], prompt: `Deploy with the key ${SECRET} to staging only.` });
      const before = world.backend.requests.length;
      await world.print(16, { row: ROWS[name], extensions: [root, world.extension("filter", cloudFilter, SECRET)] });
      assert.deepEqual(leaks(world.backend.requests.slice(before)), []);
      assert.match(lastWholeRequest(world), /Deploy with the key \[hidden\] to staging only/);
      world.assertNothingLost();
    });
  }
});
