// What a filter hides stays hidden, and persisted history is used only with consent.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ROWS } from "../support/providers.js";
import { filler, seed, textBlocks } from "../support/sessions.js";
import { BY_HAND, hex, range, root, World } from "../support/world.js";

const SECRET = "hunter2_secret_value";

function filter(pi, { hook, secret }) {
  // It also rewrites the checkpoint's id in the summary.
  const hide = (value) =>
    JSON.parse(
      JSON.stringify(value)
        .replaceAll(secret, "[hidden]")
        .replace(/forefold-\w+/g, "[id]"),
    );
  pi.on(hook, (event) => (hook === "context" ? { messages: hide(event.messages) } : hide(event.payload)));
}

function history(world) {
  seed(world, (session) => {
    session.user(`Use ${SECRET} to log in.`);
    for (const _ of range(29)) session.step(filler(11_000));
    session.assistant(textBlocks("Paused."), { tokens: 85_000 });
  });
}

describe("filters", { concurrency: 2 }, () => {
  for (const hook of ["context", "before_provider_request"]) {
    for (const order of ["before", "after"]) {
      test(`text hidden in ${hook} by an extension loaded ${order} ours is in no request or checkpoint`, async (t) => {
        const world = await World.create(t, { forefold: { maxRetries: 0 } });
        const { backend } = world;
        const path = world.extension("filter", filter, { hook, secret: SECRET });
        const pi = world.rpc({ extensions: order === "before" ? [path, root] : [root, path] });
        const command = `printf '%s_%s' hunter2 secret_value; false`;
        const opening = [
          { name: "bash", arguments: { command } },
          { name: "read", arguments: { path: SECRET } },
        ];
        backend.script = () => backend.turns.length === 1 && { calls: opening };
        await pi.work(30, `Deploy with the key ${SECRET} to staging only.`);
        assert.ok(world.lastTurn.item && backend.compactions.every(({ cached, tokens }) => cached > 0.95 * tokens));
        backend.fault = ({ kind }) => kind === "trigger" && { status: 503 };
        await pi.work(20);
        world.assertNothingLost();
        backend.fault = ({ kind }) => kind !== "turn" && { status: 503 };
        await pi.work(30);
        const search = [{ calls: [{ name: "recall_history", arguments: { query: "hunter2_secret staging" } }] }];
        backend.script = () => search.shift();
        await pi.work(0);

        assert.deepEqual(new Set(world.methods), new Set(["compaction_trigger", "summary", "digest"]));
        assert.match(world.lastTurn.text, /Deploy with the key \[hidden\] to staging only/);
        const recalled = world.entries.findLast(({ message }) => message?.toolName === "recall_history");
        assert.ok(
          !JSON.stringify([backend.requests.map(({ text }) => text), world.checkpoints, recalled]).includes(SECRET),
        );
      });
    }
  }

  test("a canary in history, URL, headers and error bodies is in no log or notice", async (t) => {
    const world = await World.create(t, { backend: { work: { bytes: 12_000, hex: hex("CANARY") } } });
    const models = JSON.parse(world.read("agent/models.json"));
    Object.assign(models.providers.openai, {
      baseUrl: `${world.backend.url}/openai/CANARY`,
      apiKey: "sk-CANARY",
      headers: { "x-a": "CANARY" },
    });
    world.write("agent/models.json", models);
    const faults = [
      { status: 400, body: { error: { code: "CANARY", message: "CANARY" } }, headers: { "retry-after": "CANARY" } },
      { drop: "before-headers" },
      { event: { type: "error", code: "CANARY", message: "CANARY" } },
    ];
    world.backend.fault = ({ kind }) => kind !== "turn" && faults[world.backend.compactions.length % 3];
    const pi = world.rpc({ row: ROWS.openai });
    await pi.work(50, "CANARY");
    await pi.send("compact");
    await pi.command("/forefold");
    await pi.command("/forefold diagnostics");
    assert.ok(pi.notices.length > 3 && world.log.length > 1);
    assert.doesNotMatch(JSON.stringify([pi.notices, pi.stderr, world.log]), /CANARY|127\.0\.0\.1/);
    assert.equal(statSync(join(world.home, "agent/forefold/operations.log")).mode & 0o077, 0);
  });
});

describe("the cold start", { concurrency: 2 }, () => {
  test("without consent cancels, and the next request is the witness", async (t) => {
    const world = await World.create(t, { settings: { allowCanonicalHistory: true } });
    world.write("project/.pi/forefold.json", { allowCanonicalHistory: true });
    history(world);
    const pi = world.rpc({
      extensions: [root, world.extension("filter", filter, { hook: "context", secret: SECRET })],
    });
    assert.equal((await pi.send("compact")).success, false);
    assert.deepEqual(world.backend.requests, []);
    assert.match(pi.notices.join(), /canonical_consent_required/);
    await pi.work(1);
    assert.deepEqual(world.methods, ["compaction_trigger"]);
    assert.ok(world.backend.requests.every(({ text }) => !text.includes(SECRET)));
    world.assertNothingLost();
  });

  for (const name of ["codex", "anthropic", "chat"]) {
    test(`with the setting compacts persisted history, over an earlier checkpoint too (${name})`, async (t) => {
      const world = await World.create(t, { settings: BY_HAND, forefold: { allowCanonicalHistory: true } });
      history(world);
      for (const _ of range(2)) {
        const pi = world.rpc({ row: ROWS[name] });
        assert.ok((await pi.send("compact")).success, pi.notices.join());
        await pi.work(8);
        await pi.quit();
      }
      // The first finds the cache long gone.
      assert.deepEqual(world.methods, ["summary", ROWS[name].method]);
      world.assertNothingLost();
    });
  }

  test("cancels over an opaque checkpoint if the prompt has changed", async (t) => {
    const world = await World.create(t, { forefold: { allowCanonicalHistory: true } });
    const first = await world.compacted();
    await first.work(8);
    await first.quit();
    const before = world.backend.requests.length;
    const pi = world.rpc({ args: ["--append-system-prompt", "Something new."] });
    assert.equal((await pi.send("compact")).success, false);
    assert.match(pi.notices.join(), /loadout_mismatch/);
    assert.equal(world.backend.requests.length, before);
  });

  test("asks once in the TUI, and sends nothing if refused", async (t) => {
    const world = await World.create(t);
    history(world);
    const pi = await world.tui();
    pi.enter("/compact");
    await pi.sees(/Compact from saved history\?/);
    pi.keys("Escape");
    await pi.sees(/canonical_consent_denied/);
    assert.deepEqual(world.backend.requests, []);
    pi.enter("/compact");
    await pi.sees(/Compact from saved history\?.*cost\s+about\s+\$0\.\d\d/s);
    pi.keys("Enter");
    await pi.sees(/Compacted from/);
    assert.deepEqual(world.methods, ["summary"]);
  });
});
