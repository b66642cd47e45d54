// The slash command and the tool. The plugin does their work.

import type { ExtensionAPI, RegisteredCommand } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Bridge } from "./bridge.ts";

export const ALIAS = "codex-compact";

const SUBCOMMANDS: Record<string, string> = {
  now: "Compact now",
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
      query: Type.Optional(Type.String({ description: "Words to look for, or exact text in double quotes" })),
      id: Type.Optional(Type.String({ description: "An entry id from a search, to read in full" })),
      page: Type.Optional(Type.Integer({ minimum: 1 })),
    }),
    annotations: { readOnlyHint: true },
    execute: async (_id, { query, id, page }, signal) => {
      const text = await bridge.emit<string>({ type: "recall", query, id, page }, { signal });
      if (typeof text !== "string") throw new Error("The history could not be searched.");
      return { content: [{ type: "text", text }], details: undefined };
    },
  });
}
