// A session whose opaque item cannot be used goes on from the readable summary, and only proof retires an item.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { refusal } from "../support/trial.js";
import { FIRST_INSTRUCTION, root, TINY, World } from "../support/world.js";

const PI_PACKAGE = "@earendil-works/pi-coding-agent";

async function opaqueSession(t, row) {
  const world = await World.create(t, { ...TINY, forefold: { routes: FORCED_ROUTES } });
  await world.print(11, { row, prompt: FIRST_INSTRUCTION });
  assert.ok(world.lastTurn.item);
  return world;
}

describe("when Forefold cannot run, an opaque session works past the limit and finishes", { concurrency: 2 }, () => {
  const causes = {
    "a missing build"(world) {
      const copy = join(world.home, "copy");
      for (const part of ["package.json", "extensions", "host-shim/pi"])
        cpSync(join(root, part), join(copy, part), { recursive: true });
      return { extensions: [copy] };
    },
    "too old a Pi"(world) {
      const folder = dirname(world.write("old/package.json", { name: PI_PACKAGE, version: "1.9.1" }));
      cpSync(join(root, "node_modules", PI_PACKAGE, "dist/modes"), join(folder, "dist/modes"), { recursive: true });
      return { env: { PI_PACKAGE_DIR: folder } };
    },
  };
  for (const [name, cause] of Object.entries(causes)) {
    test(name, async (t) => {
      const world = await opaqueSession(t, ROWS.codex);
      const [{ length: turns }, { length: checkpoints }] = [world.backend.turns, world.checkpoints];
      const { stdout, stderr } = await world.print(16, cause(world));
      assert.match(stderr, /Forefold is off/);
      assert.deepEqual([stdout.trim(), world.checkpoints.length > checkpoints], ["All done.", true]);
      assert.ok(world.backend.turns[turns].text.includes(FIRST_INSTRUCTION));
    });
  }
});

describe("an item that is refused as unreadable is retired within the turn", { concurrency: 2 }, () => {
  const refusals = {
    "xAI could not decode the compaction blob": [ROWS.xaiItem],
    "xAI's 422 invalid_compaction": [
      ROWS.xaiItem,
      { status: 422, body: { code: "invalid_compaction", error: "could not decode the compaction blob" } },
    ],
    "invalid_encrypted_content in unfamiliar words": [
      ROWS.openai,
      refusal(400, "This input cannot be used.", { code: "invalid_encrypted_content" }),
    ],
  };
  for (const [name, [row, fault]] of Object.entries(refusals)) {
    test(name, async (t) => {
      const world = await opaqueSession(t, row);
      const { backend } = world;
      const [secret, { length: before }] = [world.lastTurn.item.secret, backend.requests];
      backend.items.clear();
      backend.fault = ({ text }) => text.includes(secret) && fault;
      await world.print(1, { row });
      await world.print(0, { row });
      assert.equal(backend.requests.slice(before).filter(({ refused }) => refused).length, 1);
      assert.ok(world.lastTurn.endsTask && world.lastTurn.text.includes(FIRST_INSTRUCTION));
    });
  }
});

describe("an outage or a throttle that outlasts Pi's retries does not retire the item", { concurrency: 2 }, () => {
  const unavailable = { type: "overloaded_error", details: { error_code: "compaction_unavailable" } };
  const outages = {
    "Anthropic's 529 compaction_unavailable": [ROWS.anthropic, refusal(529, "Try again shortly.", unavailable)],
    "a 503 about encrypted content": [
      ROWS.openai,
      refusal(503, "The encrypted content could not be verified just now."),
    ],
    "a 429 about the compaction blob": [
      ROWS.xaiItem,
      refusal(429, "Could not decode the compaction blob: rate limited."),
    ],
  };
  for (const [name, [row, fault]] of Object.entries(outages)) {
    test(name, async (t) => {
      const world = await opaqueSession(t, row);
      const { backend } = world;
      const { secret } = world.lastTurn.item;
      backend.fault = ({ text }) => text.includes(secret) && fault;
      await world.print(0, { row, mayFail: true });
      assert.ok(backend.turns.some(({ refused }) => refused === fault.status));
      backend.fault = () => undefined;
      await world.print(0, { row });
      assert.ok(world.lastTurn.item);
      world.assertNothingLost([world.lastTurn]);
    });
  }
});
