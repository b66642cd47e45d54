// One session's line to the plugins: it states the facts, and carries out what is asked.

import type { Api, Message, Model } from "@earendil-works/pi-ai";
import { getPromptCacheTtlMs } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";
import { type Host, pull, type Run } from "./addon.ts";
import { BranchWatch, KEPT_TYPE, NOTE_TYPE, outlines, slim } from "./branch.ts";
import type { Ask, Event, Facts, Input } from "./generated.ts";
import { Traffic } from "./overlap.ts";
import type { Internals } from "./private.ts";
import { Replayer } from "./replay.ts";
import { carry, complete, endpoint, loadout, page, render, renderHistory, whyNot } from "./side-requests.ts";
import { notify, onKey, trimRenderedTranscript, UI_KEY } from "./ui.ts";
import { Tap, type Witness } from "./witness.ts";

const VARIABLES = [
  "PI_PREEMPTIVE_COMPACTION_TOKENS",
  "PI_PREEMPTIVE_COMPACTION_RATIO",
  "PI_OBSERVATIONAL_MEMORY_PASSIVE",
];

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const SETTINGS = ["compaction", "preemptive-compaction", "observational-memory", "packages", "extensions"];

/** A copy without whatever is nested deeper than any setting that is used. */
function shallow(value: unknown, depth: number = 4): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth === 0) return null;
  if (Array.isArray(value)) return value.map((part) => shallow(part, depth - 1));
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, shallow(part, depth - 1)]));
}

export function describe(model: Model<Api> | undefined, witness?: Witness): Facts["model"] {
  const { provider, api, id, baseUrl, contextWindow, maxTokens, cost } = model ?? {};
  const cacheMs = model && getPromptCacheTtlMs(model, witness?.options);
  return { provider, api, id, baseUrl, contextWindow, maxTokens, cost, cacheMs } as Facts["model"];
}

export interface CallOptions {
  signal?: AbortSignal;
  /** The model of a request that is being made, where it may not be the selected one. */
  model?: Model<Api>;
  onCompact?: (commit: boolean) => Promise<unknown>;
}

/** What belongs to one event's run, and ends with it. */
interface Call extends CallOptions {
  witness?: Witness;
  interrupt: AbortController;
  cleanups: Map<string, () => void>;
}

export class Bridge {
  readonly tap: Tap;
  readonly closed: AbortController;
  readonly internals: Internals;
  readonly branch: BranchWatch = new BranchWatch();
  /** Counts the user's inputs. */
  inputs = 0;
  private transcriptTail = Number.POSITIVE_INFINITY;
  private alarm: NodeJS.Timeout | undefined;
  private readonly reported: Set<string> = new Set();
  private readonly traffic: Traffic = new Traffic((event) => this.emit(event));
  private readonly pi: ExtensionAPI;
  private readonly ctx: ExtensionContext;
  private readonly host: Host;
  private readonly fixed: Pick<Facts, "agentDir" | "rival">;

  constructor(
    pi: ExtensionAPI,
    ctx: ExtensionContext,
    host: Host,
    fixed: Pick<Facts, "agentDir" | "rival">,
    internals: Internals,
    closed: AbortController,
  ) {
    this.internals = internals;
    this.closed = closed;
    this.pi = pi;
    this.ctx = ctx;
    this.host = host;
    this.fixed = fixed;
    this.tap = new Tap(
      ctx,
      new Replayer(
        ctx,
        this.branch,
        (event, model) => this.emit(event, { model }),
        (line) => this.report(line),
      ),
      this.traffic,
    );
    internals.onRequest((...request) => this.tap.follow(...request));
  }

  private model(): Model<Api> | undefined {
    return this.ctx.model?.api === "pi-virtual" ? (this.tap.witness?.model ?? this.ctx.model) : this.ctx.model;
  }

