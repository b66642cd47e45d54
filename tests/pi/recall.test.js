// The recall_history tool.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { filler, seed, textBlocks } from "../support/sessions.js";
import { hex, range, root, World } from "../support/world.js";

async function call(world, pi, name, args) {
  const replies = [{ calls: [{ name, arguments: args }] }];
  world.backend.script = () => replies.shift();
  await pi.work(0);
  return world.entries.findLast(({ message }) => message?.toolName === name).message.content[0].text;
}

describe("recall_history", { concurrency: 2 }, () => {
  test("finds a string planted 20 compactions ago, after a restart, and pages through its entry", async (t) => {
    const world = await World.create(t);
    let pi = world.rpc();
    assert.match(await call(world, pi, "recall_history", { query: "x" }), /Nothing has been compacted/);
    await call(world, pi, "work", {
      n: 0,
      bytes: 30_000,
      hex: hex("The staging DB is on port 54329.\n连接数据库失败\x1b[2J"),
    });
    while (world.checkpoints.length < 21) await pi.work(20);
    await pi.quit();
    pi = world.rpc();
    const recall = (args) => call(world, pi, "recall_history", args);
    const found = await recall({ query: "staging db port" });
    assert.match(found, /^1 matching entries.*output of work · \d+ prompts ago.*\n.*port 54329/s);
    assert.match(await recall({ query: "数据库" }), /连接数据库失败\ufffd\[2J/);
    assert.match(await recall({ query: '"port staging"' }), /^No match/);
    const id = found.match(/\[(\w+)\]/)[1];
    assert.match(await recall({ id }), /page 1 of 3:\n§0§\nThe staging DB/);
    assert.match(await recall({ id, page: 4 }), /ends on page 3/);
    assert.match(world.lastTurn.text, /The recall_history tool/);
  });

  test("never returns hidden, edited-out, custom or !! text, even with consent", async (t) => {
    const world = await World.create(t, { forefold: { allowCanonicalHistory: true } });
    const ids = [];
    seed(world, (session) => {
      session.user("needle from the user");
      ids.push(
        session.message({ role: "bashExecution", command: "a", output: "needle private", excludeFromContext: true }),
      );
      session.message({ role: "bashExecution", command: "b", output: "needle shared" });
      ids.push(session.entry({ type: "custom_message", customType: "x", content: "needle custom", display: true }));
      ids.push(session.user("needle filtered"), session.user("needle omitted"));
      session.entry({ type: "context_edit", targetId: ids.at(-1), replacement: null });
      session.entry({
        type: "context_edit",
        targetId: session.user("needle original"),
        replacement: { content: "needle edited" },
      });
    });
    const drop = (pi) =>
      pi.on("context", ({ messages }) => ({
        messages: messages.filter((message) => !JSON.stringify(message).includes("needle filtered")),
      }));
    const pi = await world.compacted({ extensions: [root, world.extension("drop", drop)] });
    const found = await call(world, pi, "recall_history", { query: "needle" });
    assert.deepEqual(found.match(/needle [a-z ]+/g).sort(), ["needle edited", "needle from the user", "needle shared"]);
    for (const id of ids) assert.match(await call(world, pi, "recall_history", { id }), /^No compacted entry/);
  });

  test("needs consent for history that was compacted without Forefold", async (t) => {
    const world = await World.create(t);
    seed(world, (session) => {
      session.user("an old needle");
      for (const _ of range(3)) session.step(filler(100));
      const firstKeptEntryId = session.assistant(textBlocks("Done."));
      session.entry({ type: "compaction", summary: "Earlier work.", firstKeptEntryId, tokensBefore: 1 });
    });
    const pi = world.rpc();
    assert.match(await call(world, pi, "recall_history", { query: "needle" }), /^No match.*allowCanonicalHistory/s);
    world.write("agent/forefold.json", { allowCanonicalHistory: true });
    assert.match(await call(world, pi, "recall_history", { query: "needle" }), /an old needle/);
  });
});
