// Seeing, correcting, undoing and pausing compaction, and leaving a model that keeps an encrypted checkpoint.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { codexLogin, OTHERS, ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { start } from "../support/screens.js";
import { BY_HAND, FIRST_INSTRUCTION, range, World } from "../support/world.js";

const CORRECTION = "The port is 8443, not 8080.";
const RETOLD = /Retold steps 1,2,3,4,5,6,7,8/;

describe("control", { concurrency: 2 }, () => {
  for (const name of ["codex", "anthropic", "chat"]) {
    const row = ROWS[name];

    test(`${name}: an edit and each undo only append, and survive a restart`, async (t) => {
      const world = await World.create(t, { settings: BY_HAND });
      let pi = await world.compacted({ row });
      const restart = async () => {
        const before = world.read("session.jsonl");
        await pi.quit();
        pi = world.rpc({ row });
        await pi.work(0);
        assert.ok(world.read("session.jsonl").startsWith(before));
      };
      await pi.work(0, "Use tabs in every file.");
      await pi.work(8);
      await pi.send("compact");
      pi.dialog = ({ prefill }) => ({ value: `${prefill.replace(/^.*Use tabs.*\n/gm, "")}\n${CORRECTION}` });
      assert.match(await pi.command("/forefold edit"), /saved your text/);
      await restart();
      const said = () => [CORRECTION, "Use tabs", FIRST_INSTRUCTION].map((text) => world.lastTurn.text.includes(text));
      assert.deepEqual([said(), Boolean(world.lastTurn.item)], [[true, false, true], name === "codex"]);

      await pi.work(8);
      await pi.send("compact");
      assert.ok(world.backend.compactions.at(-1).text.includes(CORRECTION));
      assert.ok(!JSON.stringify(world.checkpoints.at(-1)).includes("Use tabs"));
      assert.match(await pi.command("/forefold undo"), /undid the last compaction/);
      await restart();
      assert.deepEqual(said(), [true, false, true]);

      assert.match(await pi.command("/forefold undo"), /undid the last compaction/);
      await restart();
      assert.deepEqual([said(), Boolean(world.lastTurn.item)], [[false, true, true], name !== "chat"]);
      assert.match(await pi.command("/forefold undo"), /undid the last compaction/);
      await restart();
      assert.deepEqual([world.lastTurn.plain, world.lastTurn.item], [range(24), undefined]);
      assert.match(await pi.command("/forefold undo"), /no history of this session is compacted/);
      world.assertNothingLost();
    });
  }

  test("an undo is not compacted again at once, even after a restart, and one that would not fit is refused", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc();
    await pi.work(15);
    assert.match(await pi.command("/forefold undo"), /undid/);
    await pi.quit();
    const [resumed, requests] = [world.rpc(), world.backend.compactions.length];
    await resumed.work(2);
    assert.deepEqual([world.lastTurn.plain, world.backend.compactions.length], [range(17), requests]);
    await resumed.work(14);
    assert.equal(world.methods[2], "compaction_trigger");

    let said = "";
    for (let undos = 0; undos < 4 && !/would not fit/.test(said); undos++)
      said = await resumed.command("/forefold undo");
    assert.match(said, /would not fit: about [\d,]+ tokens, where this model has room for 83,616/);
    await resumed.work(1);
    world.assertNothingLost();
  });

  test("a pause outlasts a restart and a compaction at the limit, until it is resumed", async (t) => {
    const world = await World.create(t);
    const restart = async (pi) => pi.quit().then(() => world.rpc());
    let pi = world.rpc();
    await pi.work(1);
    await pi.command("/forefold pause");
    pi = await restart(pi);
    await pi.work(20);
    assert.equal(world.backend.compactions.length, 0);
    await pi.work(8);
    assert.deepEqual(
      world.log.map(({ trigger }) => trigger),
      ["threshold"],
    );
    pi = await restart(pi);
    await pi.work(14);
    assert.equal(world.checkpoints.length, 1);
    await pi.command("/forefold resume");
    await pi.work(4);
    assert.equal(world.checkpoints.length, 2);
    world.assertNothingLost();
  });

  test("leaving for another provider gets a summary from the cache first, once, and the way back restores the item", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const pi = await world.compacted();
    await pi.use(OTHERS.sibling);
    await pi.use(ROWS.codex);
    await pi.work(1);
    assert.equal(world.backend.compactions.length, 1);
    const before = world.lastTurn;
    world.backend.compactionMs = 300;
    await pi.use(ROWS.openai);
    await pi.use(ROWS.chat);
    await pi.work(0);
    const [, asked, ...more] = world.backend.compactions;
    assert.deepEqual([asked.profile, asked.cached, more], ["codex", before.tokens, []]);
    assert.match(world.lastTurn.text, RETOLD);
    assert.doesNotMatch(pi.notices.join(), /checkpoint_incompatible/);
    assert.ok(world.checkpoints.at(-1).usage.cacheRead > 0);
    await pi.use(ROWS.codex);
    await pi.work(0);
    assert.deepEqual([world.lastTurn.item, RETOLD.test(world.lastTurn.text)], [before.item, false]);
  });

  test("a failed summary on leaving is told at once, and one on demand outlives Forefold", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    const pi = await world.compacted();
    world.backend.fault = ({ kind }) => kind === "summary" && { status: 503 };
    await pi.use(ROWS.chat);
    await until(() => /wrote no summary.*HTTP 503.*knows less/s.test(pi.notices.join()));
    world.backend.fault = () => undefined;
    await pi.use(ROWS.codex);
    assert.match(await pi.command("/forefold summary"), /saved a readable summary/);
    assert.match(await pi.command("/forefold summary"), /readable already/);
    await pi.quit();
    await world.print(0, { extensions: [] });
    assert.match(world.lastTurn.text, RETOLD);
  });

  test("just after a resume, the summary is written from the item alone, and an edit still holds", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    let pi = await world.compacted();
    pi.dialog = ({ prefill }) => ({ value: `${prefill.replace(/^.*billing table.*\n/gm, "")}\n${CORRECTION}` });
    await pi.command("/forefold edit");
    await pi.work(0, "The latest words.");
    const { item } = world.lastTurn;
    await pi.quit();
    pi = world.rpc();
    await pi.use(ROWS.chat);
    await pi.work(0);
    const [, asked, ...more] = world.backend.compactions;
    assert.deepEqual([asked?.item, asked?.plain, more], [item, [], []]);
    const held = ({ text }) => [FIRST_INSTRUCTION, CORRECTION, "The latest words."].filter((it) => text.includes(it));
    assert.deepEqual([held(asked), held(world.lastTurn)], [[], [CORRECTION, "The latest words."]]);
    assert.match(world.lastTurn.text, new RegExp(`Retold steps ${asked.known.join()}\\.`));
    assert.ok(asked.known.length > 0);
    assert.doesNotMatch(pi.notices.join(), /checkpoint_incompatible/);
  });

  test("after a resume under another account, leaving sends the item nowhere", async (t) => {
    const world = await World.create(t, { settings: BY_HAND });
    await (await world.compacted()).quit();
    world.write("agent/auth.json", { "openai-codex": codexLogin("account-b") });
    const pi = world.rpc();
    await pi.use(ROWS.chat);
    await until(() => /wrote no summary.*checkpoint_incompatible/.test(pi.notices.join()));
    assert.equal(world.backend.compactions.length, 1);
  });

  test("the log tells of a job that a change of model ended, and of one that was killed", async (t) => {
    const world = await World.create(t, { backend: { compactionMs: 60_000 } });
    const pi = world.rpc();
    await pi.work(8);
    await until(() => world.backend.compactions.length === 1);
    await pi.use(OTHERS.sibling);
    await pi.work(1);
    await until(() => world.backend.compactions.length === 2);
    pi.child.kill("SIGKILL");
    await pi.exited;
    assert.match(await world.rpc().command("/forefold diagnostics"), /Outcome +killed\nStage +re(questing|ceiving)/);
    assert.deepEqual(
      world.log.map(({ outcome, code }) => `${outcome} ${code}`),
      ["cancelled preparation_model_changed", "killed null"],
    );
  });

  test("each command in the TUI", async (t) => {
    const { world, pi, shows, work } = await start(t, 80);
    const run = (command, pattern) => {
      pi.enter(`/forefold ${command}`);
      return shows(command.replace(" ", "-"), pattern);
    };
    await run("help", /forefold undo +Take back/);
    pi.keys("-l", "/forefold s");
    await shows("completion", /show +See what the model gets/);
    pi.keys("Tab", "Enter");
    await shows("show-empty", /Recent messages, word for word \(0\)/);
    await work(15);
    await run("show", /Your own words +\d+.*encrypted checkpoint +[\d,]+.*not sent to this model/s);
    await run("show 2", /Your own words:.*billing table/s);
    await run("edit", /Correct what the model remembers/);
    pi.enter(`\n${CORRECTION}`);
    await shows("edit-saved", /saved your text/);
    await work(0, "Go on.");
    assert.ok(world.lastTurn.item && world.lastTurn.text.includes(CORRECTION));
    await run("show", /as you edited it/);
    world.backend.compactionMs = 60_000;
    await run("summary", /asking gpt-6.2-astra for a readable summary/);
    await until(() => world.backend.compactions.at(-1).kind === "summary");
    pi.keys("Escape");
    await until(() => world.backend.compactions.at(-1).closedEarly);
    pi.enter("/model local/qwen");
    await pi.sees(/Model: qwen/);
    pi.enter("Are you there?");
    await shows("leaving-wait", /Are you there\?.*Working.*asking gpt-6.2-astra/s);
    pi.keys("Escape");
    await until(() => !/Working|asking gpt/.test(pi.screen()));
    world.backend.compactionMs = 0;
    pi.enter("/model openai-codex/gpt-6.2-astra");
    await pi.sees(/Model: gpt/);
    await work(0, "Once more.");
    pi.enter("/model local/qwen");
    await shows("leaving", /written a summary for other models/);
    await run("undo", /undid the last compaction/);
    await run("pause", /is paused/);
    await run("status", /paused, until.*handover.*undo/s);
    await run("resume", /at the threshold again/);
  });
});