  private facts(model: Model<Api> | undefined): Facts {
    const { sessionManager, mode, thinkingLevel } = this.ctx;
    const { witness } = this.tap;
    const settings = this.pi.getSettings() as Record<string, unknown>;
    return {
      ...this.fixed,
      ...this.branch.current(sessionManager),
      id: sessionManager.getSessionId(),
      mode,
      saved: sessionManager.getSessionFile() !== undefined,
      now: Date.now(),
      model: describe(model, witness),
      thinkingLevel,
      settings: Object.fromEntries(SETTINGS.map((key) => [key, shallow(settings[key])])),
      env: Object.fromEntries(VARIABLES.map((name) => [name, process.env[name] ?? ""])),
      witness: witness && {
        leafId: witness.leafId,
        model: `${witness.model.provider}/${witness.model.id}`,
        error: witness.error,
        server: witness.server,
      },
    };
  }

  /** Resolves to `null` for an undefined result, and to `undefined` if the run was cancelled or broke down. */
  async emit<T>(event: Event, options: CallOptions = {}): Promise<T | null | undefined> {
    if (this.closed.signal.aborted || options.signal?.aborted) return undefined;
    try {
      const input: Input = { event, session: this.facts(options.model ?? this.model()) };
      const run = this.host.start(JSON.stringify(input));
      return typeof run === "string" ? JSON.parse(run) : ((await this.attend(run, options)) as T);
    } catch {
      return undefined;
    }
  }

  private async attend(run: Run, options: CallOptions): Promise<unknown> {
    const call: Call = { ...options, witness: this.tap.witness, interrupt: new AbortController(), cleanups: new Map() };
    const signals = [this.closed.signal, call.interrupt.signal, options.signal ?? []].flat();
    const listener = {
      answer: (ask: Ask) => this.answer(ask, call),
      report: (line: string) => this.report(line),
    };
    try {
      return await pull(run, listener, signals);
    } finally {
      for (const cleanup of call.cleanups.values()) cleanup();
    }
  }

  /** A fault tends to recur on every turn, so each is told once. */
  private report(line: string): void {
    const kind = line.replaceAll(/\d/g, "");
    if (!this.reported.has(kind)) notify(this.ctx, `Forefold: ${line}`);
    this.reported.add(kind);
  }

  afterCompaction(): void {
    if (this.ctx.mode !== "tui") return;
    // Pi draws the compaction once the current hook has returned.
    setTimeout(() => this.closed.signal.aborted || trimRenderedTranscript(this.ctx, this.transcriptTail));
  }

  private hostCompact(continuation: string | null): void {
    const inputs = this.inputs;
    const done = (): unknown =>
      this.closed.signal.aborted ||
      this.emit({
        type: "host_compacted",
        continuation,
        typed: inputs !== this.inputs,
        idle: this.ctx.isIdle() && !this.ctx.hasPendingMessages(),
      });
    this.ctx.compact({ onComplete: () => void setTimeout(done) });
  }

  private wakeAfter(ms: number): void {
    clearTimeout(this.alarm);
    const wake = (): unknown => !this.closed.signal.aborted && this.ctx.isIdle() && this.emit({ type: "wake" });
    this.alarm = setTimeout(wake, Math.min(ms, LONGEST_TIMER_MS)).unref();
  }

  private showStatus(call: Call, text: string | null, interruptible: boolean): void {
    this.ctx.ui.setStatus(UI_KEY, text ?? undefined);
    call.cleanups.set("status", () => this.closed.signal.aborted || this.ctx.ui.setStatus(UI_KEY, undefined));
    if (interruptible && !call.cleanups.has("keys"))
      call.cleanups.set(
        "keys",
        onKey(this.ctx, "any", () => call.interrupt.abort()),
      );
  }

