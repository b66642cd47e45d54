// Writes Pi session files for tests and benchmarks.

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";

const EPOCH = Date.UTC(2026, 0, 1);
const NO_COST = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };

export const filler = (bytes) => "some plain words of output\n".repeat(Math.ceil(bytes / 27));
export const textBlocks = (text) => [{ type: "text", text }];

/** A small seeded generator of numbers in [0, 1). */
export function seeded(seed) {
  let state = seed + 0x9e3779b9;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) >>> 0) / 2 ** 32;
  };
}

/** Copies a session so that Pi resumes it in `cwd`. */
export function copySession(from, to, cwd) {
  const [header, ...rest] = readFileSync(from, "utf8").split("\n");
  writeFileSync(to, [JSON.stringify({ ...JSON.parse(header), cwd }), ...rest].join("\n"));
}

export class SessionWriter {
  leaf = null;
  count = 0;
  calls = 0;
  #pending = [];

  constructor(path, cwd, version = 3) {
    this.path = path;
    const header = {
      type: "session",
      version,
      id: "0190a000-0000-7000-8000-000000000001",
      timestamp: new Date(EPOCH),
      cwd,
    };
    writeFileSync(path, `${JSON.stringify(header)}\n`);
  }

  get now() {
    return EPOCH + this.count * 1000;
  }

  entry(fields) {
    const id = (0xa0000000 + ++this.count).toString(16);
    this.#pending.push(`${JSON.stringify({ ...fields, id, parentId: this.leaf, timestamp: new Date(this.now) })}\n`);
    if (this.#pending.length > 500) this.save();
    this.leaf = id;
    return id;
  }

  message(fields) {
    return this.entry({ type: "message", message: { ...fields, timestamp: this.now } });
  }

  user(text) {
    return this.message({ role: "user", content: textBlocks(text) });
  }

  assistant(content, { tokens = 0, ...fields } = {}) {
    const usage = { input: tokens, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: tokens, cost: NO_COST };
    const model = { api: "openai-codex-responses", provider: "openai-codex", model: "gpt-6.2-astra" };
    const stopReason = content.some(({ type }) => type === "toolCall") ? "toolUse" : "stop";
    return this.message({ role: "assistant", content, ...model, usage, stopReason, ...fields });
  }

  /** A call and its marked result. Returns the id of each. */
  step(text, { name = "work", args = {}, blocks = [], tokens } = {}) {
    const n = ++this.calls;
    const id = `call_s${n}|fc_s${n}`;
    const call = this.assistant([{ type: "toolCall", id, name, arguments: { n, ...args } }], { tokens });
    const content = [...textBlocks(`§${n}§\n${text}`), ...blocks];
    return [call, this.message({ role: "toolResult", toolCallId: id, toolName: name, content, isError: false })];
  }

  save() {
    appendFileSync(this.path, this.#pending.splice(0).join(""));
  }
}

/** Fills a world's session, and has its backend count on from there. */
export function seed(world, fill) {
  const session = new SessionWriter(world.session, world.cwd);
  fill(session);
  session.save();
  world.backend.issued = session.calls;
}
