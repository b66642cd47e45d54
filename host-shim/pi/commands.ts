// The slash command and the tool. The plugin does their work.

import type { ExtensionAPI, RegisteredCommand } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Bridge } from "./bridge.ts";

export const ALIAS = "codex-compact";

const SUBCOMMANDS: Record<string, string> = {
  now: "Compact now",
  pin: "Keep a text through every compaction",
  pins: "List the pins",
  unpin: "Withdraw a pin",
  settings: "Edit forefold.json",
  diagnostics: "Show the last operation",
  recover: "Offer to export a smaller session",
  "confirm-recovery": "Accept that offer",
  "cancel-recovery": "Withdraw that offer",
};

export function register(pi: ExtensionAPI, bridge: Bridge, withAlias: boolean): void {
  const command: Omit<RegisteredCommand, "name" | "sourceInfo"> = {
    description: "Show the context, the compaction job and past compactions",
    getArgumentCompletions: (prefix) =>
      Object.entries(SUBCOMMANDS)
        .filter(([name]) => name.startsWith(prefix) && name !== prefix)
        .map(([name, description]) => ({ value: name, label: name, description })),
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