  private answer(ask: Ask, call: Call): unknown {
    const { pi, ctx } = this;
    const { witness } = call;
    const sessions = ctx.sessionManager;
    const untilEnd = (): AbortSignal => {
      call.cleanups.set("asks", () => call.interrupt.abort());
      return call.interrupt.signal;
    };
    const explained = async (answer: Promise<unknown>): Promise<unknown> =>
      (await answer) ?? whyNot(ctx, (witness?.model ?? this.model()) as Model<Api>);
    switch (ask.type) {
      case "outline":
        return outlines(sessions, ask.leaf, ask.until, ask.limit);
      case "entries":
        return ask.ids.map((id) => (ask.verbatim ? sessions.getEntry(id) : slim(sessions.getEntry(id))));
      case "ancestor": {
        const parent = sessions.getHeader()?.parentSession;
        return parent ? this.host.askAncestor(parent, ask.generation, JSON.stringify(ask.ask)).then(JSON.parse) : null;
      }
      case "witness":
        return witness && page(witness, ask.from);
      case "render_history":
      case "render_sample":
        return explained(
          renderHistory(pi, ctx, this.tap, (call.model ?? this.model()) as Model<Api>, ask).then((rendered) => {
            call.witness = rendered;
            return rendered && true;
          }),
        );
      case "credential":
        return ctx.modelRegistry.getApiKeyAndHeaders(this.model() as Model<Api>).then((auth) => auth.ok && auth.apiKey);
      case "loadout":
        return loadout(pi, ctx);
      case "render":
        return witness && explained(render(ctx, witness, ask.messages as Message[]));
      case "endpoint":
        return witness && explained(endpoint(ctx, witness, ask.payload));
      case "carry":
        return witness && carry(ctx, witness, ask, untilEnd());
      case "complete":
        return witness && complete(ctx, witness, ask, untilEnd());
      case "compact":
        return call.onCompact?.(ask.commit);
      case "confirm":
        return ctx.ui.confirm(ask.title, ask.text, { signal: untilEnd(), timeout: 300_000 });
      case "select":
        return ctx.ui.select(ask.title, ask.options, { signal: untilEnd() });
      case "input":
        return ctx.ui.input(ask.title, undefined, { signal: untilEnd() });
      case "editor":
        return ctx.ui.editor(ask.title, ask.text);
      case "amend":
        return (
          this.branch.current(sessions).compaction?.entryId === ask.over && this.internals.append?.(ask.compaction)
        );
      case "about":
        return {
          host: `Pi ${VERSION}`,
          runtime: process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`,
          modules: JSON.parse(this.host.report()).loaded.map(({ id }: { id: string }) => id),
          extensions: this.internals.extensions(),
        };
      case "note":
        return pi.appendEntry(NOTE_TYPE, ask.note);
      case "publish":
        call.cleanups.get("keys")?.();
        return this.host.publish(JSON.stringify(ask.export), sessions.getSessionFile() as string, ctx.cwd);
      case "prepare":
        return this.traffic.prepare();
      case "host_compact_in_place":
        return this.internals.forceCompaction?.(Number.POSITIVE_INFINITY);
      case "host_compact":
        return this.hostCompact(ask.continuation);
      case "append":
        return pi.sendMessage(
          { customType: ask.customType, content: ask.content, details: ask.details, display: false },
          { triggerTurn: false },
        );
      case "send":
        return pi.sendMessage(
          { customType: "forefold-continuation", content: ask.text, display: false },
          { triggerTurn: true },
        );
      case "notify":
        return notify(ctx, ask.text, ask.level);
      case "status":
        return this.showStatus(call, ask.text, ask.interruptible);
      case "usage":
        return pi.appendUsage({
          kind: "compaction",
          provider: ask.provider,
          model: ask.model,
          usage: ask.usage,
          note: "not committed",
        });
      case "wake":
        return this.wakeAfter(ask.afterMs);
      case "keep":
        return pi.appendEntry(KEPT_TYPE, { ...ask.data, model: ask.model });
      case "transcript_tail":
        this.transcriptTail = ask.blocks;
    }
  }
}
