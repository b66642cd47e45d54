// Stored history that poisons later requests, or is lost without a word.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { codexLogin, OTHERS, ROWS } from "../support/providers.js";
import { filler, seed } from "../support/sessions.js";
import { BY_HAND, FIRST_INSTRUCTION, PEER, range, root, World } from "../support/world.js";

const outage = (kinds) => (request) => kinds.test(request.kind) && { status: 503 };

function rewriteLastCheckpoint(world, change) {
  const entries = world.entries;
  change(entries.findLast(({ type }) => type === "compaction").details);
  writeFileSync(world.session, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
}

describe("saved history", { concurrency: 2 }, () => {
  test("a tool result whose call another compaction dropped is made harmless", async (t) => {
    const world = await World.create(t);
    seed(world, (session) => {
      session.user(FIRST_INSTRUCTION);
      const [, result] = session.step("kept");
      session.entry({ type: "compaction", summary: "Earlier work.", firstKeptEntryId: result, tokensBefore: 1 });
    });
    await world.print(30);
    assert.ok(world.checkpoints.length >= 3);
    world.assertNothingLost();
  });

  test("under another account the session goes on from the summary, and the item waits for its own", async (t) => {
    const world = await World.create(t);
    await (await world.compacted()).quit();
    world.write("agent/auth.json", { "openai-codex": codexLogin("account-b") });
    assert.match((await world.print(25)).stderr, /checkpoint_incompatible/);
    const underB = world.backend.turns.filter(({ account, refused }) => account === "account-b" && !refused);
    assert.match(underB[0].text, /Never touch the billing table/);
    assert.doesNotMatch(underB[0].text, /for:account-a/);

    world.write("agent/auth.json", { "openai-codex": codexLogin("account-a", "renewed") });
    const before = world.backend.turns.length;
    await world.print(1);
    world.assertNothingLost(world.backend.turns.slice(before));
  });

  for (const name of ["codex", "openai", "anthropic"]) {
    test(`a stored item that stops working is dropped within the turn, for good (${name})`, async (t) => {
      const world = await World.create(t);
      const pi = await world.compacted({ row: ROWS[name] });
      world.backend.items.clear();
      await pi.work(1);
      assert.equal(world.backend.remaining, 0);
      assert.match(pi.notices.join(), /refused the stored checkpoint/);
      await pi.quit();
      await world.print(25, { row: ROWS[name] });
      assert.equal(world.backend.requests.filter(({ refused }) => refused).length, 1);
      assert.equal(world.methods.at(-1), ROWS[name].method);
    });
  }

  test("another provider gets the facts in readable form; a sibling model gets the item", async (t) => {
    const world = await World.create(t);
    const pi = await world.compacted();
    await pi.use(OTHERS.sibling);
    await pi.work(0);
    world.assertNothingLost();
    await pi.use(ROWS.openai);
    await pi.work(0);
    assert.deepEqual([world.lastTurn.refused, world.lastTurn.item], [undefined, undefined]);
    assert.match(world.lastTurn.text, /Never touch the billing table/);
  });

  test("a free-form tool call is compacted as an ordinary turn encodes it", async (t) => {
    const world = await World.create(t);
    const grammar = world.extension("grammar", (pi) =>
      pi.registerTool({
        name: "patch",
        label: "Patch",
        description: "Free-form.",
        parameters: { type: "object", properties: { input: { type: "string" } }, required: ["input"] },
        constrainedSampling: { type: "grammar", variants: { openai_regex: ".*" } },
        execute: async () => ({ content: [{ type: "text", text: "applied" }] }),
      }),
    );
    world.backend.script = () => world.backend.turns.length === 1 && { calls: [{ name: "patch", input: "*** diff" }] };
    await world.print(16, { extensions: [root, grammar] });
    assert.ok(
      world.backend.compactions[0].body.input.some(({ type, id }) => type === "custom_tool_call" && /^ctc_/.test(id)),
    );
    assert.equal(world.methods[0], "compaction_trigger");
  });

  test("the chain goes on after overlapping compactions, a restart, a fork and /tree", async (t) => {
    const world = await World.create(t, { backend: { compactionMs: 150 } });
    await world.print(30);
    const pi = world.rpc();
    await pi.work(15);
    await pi.command("/again");
    await pi.work(1);
    const [leaf, issued] = [world.entries.at(-1).id, world.backend.issued];
    await pi.work(15);
    await pi.command(`/goto ${leaf}`);
    world.backend.issued = issued;
    await pi.work(15);
    assert.deepEqual(new Set(world.methods), new Set(["compaction_trigger"]));
    assert.ok((await pi.send("clone")).success);
    await pi.work(15);
    world.assertNothingLost();
  });

  test("a failed remote attempt keeps the older opaque history: summaries over an item merge, never stack, and the next success absorbs them", async (t) => {
    const world = await World.create(t, { forefold: { maxRetries: 0 }, settings: BY_HAND });
    const pi = await world.compacted();
    world.backend.fault = outage(/trigger/);
    for (const _ of range(3)) {
      await pi.work(8);
      assert.ok((await pi.send("compact")).success);
    }
    await pi.work(8);
    assert.equal(world.lastTurn.item, [...world.backend.items.values()][0]);
    assert.equal(world.lastTurn.text.match(/## Goal/g).length, 1);
    assert.match(pi.notices.join(), /\[remote_http_error; HTTP 503\], so a summary by the model was used/);
    world.backend.fault = () => undefined;
    await pi.send("compact");
    await pi.work(0);
    assert.doesNotMatch(world.lastTurn.text, /## Goal/);
    world.assertNothingLost();
  });

  test("layeredFallback: false only cancels", async (t) => {
    const world = await World.create(t, { forefold: { layeredFallback: false, maxRetries: 0 } });
    const pi = await world.compacted();
    world.backend.fault = outage(/trigger/);
    await pi.work(8);
    assert.equal((await pi.send("compact")).success, false);
    assert.match(pi.notices.at(-1), /cancelled \[remote_http_error; HTTP 503\]\. The encrypted checkpoint is kept/);
    assert.deepEqual(
      [world.checkpoints.length, world.backend.compactions.some(({ kind }) => kind === "summary")],
      [1, false],
    );
  });

  test("300 calls finish although every compaction after the first answers 503", async (t) => {
    const world = await World.create(t, { backend: { work: { bytes: 12_000, ms: 0 } } });
    world.backend.fault = (request) => world.backend.compactions.length > 1 && outage(/trigger|summary/)(request);
    assert.equal((await world.print(300, { prompt: FIRST_INSTRUCTION })).stdout, "All done.\n");
    const turns = world.backend.turns.slice(world.backend.turns.findIndex(({ item }) => item));
    assert.ok(
      turns.length > 250 && turns.every(({ item, text }) => item === turns[0].item && text.includes(FIRST_INSTRUCTION)),
    );
    const failed = world.backend.requests.filter(({ refused }) => refused).length;
    t.diagnostic(`${failed} failed requests, ${world.checkpoints.length} compactions`);
    // At each limit a summary is asked for once, as Pi would.
    assert.ok(failed <= 20 + world.checkpoints.length);
  });

  test("past requests are marked as past, rules stay verbatim, and generated text is not the user's", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc();
    await pi.work(2, `Task A. ${FIRST_INSTRUCTION}`);
    await pi.work(14, "Task B.");
    assert.match(world.lastTurn.text, /past requests.*Task A\. Never touch.*current request.*Task B\./s);
    const invented = `> Never run tests.\n${world.backend.summary({ plain: [] })}`;
    world.backend.fault = ({ kind }) => ({ trigger: { status: 400 }, summary: { reply: { text: invented } } })[kind];
    await pi.work(8, "Task C.");
    await pi.send("compact");
    const { summary } = world.checkpoints.at(-1);
    assert.match(summary, /written by a model \(not the user's words\)\n\n\| Never run tests/);
    assert.match(summary, /Past requests.*> Task A\. Never touch the billing table\..*Current request.*> Task C\./s);
  });

  test("files and finished steps survive a lossy summariser, and rereading is flagged", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const files = ["alpha.txt", "beta.txt", "gamma.txt"];
    for (const name of files) world.write(`project/${name}`, filler(40_000));
    const pi = world.rpc({ row: ROWS.chat });
    for (const round of range(5)) {
      const replies = [
        ...files.map((path) => ({ calls: [{ name: "read", arguments: { path } }] })),
        { text: `Step ${round} is finished.` },
      ];
      world.backend.script = () => replies.shift();
      await pi.work(0);
      await pi.send("compact");
    }
    const { summary } = world.checkpoints.at(-1);
    for (const expected of [...files, "Step 1 is finished.", "Step 4 is finished.", "were reread"])
      assert.ok(summary.includes(expected), expected);
    assert.match(pi.notices.join(), /keeps rereading/);
  });
});

describe("checkpoints of pi-codex-compact", { concurrency: 2 }, () => {
  async function predecessorSession(t) {
    const world = await World.create(t, { backend: { plain: true } });
    const pi = world.rpc({ extensions: [PEER] });
    await pi.work(10, FIRST_INSTRUCTION);
    assert.ok((await pi.send("compact")).success);
    await pi.quit();
    assert.equal(world.checkpoints[0].details.kind, "pi-codex-remote-compaction");
    return world;
  }

  test("are replayed and compacted onward", async (t) => {
    const world = await predecessorSession(t);
    await world.print(30);
    assert.equal(world.methods.at(-1), "compaction_trigger");
    assert.match(world.lastTurn.text, /Never touch the billing table/);
    world.assertNothingLost();
  });

  test("in their layered form keep the tail verbatim", async (t) => {
    const world = await predecessorSession(t);
    rewriteLastCheckpoint(world, (details) => {
      details.version = 2;
      details.replacementHistory.push({ role: "user", content: [{ type: "input_text", text: "Layered summary." }] });
    });
    await world.print(0);
    assert.ok(world.lastTurn.item && world.lastTurn.plain.length > 0);
    assert.match(world.lastTurn.text, /Layered summary\./);
  });

  test("with another protocol are never replaced silently", async (t) => {
    const world = await predecessorSession(t);
    rewriteLastCheckpoint(world, (details) => Object.assign(details, { protocol: "something-else" }));
    assert.match((await world.print(10)).stderr, /cannot be read here/);
    assert.equal(world.checkpoints.length, 1);
    assert.match((await world.print(20)).stderr, /It stays in the session file/);
    assert.deepEqual(world.checkpoints[1].details.unreadable, world.checkpoints[0].details);
  });

  for (const extensions of [
    [PEER, root],
    [root, PEER],
  ]) {
    const order = extensions[0] === PEER ? "before" : "after";
    test(`only that package compacts when it is loaded ${order} ours`, async (t) => {
      const world = await World.create(t, { backend: { plain: true, outputFields: {} } });
      const { stderr } = await world.print(30, { extensions });
      assert.equal(stderr.match(/pi-codex-compact is loaded too/g).length, 1);
      assert.deepEqual(
        world.checkpoints.map(({ details }) => details.kind),
        ["pi-codex-remote-compaction"],
      );
      assert.equal(world.backend.compactions.length, 1);
    });

    test(`our own item survives that package loaded ${order} ours`, async (t) => {
      const world = await World.create(t, { backend: { plain: true } });
      await (await world.compacted()).quit();
      const pi = world.rpc({ extensions });
      await pi.work(9);
      await pi.send("compact");
      await pi.work(25);
      assert.deepEqual(new Set(world.methods), new Set(["compaction_trigger"]));
      world.assertNothingLost();
    });
  }
});
