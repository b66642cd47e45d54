// `/forefold doctor`, and the reasons that it and the notices give.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { start } from "../support/screens.js";
import { BY_HAND, FIRST_INSTRUCTION, root, World } from "../support/world.js";

/** The model knows the code word only if an item stands for it, or its own summary has it. */
function remember(backend) {
  const word = () => backend.requests.flatMap(({ text }) => text.match(/word is (\w+)/)?.[1] ?? []).at(-1);
  const summary = backend.summary.bind(backend);
  backend.summary = (request) => `${summary(request)}\nRemembered: ${word()}`;
  backend.script = ({ text, item }) => {
    const knows = item || text.includes("Remembered: ");
    return /What is the vault/.test(text) ? { text: knows ? word() : "No idea." } : undefined;
  };
}

describe("doctor", { concurrency: 2 }, () => {
  test("with the go-ahead it compacts and replays a made-up conversation on each route, and leaves the session alone", async (t) => {
    const world = await World.create(t, { forefold: { routes: FORCED_ROUTES } });
    const pi = world.rpc();
    await pi.work(1, FIRST_INSTRUCTION);
    const before = world.backend.requests.length;
    pi.dialog = () => ({ confirmed: false });
    assert.match(await pi.command("/forefold doctor"), /Last failure +none/);
    assert.equal(world.backend.requests.length, before);

    pi.dialog = () => ({ confirmed: true });
    remember(world.backend);
    for (const [name, row] of Object.entries(ROWS)) {
      await pi.use(row);
      const report = await pi.command("/forefold doctor");
      assert.match(report, new RegExp(`Compaction +ok, by ${row.method} .*Replay +ok`, "s"), `${name}: ${report}`);
      if (/trigger|summary|anthropic/.test(row.method)) assert.match(report, /Cache +ok/, `${name}: ${report}`);
    }
    assert.ok(world.backend.requests.slice(before).every(({ text }) => !text.includes(FIRST_INSTRUCTION)));
    assert.equal(world.checkpoints.length, 0);
    assert.equal(world.entries.filter(({ type }) => type === "usage").length, Object.keys(ROWS).length);
  });

  test("a summary that loses the planted fact, and a cache that is not read, are found", async (t) => {
    const world = await World.create(t);
    const pi = world.rpc({ row: ROWS.chat });
    pi.dialog = () => ({ confirmed: true });
    const count = world.backend.count.bind(world.backend);
    world.backend.count = (request, _scope, ...rest) => count(request, request.kind, ...rest);
    world.backend.script = ({ text }) => ({
      text: text.match(/marigold|obsidian|juniper|albatross|saffron|tundra|walrus|quince/)?.[0] ?? "No.",
    });
    assert.match(await pi.command("/forefold doctor"), /Cache +MISSED.*Replay +FAILED/s);
  });

  test("the provider's words reach the screen, but neither the report nor the log", async (t) => {
    const extensions = (world) => [world.extension("redactor", (pi) => pi.on("context", () => {}))];
    const { world, pi, shows } = await start(t, 80, { extensions });
    remember(world.backend);
    const body = { error: { message: "Not for org-secret \x1b[2J at https://private.example" } };
    world.backend.fault = ({ kind }) => kind === "trigger" && { status: 403, body };
    pi.enter("/forefold doctor");
    await shows("doctor", /Extensions +work, Forefold, redactor.*Try a real compaction/s);
    pi.keys("Enter");
    const [report] = await shows("doctor-live", /Forefold doctor.*(?=the provider said this.*org-secret)/s);
    assert.match(report, /FELL BACK to summary after \[remote_http_error; HTTP 403\]/);
    for (const text of [report, JSON.stringify(world.log)])
      for (const secret of ["org-secret", "127.0.0.1", world.home, "made-up."]) assert.ok(!text.includes(secret));
    pi.enter("/forefold doctor");
    await shows(
      "doctor-failure",
      /Last failure +\[remote_http_error; HTTP 403\] on compaction_trigger while\s+receiving/,
    );
  });

  test("a missing credential and a missing provider have reasons of their own", async (t) => {
    const world = await World.create(t, { settings: BY_HAND, forefold: { allowCanonicalHistory: true } });
    const theirs = (pi, baseUrl) => {
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
      const models = [{ id: "m", name: "m", input: ["text"], cost, contextWindow: 100_000, maxTokens: 1000 }];
      pi.registerProvider("theirs", { baseUrl, apiKey: "$THEIR_KEY", api: "openai-completions", models });
      pi.registerCommand("logout-theirs", { handler: async () => void delete process.env.THEIR_KEY });
      pi.registerCommand("remove-theirs", { handler: async () => pi.unregisterProvider("theirs") });
    };
    const extensions = [root, world.extension("theirs", theirs, `${world.backend.url}/chat/v1`)];
    const pi = world.rpc({ extensions, env: { THEIR_KEY: "sk-made-up" } });
    const cancels = async (code) => {
      await pi.send("compact");
      assert.match(pi.notices.at(-1), new RegExp(`cancelled \\[${code}\\]`));
    };
    await pi.work(12);
    world.write("agent/auth.json", {});
    await cancels("credentials_unavailable");
    await pi.use({ model: "theirs/m" });
    await pi.work(0);
    await pi.command("/logout-theirs");
    await cancels("authentication_failed");
    await pi.command("/remove-theirs");
    await cancels("provider_unavailable");
  });
});
