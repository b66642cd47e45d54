// Sessions that are too big to compact, counts that are wrong, and files that explode.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { png } from "../extensions/work.js";
import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { filler, seed, textBlocks } from "../support/sessions.js";
import { BY_HAND, FIRST_INSTRUCTION, range, World } from "../support/world.js";

const oneCall = (args) => ({ calls: [{ name: "work", arguments: args }] });

describe("too big to compact", { concurrency: 2 }, () => {
  for (const name of ["codex", "xaiItem", "anthropic", "chat"]) {
    test(`history at twice the window, mostly custom messages, is folded (${name})`, async (t) => {
      const world = await World.create(t, { forefold: { routes: FORCED_ROUTES } });
      seed(world, (session) => {
        session.user(FIRST_INSTRUCTION);
        for (const _ of range(20)) {
          session.step(filler(2000));
          session.entry({ type: "custom_message", customType: "bulk", content: filler(36_000), display: false });
        }
        session.assistant(textBlocks("Paused."));
      });
      await world.print(2, { row: ROWS[name], prompt: "Now the new request." });
      assert.deepEqual(world.methods, [ROWS[name].method]);
      const [{ folds, attempts, trigger }] = world.log;
      assert.ok(folds >= 3 && attempts <= 8 && trigger === "overflow");
      assert.ok(world.backend.compactions.every(({ text }) => !text.includes("Now the new request.")));
      assert.match(world.backend.turns[1].text, /Never touch the billing table.*Now the new request/s);
      world.assertNothingLost();
    });
  }

  test("thinking that ordinary requests skip is not compacted either", async (t) => {
    const world = await World.create(t, { limits: { contextWindow: 86_000, maxTokens: 8000 } });
    seed(world, (session) => {
      session.user(FIRST_INSTRUCTION);
      for (const _ of range(4))
        session.assistant([{ type: "thinking", thinking: filler(64_000) }], { stopReason: "length" });
      for (const _ of range(12)) session.step(filler(14_000));
    });
    await world.print(12);
    assert.ok(world.checkpoints.length > 0 && world.backend.requests.every(({ refused }) => !refused));
    assert.ok(world.log.every(({ attempts }) => attempts === 1));
    world.assertNothingLost();
  });

  for (const earlierCalls of [0, 10]) {
    test(`a tool result larger than the window is shortened, after ${earlierCalls} calls`, async (t) => {
      const world = await World.create(t);
      const { backend } = world;
      backend.script = () => backend.issued === earlierCalls && oneCall({ n: ++backend.issued, bytes: 980_000 });
      const { stdout, stderr } = await world.print(earlierCalls + 2);
      assert.equal(stdout, "All done.\n");
      assert.match(stderr, /was shortened/);
      assert.match(backend.compactions.at(-1).text, /shortened from \d+ bytes/);
      world.assertNothingLost();
    });
  }

  test("a prompt larger than the window does not end the session", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc();
    await pi.work(1, `Start. ${filler(600_000)} End.`);
    assert.deepEqual([world.backend.remaining, world.methods], [0, ["compaction_trigger"]]);
    assert.match(world.lastTurn.text, /Start\..*shortened from.*End\./s);
  });

  test("HTTP 413 from screenshots: images become placeholders", async (t) => {
    const backend = { maxBytes: 1_000_000, work: { bytes: 100, image: 90_000 } };
    const world = await World.create(t, { settings: { transport: "sse" }, backend });
    assert.equal((await world.print(20)).stdout, "All done.\n");
    assert.ok(world.backend.turns.some(({ refused }) => refused === 413));
    for (const { text, refused } of world.backend.compactions) assert.ok(!refused && text.includes("image omitted"));
    world.assertNothingLost();
  });

  test("a refused piece shrinks, and the size that fitted is remembered", async (t) => {
    const tooLong = { status: 400, body: { error: { code: "context_length_exceeded" } } };
    const fault = ({ kind, bytes }) => kind === "trigger" && bytes > 60_000 && tooLong;
    const world = await World.create(t, { backend: { fault, work: { bytes: 12_000, ms: 40 } } });
    await world.print(40);
    assert.ok(world.checkpoints.length >= 3);
    assert.equal(world.backend.compactions.filter(({ refused }) => refused).length, 1);
    world.assertNothingLost();
  });

  test("when every compaction is refused as too long, the digest keeps the session usable", async (t) => {
    const fault = ({ kind }) =>
      kind !== "turn" && { status: 400, body: { error: { code: "context_length_exceeded" } } };
    const world = await World.create(t, { backend: { fault } });
    await world.print(40, { prompt: FIRST_INSTRUCTION });
    assert.deepEqual(new Set(world.methods), new Set(["digest"]));
    assert.ok(world.checkpoints[0].tokensBefore > 80_000, "only once the context would not fit");
    assert.match(world.lastTurn.text, /Never touch the billing table/);
    assert.ok(world.log.every(({ attempts }) => attempts <= 16));
  });
});

