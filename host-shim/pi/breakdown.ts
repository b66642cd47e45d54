// What must still work when the plugin fails on a compaction. Pi's own summary would bypass the filters, and a mere
// cancel would leave the session to fill up, so the last request is repeated with a request for a summary.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { CompactionResult, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ancestors } from "./branch.ts";
import { conversationOf } from "./payload.ts";
import { carry, render } from "./side-requests.ts";
import { notify } from "./ui.ts";
import type { Witness } from "./witness.ts";

const PROMPT =
  "Pause the task. You will carry on from a summary of this whole conversation alone. Write it now, as plain text, " +
  "and call no tool. Quote every instruction that the user gave, and say what is done and what comes next.";

export async function summariseUnaided(
  ctx: ExtensionContext,
  witness: Witness | undefined,
  tokensBefore: number,
  signal: AbortSignal,
): Promise<CompactionResult | undefined> {
  let firstKeptEntryId: string | undefined;
  for (const { id, parentId, type } of ancestors(ctx.sessionManager, ctx.sessionManager.getLeafId())) {
    if (parentId === witness?.leafId) firstKeptEntryId = id;
    if (firstKeptEntryId || type === "compaction") break;
  }
  if (!witness || !firstKeptEntryId) return undefined;
  const prompt = await render(ctx, witness, [{ role: "user", content: PROMPT, timestamp: 0 }]);
  if (!Array.isArray(prompt)) return undefined;
  const items = [...(conversationOf(witness.payload)?.items ?? witness.messages).keys(), ...prompt];
  const ask = { type: "carry" as const, items, set: {}, silenceMs: 300_000, maxBytes: 8 << 20, headers: {} };
  const { content, stopReason, usage } = (await carry(ctx, witness, ask, signal)).message as AssistantMessage;
  const summary = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  if (stopReason !== "stop" || !summary.trim()) return undefined;
  notify(ctx, "Forefold: its plugin failed, so a plain summary takes the place of all earlier history.");
  return { summary, firstKeptEntryId, tokensBefore, usage };
}
