// Sessions that released versions saved. Never regenerate them: add a folder for each new format instead.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { copySession } from "../support/sessions.js";
import { BY_HAND, FIRST_INSTRUCTION, range, root, World } from "../support/world.js";

const FOLDER = join(root, "tests/fixtures/checkpoints-v1");
/** A checkpoint is bound to its endpoint, so the backend must be where it was. */
const PORT = 24_817;
const SAVED = {
  compaction_trigger: { row: ROWS.codex, known: range(5), hasItem: true },
  responses_compact: { row: ROWS.azure, known: range(5), hasItem: true },
  context_management: { row: ROWS.signin, known: range(5), hasItem: true },
  anthropic: { row: ROWS.anthropic, known: range(5), hasItem: true },
  summary: { row: ROWS.chat, known: range(5), hasItem: false },
  two_request: { row: ROWS.twoRequest, known: range(5), hasItem: false },
  "layered-summary": { row: ROWS.codex, known: range(9), hasItem: true },
  "layered-digest": { row: ROWS.codex, known: [...range(4), 9], hasItem: true },
  carried: { row: ROWS.codex, known: range(9), hasItem: true },
  refused: { row: ROWS.codex, known: [5], hasItem: false },
};

for (const [name, { row, known, hasItem }] of Object.entries(SAVED)) {
  test(`a saved ${name} checkpoint is replayed and compacted onward`, async (t) => {
    const items = JSON.parse(readFileSync(join(FOLDER, "backend-items.json"), "utf8"));
    const world = await World.create(t, {
      settings: { ...BY_HAND, compaction: { keepRecentTokens: 200 } },
      forefold: { routes: FORCED_ROUTES },
      backend: { port: PORT, lastId: 1000, issued: 9, items: new Map(items.map((item) => [item.secret, item])) },
    });
    copySession(join(FOLDER, `${name}.jsonl`), world.session, world.cwd);
    const pi = world.rpc({ row });
    await pi.work(2);
    const [first] = world.backend.turns;
    assert.deepEqual([first.refused, first.known, Boolean(first.item)], [undefined, known, hasItem]);
    assert.ok(first.text.includes(FIRST_INSTRUCTION));

    assert.ok((await pi.send("compact")).success);
    await pi.work(0);
    assert.equal(world.methods.at(-1), row.method);
    assert.deepEqual(world.lastTurn.known, [...known, 10, 11]);
    assert.ok(world.lastTurn.text.includes(FIRST_INSTRUCTION));
    assert.deepEqual(pi.notices, []);
  });
}

test("a saved checkpoint with pins, skills and answers is compacted onward with all of them", async (t) => {
  const world = await World.create(t, { settings: { ...BY_HAND, compaction: { keepRecentTokens: 200 } } });
  copySession(join(root, "tests/fixtures/checkpoints-v1-words/summary.jsonl"), world.session, world.cwd);
  Object.assign(world.backend, { lastId: 1000, issued: 100 });
  const pi = world.rpc({ row: ROWS.chat });
  await pi.work(3);
  assert.ok((await pi.send("compact")).success);
  const { summary } = world.checkpoints.at(-1);
  assert.match(summary, /Pinned.*> Release only from main.*\| Write the test first.*Tabs or spaces\?\n> tabs\n/s);
  assert.match(summary, /notes\.md \(written\) “Writing the plan down”/);
  assert.equal(await pi.command("/forefold unpin"), "Unpinned: Release only from main.");
});
