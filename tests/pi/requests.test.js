// A compaction request goes the way that the session's own requests go, and costs what Pi would say it costs.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { codexLogin, ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { BY_HAND, root, SMALL, World } from "../support/world.js";

const MANUAL = { ...BY_HAND, transport: "sse" };

function assertSameCost(actual, expected) {
  assert.ok(expected.total > 0);
  for (const key of ["input", "output", "cacheRead", "cacheWrite", "total"]) {
    assert.ok(Math.abs(actual[key] - expected[key]) < 1e-12, `${key}: ${actual[key]} against ${expected[key]}`);
  }
}

describe("requests", { concurrency: 2 }, () => {
  test("use the session's account with a fresh token, and other extensions' headers", async (t) => {
    const world = await World.create(t, { settings: MANUAL, backend: { requireBetaFeature: true } });
    const headers = (pi) =>
      pi.on("before_provider_headers", (event) => void Object.assign(event.headers, { "x-team": "blue" }));
    const pi = world.rpc({ extensions: [root, world.extension("headers", headers)] });
    await pi.work(8);
    const renewed = codexLogin("account-a", "renewed");
    world.write("agent/auth.json", { "openai-codex": renewed });
    await pi.send("compact");
    const sent = world.backend.compactions[0].headers;
    assert.deepEqual(
      [sent.authorization, sent["x-team"], sent["content-encoding"]],
      [`Bearer ${renewed.access}`, "blue", "zstd"],
    );
    assert.deepEqual(world.methods, ["compaction_trigger"]);
  });

  test("use the key that the session was given, not the default one", async (t) => {
    const world = await World.create(t);
    const exhausted = { status: 429, body: { error: { type: "usage_limit_reached" } } };
    world.backend.fault = ({ headers }) => headers.authorization !== "Bearer sk-chosen" && exhausted;
    await world.print(15, { row: ROWS.openai, args: ["--api-key", "sk-chosen"] });
    assert.deepEqual(world.methods, ["compaction_trigger"]);
  });

  test("go through Pi's proxy, and trust its extra roots", async (t) => {
    const scratch = await World.create(t);
    const [key, cert, caKey, ca] = ["key", "cert", "ca-key", "ca"].map((name) => join(scratch.home, name));
    const issue = (keyFile, file, ...more) => {
      const fixed = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 1".split(" ");
      execFileSync("openssl", [...fixed, "-keyout", keyFile, "-out", file, ...more], {
        stdio: "ignore",
        cwd: dirname(file),
      });
    };
    issue(caKey, ca, "-subj", "/CN=test-root");
    issue(
      key,
      cert,
      "-subj",
      "/CN=test",
      "-CA",
      ca,
      "-CAkey",
      caKey,
      "-addext",
      "subjectAltName=IP:127.0.0.1",
      "-addext",
      "basicConstraints=CA:FALSE",
    );
    const tunnelled = new Set();
    const proxy = createProxy().on("connect", ({ url }, client) => {
      const upstream = connect(new URL(`http://${url}`).port, "127.0.0.1", () => {
        tunnelled.add(upstream.localPort);
        client.write("HTTP/1.1 200 OK\r\n\r\n");
        client.pipe(upstream).pipe(client);
      });
      for (const socket of [client, upstream]) socket.on("error", () => {});
    });
    await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
    const ports = [];
    const tls = { key: scratch.read("key"), cert: scratch.read("cert") };
    const server = (handler) => createServer(tls, handler).on("request", ({ socket }) => ports.push(socket.remotePort));
    const world = await World.create(t, {
      server,
      settings: { ...MANUAL, httpProxy: `http://127.0.0.1:${proxy.address().port}` },
    });
    await world.compacted({ env: { NODE_EXTRA_CA_CERTS: ca } });
    assert.deepEqual(world.methods, ["compaction_trigger"]);
    assert.ok(ports.length === 10 && ports.every((port) => tunnelled.has(port)));
  });
});

describe("our cost equals Pi's for the same usage", { concurrency: 2 }, () => {
  const rates = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
  const tiers = [10_000, 20_000, 90_000].map((above, index) => ({
    ...rates,
    input: 4 + index,
    inputTokensAbove: above,
  }));
  const limits = { ...SMALL, cost: { ...rates, tiers } };
  const lastReplyCost = (world) =>
    world.entries.findLast(({ message }) => message?.role === "assistant").message.usage.cost;

  const tiered = [
    ["codex", undefined],
    ["codex", "flex"],
    ["codex", "priority"],
    ["openai", "fast"],
    ["proxy", "priority"],
    ["azure", "priority"],
  ];
  for (const [name, tier] of tiered) {
    test(`${name}, service tier ${tier}`, async (t) => {
      const details = { cached_tokens: 9000, cache_write_tokens: 5000 };
      const usage = { input_tokens: 20_001, input_tokens_details: details, output_tokens: 700, total_tokens: 20_701 };
      const world = await World.create(t, { limits, settings: MANUAL, backend: { fault: () => ({ usage }) } });
      const choose = (pi, service_tier) =>
        pi.on("before_provider_request", ({ payload }) => ({ ...payload, service_tier }));
      await world.compacted({ row: ROWS[name], extensions: [root, world.extension("tier", choose, tier)] });
      assertSameCost(world.checkpoints[0].usage.cost, lastReplyCost(world));
    });
  }

  test("anthropic, with one-hour cache writes", async (t) => {
    const creation = { cache_creation_input_tokens: 5000, cache_creation: { ephemeral_1h_input_tokens: 3000 } };
    const usage = { input_tokens: 6000, cache_read_input_tokens: 9000, ...creation, output_tokens: 700 };
    const world = await World.create(t, { limits, settings: MANUAL, backend: { fault: () => ({ usage }) } });
    await world.compacted({ row: ROWS.anthropic });
    assertSameCost(world.checkpoints[0].usage.cost, lastReplyCost(world));
  });
});

test("all usage reaches Pi's totals once, that of failed and discarded work too", async (t) => {
  const world = await World.create(t);
  world.backend.fault = ({ kind }) => kind === "trigger" && world.backend.compactions.length === 2 && { items: 2 };
  const pi = world.rpc();
  await pi.work(30);
  do await pi.work(1);
  while (!/ready, will free/.test(await pi.command("/forefold")));
  await pi.use(ROWS.chat);
  await until(() => /written a summary for other models/.test(pi.notices.join()));
  const { data } = await pi.send("get_session_stats");
  assert.ok(world.entries.some(({ type }) => type === "usage"));
  assert.equal(
    data.tokens.total,
    world.backend.requests.reduce((sum, { usage }) => sum + usage.total_tokens, 0),
  );
});
