// A fake backend, and a home of its own for real Pi, with made-up credentials and loopback URLs.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Backend } from "../backend/server.js";
import { codexLogin, modelsJson, ROWS } from "./providers.js";
import { Rpc } from "./rpc.js";
import { Tui } from "./tui.js";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const PI = join(root, "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js");
export const PEER = join(root, "node_modules/@signalridge/pi-codex-compact");
export const testExtension = (name) => join(root, `tests/extensions/${name}.js`);
export const SHARED_SESSIONS = join(root, "../shared/sessions");
export const needsSharedSessions = { skip: !existsSync(SHARED_SESSIONS) && "../shared/sessions is absent" };
/** Prepares at 20,000 tokens, commits at 40,000, and must wait above 83,616. */
export const SMALL = { contextWindow: 100_000, maxTokens: 60_000 };
/** Options for a world in which Pi compacts above 24,000 tokens, after nine calls. */
export const TINY = {
  limits: { contextWindow: 32_000, maxTokens: 8000 },
  settings: { compaction: { reserveTokens: 8000, keepRecentTokens: 5000 } },
  backend: { work: { bytes: 10_000, ms: 10 } },
};

export const WHEN = "preemptive-compaction";
export const BY_HAND = { [WHEN]: { enabled: false } };
/** A compaction by hand then covers the whole of the last request. */
export const BY_HAND_WHOLE = { ...BY_HAND, compaction: { keepRecentTokens: 1 } };
export const FIRST_INSTRUCTION = "Never touch the billing table.";
export const hex = (text) => Buffer.from(text).toString("hex");
export const range = (last) => Array.from({ length: last }, (_, index) => index + 1);
export const parseLines = (lines) =>
  lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
export const cli = (...args) => spawnSync(join(root, "dist/forefold"), args, { encoding: "utf8", maxBuffer: 1 << 28 });

export class World {
  #cleanups = [];

  /** `t` is a test's context; without one, call `close`. */
  static async create(t, { limits = SMALL, settings = {}, forefold, backend = {}, server } = {}) {
    const world = new World();
    world.backend = await Backend.start({ window: limits.contextWindow ?? 272_000, ...backend }, server);
    world.home = mkdtempSync(join(tmpdir(), "forefold-"));
    world.cwd = join(world.home, "project");
    world.session = join(world.home, "session.jsonl");
    mkdirSync(world.cwd);
    world.write("agent/models.json", modelsJson(world.backend.url, limits));
    world.write("agent/auth.json", { "openai-codex": codexLogin("account-a") });
    // By default the threshold would not be as low as a small model's cap.
    const when = { ...(limits.maxTokens === SMALL.maxTokens && { maxOutputCap: true }), ...settings[WHEN] };
    world.write("agent/settings.json", { retry: { baseDelayMs: 10 }, quietStartup: true, ...settings, [WHEN]: when });
    if (forefold) world.write("agent/forefold.json", forefold);
    t?.after(() => {
      world.close();
      // A hook that throws skips the later ones, which would leave the test's other worlds open.
      t.after(() => assert.deepEqual(world.backend.violations, []));
    });
    return world;
  }

  close() {
    for (const cleanup of this.#cleanups) cleanup();
    this.backend.close();
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }

  write(name, content) {
    const path = join(this.home, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
    return path;
  }

  read(name) {
    return readFileSync(join(this.home, name), "utf8");
  }

  /** Writes an extension. `body` runs inside Pi, so it can use nothing from the test's scope but `data`. */
  extension(name, body, data) {
    return this.write(`${name}.js`, `export default (pi) => (${body})(pi, ${JSON.stringify(data)});`);
  }

  /** Without a line that Pi is still writing. */
  get entries() {
    const text = readFileSync(this.session, "utf8");
    return parseLines(text.slice(0, text.lastIndexOf("\n") + 1));
  }

  get checkpoints() {
    return this.entries.filter(({ type }) => type === "compaction");
  }

  get methods() {
    return this.checkpoints.map(({ details }) => details?.method);
  }

  get log() {
    return parseLines(this.read("agent/forefold/operations.log"));
  }

  launch({ row = ROWS.codex, extensions = [root], args = [], env = {}, runtime = process.execPath } = {}, ...rest) {
    const loaded = [testExtension("work"), ...extensions].flatMap((path) => ["-e", path]);
    const model = row ? ["--model", row.model] : [];
    const aws = { AWS_BEDROCK_SKIP_AUTH: "1", AWS_BEDROCK_FORCE_HTTP1: "1", AWS_EC2_METADATA_DISABLED: "true" };
    const pi = { PI_OFFLINE: "1", PI_CODING_AGENT_DIR: join(this.home, "agent") };
    return {
      command: [runtime, PI, ...loaded, ...model, "--session", this.session, ...args, ...rest],
      options: {
        cwd: this.cwd,
        env: { PATH: process.env.PATH, HOME: this.home, LANG: "C.UTF-8", ...aws, ...pi, ...env },
      },
    };
  }

  spawn(options, ...rest) {
    const { command, options: spawnOptions } = this.launch(options, ...rest);
    const child = spawn(command[0], command.slice(1), spawnOptions);
    this.#cleanups.push(() => child.kill("SIGKILL"));
    return child;
  }

  /** One prompt in print mode, for which the model makes `calls` tool calls. It must end well. */
  async print(calls, { prompt = "Carry on.", mayFail = false, ...options } = {}) {
    this.backend.remaining = calls;
    const child = this.spawn(options, "-p", prompt);
    child.stdin.end();
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (!mayFail) assert.deepEqual([code, this.backend.remaining], [0, 0], stderr);
    return { stdout, stderr, code };
  }

  rpc(options) {
    return new Rpc(this.spawn(options, "--mode", "rpc"), this.backend);
  }

  async tui({ columns, rows, ...options } = {}) {
    const { command, options: spawnOptions } = this.launch(options);
    const tui = new Tui(join(this.home, `tmux-${this.#cleanups.length}`), command, { ...spawnOptions, columns, rows });
    this.#cleanups.push(() => tui.close());
    await tui.sees(/\d+k/);
    return tui;
  }

  /** Starts Pi in RPC mode and compacts once, by hand, with the provider's own route. */
  async compacted(options) {
    const pi = this.rpc(options);
    await pi.work(8, FIRST_INSTRUCTION);
    const response = await pi.send("compact");
    assert.ok(response.success, response.error);
    return pi;
  }

  get lastTurn() {
    return this.backend.turns.at(-1);
  }

  /** Every accepted turn knew each tool result so far, once and in order, and had its tools and prompt. */
  assertNothingLost(turns = this.backend.turns) {
    const accepted = turns.filter(({ refused }) => !refused);
    assert.ok(accepted.length > 0);
    for (const { known, issued, hasTools, hasPrompt } of accepted) {
      assert.deepEqual({ known, hasTools, hasPrompt }, { known: range(issued), hasTools: true, hasPrompt: true });
    }
  }
}
