// All that Forefold uses of Pi beyond its extension API. Each use is probed at start-up, and undone at shutdown.

import type { Api, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type {
  CompactionResult,
  ExtensionAPI,
  ExtensionContext,
  SessionBeforeCompactEvent,
  SessionManager,
} from "@earendil-works/pi-coding-agent";
import { ExtensionRunner, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { Compaction } from "./generated.ts";

const MAX_LAYOUT_DEPTH = 4;

export type Prepared = { provider: Provider; options: SimpleStreamOptions };
export type ChainResult = { cancel?: boolean; compaction?: CompactionResult } | undefined;
type Runtime = { prepareRequest(model: Model<Api>, options?: SimpleStreamOptions): Promise<Prepared> };
type Runner = {
  emit(this: Runner, event: { type: string }): Promise<unknown>;
  createContext(): ExtensionContext;
  assertActive(): void;
  getExtensionPaths?(): string[];
};

export interface Internals {
  /** Lets `change` alter each request of this session's agent loop, and its cache warming. */
  onRequest(change: (prepared: Prepared, model: Model<Api>, options: SimpleStreamOptions) => Promise<Prepared>): void;
  /** Lets `revise` see the result of `session_before_compact` once every extension has had its say. */
  onLastWord?(revise: (result: ChainResult, event: SessionBeforeCompactEvent) => Promise<ChainResult>): void;
  /** Makes Pi's next check of its threshold compact, keeping at most `tokens`. `undefined` withdraws that. */
  forceCompaction?(tokens: number | undefined): void;
  /** Appends a compaction entry at once. No extension gets an event for it. */
  append?(compaction: Compaction): boolean;
  /** The paths of the loaded extensions, in order, if they can be had. */
  extensions(): string[];
}

/** Replaces a method until `closed`. If someone has wrapped ours since, it stays and must pass calls through. */
function wrap<T, K extends keyof T>(owner: T, key: K, closed: AbortSignal, make: (original: T[K]) => T[K]): void {
  const [original, wrapper] = [owner[key], make(owner[key])];
  owner[key] = wrapper;
  closed.addEventListener("abort", () => {
    if (owner[key] === wrapper) owner[key] = original;
  });
}

/** The session's own instance of a class: the one whose method answers `call`. */
function receiver<T>(prototype: T | undefined, key: keyof T, call: () => unknown): T | undefined {
  if (typeof prototype?.[key] !== "function") return undefined;
  let found: T | undefined;
  const probed = new AbortController();
  wrap(prototype as T, key, probed.signal, (original) => {
    return function (this: T) {
      found = this;
      return (original as () => unknown).call(this);
    } as T[keyof T];
  });
  call();
  probed.abort();
  return found;
}

/**
 * No public hook sees the final payload with its credential. Registering a wrapped provider would erase what other
 * extensions have registered for it.
 */
function requests(ctx: ExtensionContext, closed: AbortSignal): Internals["onRequest"] | undefined {
  const { runtime } = ctx.modelRegistry as unknown as { runtime?: Runtime };
  if (typeof runtime?.prepareRequest !== "function") return undefined;
  return (change) =>
    wrap(runtime, "prepareRequest", closed, (original) => async (model, options) => {
      const prepared = await original.call(runtime, model, options);
      // Only the agent loop passes its converter along; cache warming repeats its options.
      const fromLoop = !closed.aborted && options && "convertToLlm" in options;
      const isOurs = fromLoop && options.sessionId === ctx.sessionManager.getSessionId();
      return isOurs ? change(prepared, model, options) : prepared;
    });
}

/** Options that no longer look like the agent loop's. */
export function offTheLoop(options: SimpleStreamOptions): SimpleStreamOptions {
  const { convertToLlm: _, ...rest } = options as SimpleStreamOptions & { convertToLlm?: unknown };
  return rest;
}

function lastWord(ctx: ExtensionContext, closed: AbortSignal): Internals["onLastWord"] {
  const runner = ExtensionRunner?.prototype as unknown as Runner | undefined;
  if (typeof runner?.emit !== "function" || typeof runner.createContext !== "function") return undefined;
  const { sessionManager } = ctx;
  return (revise) =>
    wrap(runner, "emit", closed, (original) => {
      return function (event) {
        const emitted = original.call(this, event);
        const deciding = event.type === "session_before_compact" && !closed.aborted;
        if (!deciding || this.createContext().sessionManager !== sessionManager) return emitted;
        return emitted.then((result) => revise(result as ChainResult, event as SessionBeforeCompactEvent));
      };
    });
}

/** Pi reads its compaction settings once to check its threshold, and once more to compact. */
function forcing(pi: ExtensionAPI, closed: AbortSignal): Internals["forceCompaction"] {
  const manager = receiver(SettingsManager?.prototype, "getSettings", () => pi.getSettings());
  if (typeof manager?.getCompactionSettings !== "function") return undefined;
  let overrides: ((keep: number) => object)[] = [];
  wrap(manager, "getCompactionSettings", closed, (original) => (model) => {
    const settings = original.call(manager, model);
    return { ...settings, ...overrides.shift()?.(settings.keepRecentTokens) };
  });
  return (tokens) => {
    const check = () => ({ reserveTokens: Number.MAX_SAFE_INTEGER });
    overrides = tokens === undefined ? [] : [check, (keep) => ({ keepRecentTokens: Math.min(keep, tokens) })];
  };
}

/** Drafts exist only inside a run, and `ctx.compact()` refuses a small context. Pi reads the branch for each request. */
function appending(ctx: ExtensionContext): Internals["append"] {
  const sessions = ctx.sessionManager as SessionManager;
  if (typeof sessions.appendCompaction !== "function") return undefined;
  return ({ summary, firstKeptEntryId, tokensBefore, details, usage }) =>
    Boolean(sessions.appendCompaction(summary, firstKeptEntryId, tokensBefore, details, true, usage ?? undefined));
}

/** The public lists of commands and tools miss an extension that has only hooks. */
function extensionsOf(ctx: ExtensionContext): string[] {
  const runner = receiver(ExtensionRunner?.prototype as unknown as Runner, "assertActive", () => ctx.cwd);
  return runner?.getExtensionPaths?.() ?? [];
}

/** `undefined` if Pi's requests cannot be seen. Without the next two, results are committed as drafts. */
export function probe(pi: ExtensionAPI, ctx: ExtensionContext, closed: AbortSignal): Internals | undefined {
  const onRequest = requests(ctx, closed);
  const onLastWord = lastWord(ctx, closed);
  // Through Pi's own path, a later extension could drop an opaque item unless we hear the last word.
  const forceCompaction = onRequest && onLastWord && forcing(pi, closed);
  const extensions = () => extensionsOf(ctx);
  return onRequest && { onRequest, onLastWord, forceCompaction, append: appending(ctx), extensions };
}

/** Removes all but `keep` blocks above the newest summary. Does nothing on a layout that it does not recognise. */
export function trimTranscript(parent: unknown, keep: number, depth: number = 0): boolean {
  const { children } = parent as { children?: object[] };
  if (!Array.isArray(children) || depth > MAX_LAYOUT_DEPTH) return false;
  const summary = children.findLastIndex((child) => child.constructor.name === "CompactionSummaryMessageComponent");
  if (summary < 0) return children.some((child) => trimTranscript(child, keep, depth + 1));
  return children.splice(0, Math.max(0, summary - keep)).length > 0;
}
