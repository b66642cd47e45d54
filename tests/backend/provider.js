// What every fake provider has in common: a tokenizer, a prompt cache, opaque items, and a scripted model.
//
// Tool results carry marks such as §12§. An opaque item or a summary records the marks that it absorbed, so the
// marks that a request "knows" show whether anything was lost or sent twice.

import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const IMAGE_TOKENS = 1200;
export const ITEM_TOKENS = 600;

export class Refusal extends Error {
  constructor(status, code, message = code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export function demand(condition, message, code = "invalid_request", status = 400) {
  if (!condition) throw new Refusal(status, code, message);
}

export const marksIn = (text) => [...text.matchAll(/§(\d+)§/g)].map((match) => Number(match[1]));

export const countImages = (json) => json.split("iVBORw0KGgo").length - 1;

export function countTokens(json) {
  const parts = json.split(/iVBORw0KGgo[\w+/=]*/);
  const [text, images] = [parts.join(""), parts.length - 1];
  // Wide scripts cost more than a token for each character.
  const wide = (Buffer.byteLength(text) - text.length) / 2;
  return Math.ceil((text.length - wide) / 4 + wide * 1.3) + images * IMAGE_TOKENS;
}

export class Provider {
  /** Every request, in order. */
  requests = [];
  /** Requests that broke a rule of the protocol. */
  violations = [];
  window = Number.POSITIVE_INFINITY;
  maxBytes = Number.POSITIVE_INFINITY;
  compactionMs = 0;
  itemBytes = 1800;
  /** Fields that an item has as output, and that are refused as input. */
  outputFields = { status: "completed", created_by: "fake" };
  /** Turns off the odd but legal ways of streaming an item. */
  plain = false;
  /** Picks a fault for a request, or nothing. */
  fault = () => undefined;
  /** Turns the true counts into those that chat completions report, or into none. */
  report = (counts) => counts;
  /** Overrides the reply to an ordinary request. */
  script = () => undefined;
  /** Arguments of the `work` calls that the model makes while `remaining` lasts. */
  work = { bytes: 12_000, ms: 10 };
  remaining = 0;
  issued = 0;
  lastId = 0;
  items = new Map();
  /** By a call's id, the fingerprint of the conversation that it answered. */
  answered = new Map();
  #prefixes = new Set();

  id(prefix) {
    return `${prefix}_${++this.lastId}`;
  }

  get turns() {
    return this.requests.filter(({ kind }) => kind === "turn");
  }

  get compactions() {
    return this.requests.filter(({ kind }) => kind !== "turn");
  }

  /** Counts a request. `units` are its parts in order; only an identical prefix under the same `scope` is cached. */
  count(request, scope, units) {
    let hash = createHash("sha1").update(JSON.stringify(scope)).digest("hex");
    Object.assign(request, { tokens: 0, cached: 0, known: [], prefixes: [] });
    for (const { json, item, cacheable = true } of units) {
      hash = createHash("sha1").update(hash).update(json).digest("hex");
      request.tokens += item ? ITEM_TOKENS : countTokens(json);
      request.known.push(...(item ? item.marks : marksIn(json)));
      if (this.#prefixes.has(hash)) request.cached = request.tokens;
      if (cacheable) request.prefixes.push(hash);
    }
    request.plain = units.flatMap(({ json, item }) => (item ? [] : marksIn(json)));
    if (request.tokens > this.window)
      throw new Refusal(400, "context_length_exceeded", "Your input exceeds the context window.");
    for (const prefix of request.prefixes.splice(0)) this.#prefixes.add(prefix);
  }

  mint(request, binding) {
    const item = {
      ...binding,
      id: this.id("cmp"),
      secret: randomBytes(this.itemBytes).toString("base64url"),
      marks: request.known,
    };
    this.items.set(item.secret, item);
    return item;
  }

  /**
   * A lossy summary: it keeps the marks that are in plain sight, and nothing else. One for another model retells all
   * that is known, without marks, since nothing is dropped for it; only an earlier summary's are merged in.
   */
  summary(request) {
    const retells = request.text?.includes("Another model is taking over");
    const earlier = request.text?.match(/was compacted into.*?<\/summary>/)?.[0] ?? "";
    const marks = (retells ? marksIn(earlier) : request.plain)
      .toSorted((a, b) => a - b)
      .map((mark) => `§${mark}§`)
      .join(" ");
    const retold = retells ? `\nRetold steps ${request.known.join(",")}.` : "";
    return `## Goal\nKeep working.\n## Done\nSteps ${marks}${retold}\n## Notes\n${"Nothing else of note happened. ".repeat(40)}`;
  }

  /** The model's answer: `{ text }`, `{ calls }` or `{ thinking }`, with `stop` if it was cut off. */
  async answer(request) {
    if (request.kind === "summary") return request.fault?.reply ?? { text: this.summary(request) };
    const scripted = await this.script(request);
    if (scripted) return scripted;
    request.endsTask = this.remaining <= 0;
    if (request.endsTask) return { text: "All done." };
    this.remaining--;
    return { calls: [{ name: "work", arguments: { n: ++this.issued, ...this.work } }] };
  }

  /** Takes as long as a compaction does, with a sign of life now and then. */
  async think(request, keepAlive) {
    request.thinkingFrom = performance.now();
    const usualMs = request.kind === "turn" ? 0 : this.compactionMs;
    const left = () => request.thinkingFrom + (request.fault?.ms ?? usualMs) - performance.now();
    while (left() > 0 && !request.closedEarly && !request.fault?.until?.()) {
      await sleep(Math.min(request.fault?.until ? 10 : 250, left()));
      keepAlive();
    }
  }
}

const SUMMARY_PROMPTS = {
  plugin: /Write it now, as plain text/i,
  pi: /context checkpoint summary|structured summary|concise checkpoint/i,
  neighbour: /Record your observations/,
};

/** A summary request is known by its last words, as a model would know it. */
export function asksForSummary(lastInput) {
  return Object.values(SUMMARY_PROMPTS).some((prompt) => prompt.test(lastInput));
}

/** Who sent a request: the `agent`, the `plugin`, `pi` for its own summary, or a `neighbour`. */
export function authorOf({ kind, text }) {
  if (kind !== "summary") return kind === "turn" ? "agent" : "plugin";
  return Object.keys(SUMMARY_PROMPTS).find((author) => SUMMARY_PROMPTS[author].test(text));
}
