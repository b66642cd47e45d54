// /forefold pin, pins and unpin.

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ROWS } from "../support/providers.js";
import { BY_HAND, cli, root, World } from "../support/world.js";

const PIN = "Release only from the main branch.";
const settings = { ...BY_HAND, compaction: { keepRecentTokens: 200 } };
const timesSent = (world, text) => world.lastTurn.text.split(text).length - 1;

async function compact(pi) {
  await pi.work(4);
  assert.equal((await pi.send("compact")).error, undefined);
  await pi.work(0);
}

describe("pins", { concurrency: 2 }, () => {
  test("a pin is sent at once without a cache miss, once after each compaction, and no more when unpinned", async (t) => {
    const world = await World.create(t, { settings });
    const pi = world.rpc();
    assert.match(await pi.command("/forefold pins"), /^Nothing is pinned/);
    await pi.work(2);
    const before = world.lastTurn.tokens;
    assert.match(await pi.command(`/forefold pin ${PIN}`), /^Pinned/);
    await pi.command("/forefold pin Two  spaces,\nand a line");
    await pi.work(0);
    assert.deepEqual([timesSent(world, PIN), world.lastTurn.cached >= before], [1, true]);
    await compact(pi);
    await compact(pi);
    assert.equal(timesSent(world, PIN), 1);
    assert.equal(
      await pi.command("/forefold pins"),
      `Pinned on this branch:\n1. ${PIN}\n2. Two  spaces,\n   and a line`,
    );
    assert.match(await pi.command("/forefold unpin 7"), /a number from this list/);
    assert.equal(await pi.command("/forefold unpin 1"), `Unpinned: ${PIN}`);
    await pi.work(0);
    assert.match(world.lastTurn.text, /It no longer holds:\\nRelease only/);
    await compact(pi);
    assert.deepEqual([timesSent(world, PIN), timesSent(world, "Two  spaces")], [0, 1]);
  });

  test("a pin made during a run joins it, and starts no turn", async (t) => {
    const world = await World.create(t, { settings });
    const pi = world.rpc();
    world.backend.script = async () => {
      if (world.backend.remaining === 2) await pi.command(`/forefold pin ${PIN}`);
    };
    await pi.work(3);
    assert.deepEqual([timesSent(world, PIN), world.backend.turns.length], [1, 4]);
  });

  test("pins follow the branch, and survive a resume, a fork and an export", async (t) => {
    const world = await World.create(t, { settings });
    let pi = world.rpc();
    await pi.work(1);
    const unpinned = world.entries.at(-1).id;
    await pi.command(`/forefold pin ${PIN}`);
    await compact(pi);
    const pinned = world.entries.at(-1).id;
    await pi.command(`/goto ${unpinned}`);
    assert.match(await pi.command("/forefold pins"), /^Nothing/);
    await pi.command(`/goto ${pinned}`);
    await pi.command("/forefold pin Not compacted yet.");
    await pi.work(12);
    await pi.work(0, "The last prompt.");
    await pi.quit();

    const assertPinned = async () => {
      await pi.work(0);
      assert.deepEqual([timesSent(world, PIN), timesSent(world, "Not compacted yet.")], [1, 1]);
      assert.match(await pi.command("/forefold pins"), /1\. Release.*2\. Not compacted/s);
    };
    const exported = join(world.home, "exported.jsonl");
    assert.equal(cli("compact", world.session, "-o", exported).status, 0);
    pi = world.rpc();
    await assertPinned();
    const entryId = world.entries.findLast(({ message }) => message?.role === "user").id;
    assert.ok((await pi.send("fork", { entryId })).success);
    await assertPinned();
    await pi.quit();
    world.session = exported;
    pi = world.rpc();
    await assertPinned();
  });

  test("a pin outlasts Pi's own compactions", async (t) => {
    const world = await World.create(t, { settings, forefold: { enabled: false } });
    const pi = world.rpc({ row: ROWS.chat });
    await pi.command(`/forefold pin ${PIN}`);
    await compact(pi);
    await compact(pi);
    assert.deepEqual([world.methods, timesSent(world, PIN)], [[undefined, undefined], 1]);
  });

  test("a pin passes the filters like any other text", async (t) => {
    const world = await World.create(t, { settings });
    const redact = (pi) =>
      pi.on("before_provider_request", ({ payload }) =>
        JSON.parse(JSON.stringify(payload).replaceAll("hunter2", "[x]")),
      );
    const pi = world.rpc({ extensions: [root, world.extension("redact", redact)] });
    await pi.command("/forefold pin Log in with hunter2, and never as root.");
    await compact(pi);
    assert.equal(timesSent(world, "Log in with [x], and never as root."), 1);
    await pi.command("/forefold unpin");
    await compact(pi);
    assert.equal(timesSent(world, "Log in with"), 0);
    assert.ok(!world.backend.requests.some(({ text }) => text.includes("hunter2")));
  });
});
