// Forefold beside Pi's own compaction, other extensions, other plugins, and a second copy of itself.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { compile } from "../support/c.js";
import { ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { root, World } from "../support/world.js";

function copyOfPackage(world, parts = ["package.json", "extensions", "host-shim/pi", "dist"]) {
  const copy = join(world.home, "copy");
  for (const part of parts) cpSync(join(root, part), join(copy, part), { recursive: true });
  return copy;
}

describe("other extensions", { concurrency: 2 }, () => {
  test("a provider that is partly registered again keeps its models and URL", async (t) => {
    const world = await World.create(t);
    const provider = (pi, baseUrl) => {
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
      const model = {
        id: "m",
        name: "M",
        reasoning: false,
        input: ["text"],
        cost,
        contextWindow: 100_000,
        maxTokens: 60_000,
      };
      pi.registerProvider("theirs", { baseUrl, apiKey: "sk-made-up", api: "openai-completions", models: [model] });
      pi.registerCommand("touch", {
        handler: async (_args, ctx) => {
          pi.registerProvider("theirs", { headers: { "x-later": "yes" } });
          await ctx.modelRegistry.refresh();
        },
      });
    };
    const extensions = [world.extension("provider", provider, `${world.backend.url}/chat/v1`), root];
    const pi = world.rpc({ row: { model: "theirs/m" }, extensions });
    await pi.work(2);
    await pi.command("/touch");
    await pi.use({ model: "theirs/m" });
    await pi.work(15);
    assert.equal(world.backend.compactions[0].headers["x-later"], "yes");
    await pi.command("/again");
    await pi.work(15);
    assert.ok(world.checkpoints.length >= 2);
    world.assertNothingLost();
  });

  test("a virtual model is compacted as the model that it routes to", async (t) => {
    const world = await World.create(t);
    const virtual = (pi) =>
      pi.registerVirtualModel({
        provider: "router",
        id: "auto",
        name: "Auto",
        route: (_request, ctx) => ({
          model: ctx.modelRegistry.find("openai-codex", "gpt-6.2-astra"),
          thinkingLevel: "low",
        }),
      });
    await world.print(30, { row: { model: "router/auto" }, extensions: [root, world.extension("virtual", virtual)] });
    assert.deepEqual(new Set(world.methods), new Set(["compaction_trigger"]));
    world.assertNothingLost();
  });

  test("a provider with its own stream function, and no payload, is summarised ahead", async (t) => {
    const world = await World.create(t);
    const source = `import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
      let n = 0;
      export default (pi) => pi.registerProvider("own", {
        baseUrl: "http://127.0.0.1:1", apiKey: "made-up", api: "own-api",
        models: [{ id: "m", name: "M", input: ["text"], cost: {}, contextWindow: 100000, maxTokens: 60000 }],
        streamSimple(model, { messages }) {
          const json = JSON.stringify(messages);
          const asked = JSON.stringify(messages.at(-1)).includes("Write it now");
          const text = asked ? json.match(/§\\d+§/g).join(" ").padEnd(1200, ".") : json.match(/§\\d+§/g)?.join("");
          const call = { type: "toolCall", id: "c" + n, name: "work", arguments: { n: n + 1, bytes: 12000, ms: 10 } };
          const content = !asked && n++ < 20 ? [call] : [{ type: "text", text }];
          const usage = { input: json.length >> 2, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: json.length >> 2, cost: { total: 0 } };
          const stopReason = content[0] === call ? "toolUse" : "stop";
          const message = { role: "assistant", content, api: model.api, provider: "own", model: "m", usage, stopReason, timestamp: Date.now() };
          const stream = createAssistantMessageEventStream();
          stream.push({ type: "done", reason: stopReason, message });
          return stream;
        },
      });`;
    const { stdout } = await world.print(0, {
      row: { model: "own/m" },
      extensions: [root, world.write("own.js", source)],
    });
    assert.deepEqual([stdout.match(/\d+/g).length, world.methods[0], world.log[0].trigger], [20, "summary", "ahead"]);
  });

  test("with usePiNativeThreshold they see their usual events, and nobody waits", async (t) => {
    const settings = { "preemptive-compaction": { usePiNativeThreshold: true } };
    const world = await World.create(t, { settings });
    const listener = (pi) => {
      for (const name of ["session_before_compact", "session_compact"]) pi.on(name, () => void console.error(name));
    };
    const { stderr } = await world.print(32, { extensions: [root, world.extension("listener", listener)] });
    assert.equal(stderr, "session_before_compact\nsession_compact\n");
    assert.deepEqual(
      world.log.map(({ trigger }) => trigger),
      ["ahead"],
    );
    world.assertNothingLost();
  });
});

describe("left to the host", { concurrency: 2 }, () => {
  const setups = {
    "the host route": { forefold: { routes: { local: "host" } } },
    "the remote module off": { forefold: { enabled: false } },
    "Observational Memory": { settings: { "observational-memory": { compactAfterTokens: 40_000 } } },
  };
  for (const [name, setup] of Object.entries(setups)) {
    test(`with ${name}, Pi compacts at our threshold and the task goes on`, async (t) => {
      const world = await World.create(t, setup);
      const pi = world.rpc({ row: ROWS.chat });
      await pi.work(16);
      await until(() => world.backend.remaining === 0 && pi.count("agent_settled") === 2);
      assert.deepEqual(
        world.checkpoints.map(({ fromHook }) => fromHook),
        [false],
      );
      assert.equal(world.entries.filter(({ customType }) => customType === "forefold-continuation").length, 1);
    });
  }

  test("there is no continuation after a final reply or a failure", async (t) => {
    const world = await World.create(t, { forefold: { enabled: false }, settings: { retry: { enabled: false } } });
    const pi = world.rpc({ row: ROWS.chat });
    world.backend.script = ({ issued }) => issued === 11 && { text: "word ".repeat(8000) };
    await pi.work(11);
    await until(() => pi.count("compaction_end") === 1);
    Object.assign(world.backend, {
      script: () => undefined,
      fault: ({ kind }) => kind === "summary" && { status: 400 },
    });
    await pi.work(30);
    await until(() => pi.count("compaction_end") === 2);
    await sleep(300);
    assert.equal(pi.count("agent_start"), 2);
  });

  test("input typed during the compaction comes instead of the continuation", async (t) => {
    const world = await World.create(t, { forefold: { enabled: false }, backend: { compactionMs: 1000 } });
    const pi = await world.tui({ row: ROWS.chat });
    world.backend.remaining = 14;
    pi.enter("Begin.");
    await until(() => world.backend.compactions.length);
    pi.enter("Stop, do this instead.");
    await pi.sees(/All done/);
    assert.match(world.lastTurn.text, /Stop, do this instead/);
    assert.doesNotMatch(world.lastTurn.text, /Carry on with the same task/);
  });

  test("print mode leaves the moment to Pi", async (t) => {
    const world = await World.create(t, { forefold: { enabled: false } });
    await world.print(30, { row: ROWS.chat });
    assert.ok(world.checkpoints[0].tokensBefore > 83_616);
  });

  test("over an opaque checkpoint it layers instead", async (t) => {
    const world = await World.create(t);
    const pi = await world.compacted();
    world.write("agent/forefold.json", { routes: { "openai-codex": "host" } });
    await pi.work(8);
    await pi.send("compact");
    await pi.work(0);
    assert.deepEqual(world.methods, ["compaction_trigger", "summary"]);
    world.assertNothingLost();
  });
});

describe("loading", { concurrency: 2 }, () => {
  test("of two copies one works and one stands down, after /reload too", async (t) => {
    const world = await World.create(t);
    const copy = copyOfPackage(world);
    const pi = world.rpc({ extensions: [root, copy] });
    await pi.work(14);
    await pi.command("/again");
    await pi.work(14);
    const notice = `Forefold: the copy in ${copy}/ stood down, because the one in ${root} is loaded.`;
    assert.deepEqual(pi.notices, [notice, notice]);
    assert.ok(world.checkpoints.length >= 2 && world.backend.compactions.length <= world.checkpoints.length + 2);
    world.assertNothingLost();
  });

  test("a missing build says what to run, and that the opaque checkpoint goes unused", async (t) => {
    const world = await World.create(t);
    await (await world.compacted()).quit();
    const pi = world.rpc({ extensions: [copyOfPackage(world, ["package.json", "extensions", "host-shim/pi"])] });
    await pi.work(8);
    assert.equal(pi.notices.length, 2);
    assert.match(pi.notices[1], /goes on from its readable summary/);
    assert.match(pi.notices[0], /not built\. Run `npm run build` in /);
  });

  test("a build for another platform says so", async (t) => {
    const world = await World.create(t);
    const dist = join(copyOfPackage(world), "dist");
    renameSync(
      join(
        dist,
        readdirSync(dist).find((name) => name.endsWith(".node")),
      ),
      join(dist, "forefold.aix-ppc64.node"),
    );
    assert.match((await world.print(0, { extensions: [join(dist, "..")] })).stderr, /built for aix-ppc64, not /);
  });

  test("too old a Pi says what to run", async (t) => {
    const world = await World.create(t);
    // Pi reads its version from the package folder, which this variable moves.
    const folder = join(
      world.write("old/package.json", { name: "@earendil-works/pi-coding-agent", version: "1.9.1" }),
      "..",
    );
    cpSync(join(root, "node_modules/@earendil-works/pi-coding-agent/dist/modes"), join(folder, "dist/modes"), {
      recursive: true,
    });
    const { stderr } = await world.print(0, { env: { PI_PACKAGE_DIR: folder } });
    assert.equal(stderr, "Forefold is off: it needs Pi 1.11.0 or later, and this is 1.9.1. Run `pi update`.\n");
  });

  test("each bad setting gets one notice, and its default applies", async (t) => {
    const settings = { "preemptive-compaction": { thresholdRatio: 85 } };
    const world = await World.create(t, { settings, forefold: { maxRetries: 7 } });
    assert.deepEqual((await world.print(15)).stderr.trim().split("\n"), [
      "Forefold: in forefold.json, maxRetries is 7, but must be a whole number from 0 to 2. The default applies.",
      "Forefold: preemptive-compaction.thresholdRatio is 85, but must be a number above 0 and at most 1. The default applies.",
    ]);
    assert.equal(world.checkpoints.length, 1);
  });

  test("a C plugin in the agent's folder overrides our result, and a damaged file is only reported", async (t) => {
    const world = await World.create(t);
    const plugins = join(world.home, "agent/forefold/plugins");
    mkdirSync(plugins, { recursive: true });
    compile("abi/examples/plugin.c", join(plugins, "example.so"), "-shared", "-fPIC");
    world.write("agent/forefold/plugins/broken.so", "not a library");
    const pi = await world.compacted();
    await pi.work(0);
    assert.match(world.checkpoints[0].summary, /example plugin/);
    assert.match(pi.notices.join(), /broken\.so is not a shared library/);
    assert.equal(world.entries.filter(({ type }) => type === "usage").length, 1, "our unused work is still billed");
  });
});
