// recall_history's filters and pointers, and the sessions that a fork or an export came from.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { filler, seed, textBlocks } from "../support/sessions.js";
import { BY_HAND, cli, range, World } from "../support/world.js";

const settings = { ...BY_HAND, compaction: { keepRecentTokens: 200 } };

async function recall(world, pi, args) {
  const replies = [{ calls: [{ name: "recall_history", arguments: args }] }];
  world.backend.script = () => replies.shift();
  await pi.work(0);
  const { messages } = (await pi.send("get_messages")).data;
  return messages.findLast(({ toolName }) => toolName === "recall_history").content[0].text;
}

async function compact(pi) {
  await pi.work(8);
  assert.equal((await pi.send("compact")).error, undefined);
}

describe("recall_history's reach", { concurrency: 2 }, () => {
  test("filters by role, tool and path, reads around a hit, and has the paste that a pointer names", async (t) => {
    const world = await World.create(t, { settings, forefold: { replacementTokenBudget: 8000 } });
    world.write("project/db.conf", "staging port = 5433");
    const pi = world.rpc();
    const replies = [{ calls: [{ name: "read", arguments: { path: "db.conf" } }] }, { text: "It is the second one." }];
    world.backend.script = () => replies.shift();
    await pi.work(0, "Which staging port do we use?");
    await pi.work(
      0,
      `Why this?\n${range(900)
        .map((n) => `    at frame${n} (/srv/app/main.js:${n}:1)`)
        .join("\n")}`,
    );
    await compact(pi);

    const headings = async (args) => (await recall(world, pi, args)).match(/(?<=^\[\w+\] ).*(?= ·.* ago)/gm);
    assert.deepEqual(await headings({ query: "staging", role: "user" }), ["user"]);
    assert.deepEqual(await headings({ query: "staging", tool: "read", path: "db.conf" }), ["output of read `db.conf`"]);
    const id = world.entries.find(({ message }) => message?.toolName === "read").id;
    assert.match(await recall(world, pi, { id, around: 1 }), /calling read.*port = 5433.*the second one/s);
    const [, pasted] = world.lastTurn.text.match(/Why this\?\\n\[…a paste.*? id (\w+)…/);
    assert.match(await recall(world, pi, { id: pasted, page: 3 }), /at frame800 /);
  });

  test("a fork finds what its parent did after the fork point, and each thing once", async (t) => {
    const world = await World.create(t, { settings });
    const pi = world.rpc();
    await pi.work(0, "The needle is red.");
    await compact(pi);
    await pi.work(0, "The needle is now blue.");
    const entryId = world.entries.findLast(({ message }) => message?.role === "user").id;
    await compact(pi);
    assert.ok((await pi.send("fork", { entryId })).success);
    const found = await recall(world, pi, { query: "needle" });
    assert.match(found, /^2 matching.*prompts ago.*\n {2}The needle is red.*came from.*\n {2}The needle is now blue/s);
  });

  test("an export's ancestors need consent, are never written to, and are named when missing", async (t) => {
    const world = await World.create(t, { settings });
    seed(world, (session) => {
      session.user("Start.");
      session.step("the needle is in the first session");
      for (const _ of range(30)) session.step(filler(10_000));
      session.assistant(textBlocks("Done."));
    });
    const [first, second, third] = [world.session, ...["second", "third"].map((name) => join(world.home, name))];
    const before = readFileSync(first, "utf8");
    assert.equal(cli("compact", first, "-o", second).status, 0);
    assert.equal(cli("compact", second, "-o", third, "--keep", "3000").status, 0);
    world.session = third;
    let pi = world.rpc();
    assert.match(await recall(world, pi, { query: "needle" }), /^No match.*withheld: \d+ of a.*allowCanonicalHistory/s);
    world.write("agent/forefold.json", { allowCanonicalHistory: true });
    assert.match(await recall(world, pi, { query: "needle" }), /^1 matching.*came from.*in the first session/s);
    assert.equal(readFileSync(first, "utf8"), before);
    await pi.quit();
    rmSync(first);
    pi = world.rpc();
    assert.match(await recall(world, pi, { query: "needle" }), /^No match.*could not be read/s);
  });
});