describe("triggers and counts", { concurrency: 2 }, () => {
  test("fixed overhead above the threshold stops the loop, and says so once", async (t) => {
    const world = await World.create(t, { backend: { work: { bytes: 2000, ms: 5 } } });
    const args = ["--append-system-prompt", world.write("prompt.md", filler(180_000))];
    const { stderr } = await world.print(50, { args });
    assert.equal(stderr.match(/too little to free/g).length, 1);
    assert.ok(world.backend.compactions.length <= 2);
  });

  test("usage that stays high after a commit causes no second compaction", async (t) => {
    const world = await World.create(t);
    const pi = await world.compacted();
    const before = world.backend.turns.length;
    world.backend.fault = () => world.backend.turns.length <= before + 2 && { reportedTokens: 90_000 };
    // The real size must stay short of the prepare mark.
    world.backend.work = { bytes: 2000, ms: 50 };
    await pi.work(3);
    assert.deepEqual([world.backend.compactions.length, world.checkpoints.length], [1, 1]);
  });

  test("a result that a very large later turn has made useless is dropped", async (t) => {
    const settings = { "preemptive-compaction": { thresholdTokens: 16_000 } };
    const world = await World.create(t, { limits: {}, settings, backend: { work: { bytes: 12_000, ms: 150 } } });
    const { backend } = world;
    backend.script = () => backend.issued === 4 && oneCall({ n: ++backend.issued, bytes: 600_000 });
    await world.print(9);
    assert.ok(world.entries.some(({ type, kind }) => type === "usage" && kind === "compaction"));
    assert.ok(world.checkpoints[0].details.stats.freedTokens > 100_000);
    world.assertNothingLost();
  });

  test("a backend that accepts any size is still compacted at the next boundary", async (t) => {
    const world = await World.create(t, {
      backend: { window: Number.POSITIVE_INFINITY, work: { bytes: 6000, ms: 60 } },
    });
    await world.print(60);
    assert.ok(world.backend.turns.every(({ tokens }) => tokens < 42_000));
  });

  test("the tail meets its budget in real tokens on CJK text", async (t) => {
    const fault = ({ kind }) => kind !== "turn" && { status: 400 };
    const world = await World.create(t, {
      backend: { fault, work: { bytes: 6000, filler: "数据库连接失败，请重试。\n" } },
    });
    await world.print(45);
    const after = world.backend.turns.find(({ plain }) => plain[0] > 1);
    assert.ok(after.tokens > 18_000 && after.tokens < 26_000, `${after.tokens} tokens`);
    assert.ok(world.backend.turns.every(({ refused }) => !refused));
  });

  test("the threshold holds on CJK text, of which Pi counts a fifth", async (t) => {
    const work = { bytes: 6000, ms: 60, filler: "数据库连接失败，请重试。\n" };
    const world = await World.create(t, { backend: { work } });
    await world.print(30);
    assert.ok(world.checkpoints[0]?.tokensBefore < 60_000, `${world.checkpoints[0]?.tokensBefore} tokens`);
    world.assertNothingLost();
  });

  test("a result that crosses our threshold and Pi's is committed once", async (t) => {
    const world = await World.create(t, { settings: { compaction: { reserveTokens: 59_000 } } });
    const { backend } = world;
    backend.script = () => backend.issued === 10 && oneCall({ n: ++backend.issued, bytes: 50_000, ms: 500 });
    await world.print(10);
    assert.equal(world.checkpoints.length, 1);
    assert.equal(backend.turns.length, 12);
  });

  test("a tiny length stop on a full context is compacted and retried once", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const { backend } = world;
    backend.script = () => backend.turns.length === 25 && { stop: "length" };
    assert.equal((await world.print(26)).stdout, "All done.\n");
    assert.deepEqual([world.checkpoints.length, backend.turns.length], [1, 28]);
    world.assertNothingLost();
  });
});

test("with images in the history, each compaction adds about the same few bytes, so hundreds of them stay small", async (t) => {
  const settings = { "preemptive-compaction": { thresholdTokens: 12_000 } };
  const world = await World.create(t, {
    settings,
    backend: { keepBodies: false, work: { bytes: 6000, image: 30_000, ms: 25 } },
  });
  const pi = world.rpc();
  const images = [{ type: "image", mimeType: "image/png", data: png(30_000) }];
  while (world.backend.issued === 0 || world.checkpoints.length < 50) await pi.work(4, "Look at this.", { images });
  const sizes = world.checkpoints.map((entry) => JSON.stringify(entry).length);
  assert.ok(Math.max(...sizes) < 30_000, String(sizes));
  world.assertNothingLost();
});
