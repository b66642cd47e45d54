// The slash command and the tool. The plugin does their work.

import type { ExtensionAPI, RegisteredCommand } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { type Bridge, describe } from "./bridge.ts";
import type { Suggestion } from "./generated.ts";

export const ALIAS = "codex-compact";

/** A change of model is not held up, but the next turn waits for what it started. Escape ends both. */
export function watchModel(pi: ExtensionAPI, bridge: Bridge): void {
  pi.on("model_select", ({ model: next, previousModel }) => {
    const skipped = new AbortController();
    const options = { model: bridge.tap.witness?.model ?? previousModel, signal: skipped.signal };
    const left = bridge.emit({ type: "leaving", next: describe(next) }, options);
    // By then the prompt is on screen, and the context has not yet been read.
    const unsubscribe = pi.on("message_end", async ({ message }, { signal }) => {
      if (!signal || signal.aborted || message.role === "assistant" || message.role === "system") return;
      signal.addEventListener("abort", () => skipped.abort());
      await left;
    });
    void left.then(unsubscribe);
  });
}

export function register(pi: ExtensionAPI, bridge: Bridge, withAlias: boolean): void {
  const command: Omit<RegisteredCommand, "name" | "sourceInfo"> = {
    description: "See and control compaction (try /forefold help)",
    getArgumentCompletions: async (prefix) =>
      (await bridge.emit<Suggestion[]>({ type: "suggest", prefix }))?.map((it) => ({ ...it, label: it.value })) ?? null,
    handler: async (args, ctx) => {
      await bridge.emit({ type: "command", args, idle: ctx.isIdle() && !ctx.hasPendingMessages() });
    },
  };
  pi.registerCommand("forefold", command);
  if (withAlias) pi.registerCommand(ALIAS, command);

  pi.registerTool({
    name: "recall_history",
    label: "Recall history",
    description: "Search the part of this conversation that was compacted away, or read one entry of it in full.",
    parameters: Type.Object({
      query: Type.Optional(Type.String({ description: "A question, words, or exact text in double quotes" })),
      role: Type.Optional(Type.String({ description: "Only from: user, assistant or tool" })),
      tool: Type.Optional(Type.String({ description: "Only this tool's calls and results" })),
      path: Type.Optional(Type.String({ description: "Only calls and results with this path or command" })),
      id: Type.Optional(Type.String({ description: "An entry id from a search, to read in full" })),
      around: Type.Optional(Type.Integer({ minimum: 0, description: "With id: entries to show on each side" })),
      page: Type.Optional(Type.Integer({ minimum: 1 })),
    }),
    annotations: { readOnlyHint: true },
    execute: async (_id, request, signal) => {
      const text = await bridge.emit<string>({ ...request, type: "recall" }, { signal });
      if (typeof text !== "string") throw new Error("The history could not be searched.");
      return { content: [{ type: "text", text }], details: undefined };
    },
  });
}
