// The turn comes first on a server that cannot serve it beside a job, and nobody waits on one that can.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { queues, refusesSecond, sharesWindow } from "../backend/contention.js";
import { OTHERS, ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { refusal } from "../support/trial.js";
import { World } from "../support/world.js";

/** Eleven calls pass the prepare mark, and stay far short of the limit at which the agent would wait. */
const CALLS = 11;
const work = { bytes: 12_000, ms: 250 };
const NEVER_IN_TIME = 600_000;

const turnsThat = (flag, { backend }) => backend.turns.filter((turn) => turn[flag]).length;

describe("a server that queues requests", { concurrency: 2 }, () => {
  const servers = {
    "names itself llama.cpp": { row: ROWS.chat, headers: { server: "llama.cpp" }, waits: 0 },
    "has a model with no prices": { row: OTHERS.unpriced, headers: {}, waits: 0 },
    "looks like a gateway, after one overlap": { row: ROWS.chat, headers: {}, waits: 1 },
  };
  for (const [name, { row, headers, waits }] of Object.entries(servers)) {
    test(`a job never keeps a turn waiting where it ${name}, and runs when the server is free`, async (t) => {
      const world = await World.create(t, {
        backend: { contention: queues, headers, work, compactionMs: NEVER_IN_TIME },
      });
      const pi = world.rpc({ row });
      await pi.work(CALLS);
      assert.ok(world.backend.compactions.length > 0, "no job started while tools ran");
      assert.ok(turnsThat("keptWaiting", world) <= waits, `${turnsThat("keptWaiting", world)} turns waited`);

      world.backend.compactionMs = 0;
      await pi.work(6);
      await until(async () => world.checkpoints.length > 0 || (await pi.work(1)), "a commit");
      assert.equal(world.methods[0], "summary");
      assert.ok(world.checkpoints[0].tokensBefore < 80_000, "it was left until the limit");
      world.assertNothingLost();
    });
  }
});

test("a gateway on loopback that serves both keeps zero wait on the summary route", async (t) => {
  const world = await World.create(t, { backend: { work: { ...work, ms: 50 } } });
  const { backend } = world;
  // A job ends only once two more turns have come, which they cannot if the agent waits for it.
  backend.fault = (request) =>
    request.kind === "summary" && { ms: 10_000, until: () => backend.issued >= request.issued + 2 };
  await world.print(30, { row: ROWS.chat });
  assert.ok(world.checkpoints.length >= 2);
  for (const job of backend.compactions.slice(0, world.checkpoints.length)) {
    const overlapping = backend.turns.filter(({ at, issued }) => issued >= job.issued && at < job.endedAt);
    assert.deepEqual([job.closedEarly, overlapping.length >= 2], [false, true]);
  }
  world.assertNothingLost();
});

describe("a turn that a job broke is retried unseen, and the collision is remembered", { concurrency: 2 }, () => {
  const cacheFull = { error: { code: 500, type: "server_error", message: "Context size has been exceeded." } };
  const collisions = {
    "a shared KV cache overflows": [ROWS.chat, sharesWindow({ event: cacheFull })],
    "429 for a second request": [ROWS.chat, refusesSecond(refusal(429, "Too many concurrent requests"))],
    "409 for a second request, on an opaque route": [ROWS.openai, refusesSecond(refusal(409, "The model is busy."))],
  };
  for (const [name, [row, contention]] of Object.entries(collisions)) {
    test(name, async (t) => {
      const world = await World.create(t, {
        backend: { contention, work, compactionMs: NEVER_IN_TIME, window: 40_000 },
      });
      const pi = world.rpc({ row });
      await pi.work(CALLS - 2);
      assert.deepEqual([world.lastTurn.endsTask, turnsThat("collided", world)], [true, 1]);
      const stored = world.entries.filter(({ message }) => message?.stopReason === "error");
      const seen = { errors: pi.errors, retries: pi.count("auto_retry_start"), notices: pi.notices, stored };
      assert.deepEqual(seen, { errors: [], retries: 0, notices: [], stored: [] });
      await pi.quit();

      await world.print(2, { row });
      assert.equal(turnsThat("collided", world), 1, "another process collided again");
      world.assertNothingLost();
    });
  }
});
