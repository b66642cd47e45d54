// Pi's events, as the ABI's.

import type {
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
  SessionBoundaryDraft,
  TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import { calculateContextTokens } from "@earendil-works/pi-coding-agent";
import { ancestors, NOTE_TYPE, sizeOf } from "./branch.ts";
import type { Bridge } from "./bridge.ts";
import { compactor, draftOf } from "./compaction.ts";
import type { Retry, Watch } from "./generated.ts";
import { onKey } from "./ui.ts";

/** Pi rebuilds the whole branch for any boundary handler, so those are subscribed only while they are needed. */
function switchable(subscribe: () => () => void): (wanted: boolean) => void {
  let unsubscribe: (() => void) | undefined;
  return (wanted) => {
    if (wanted) unsubscribe ??= subscribe();
    else unsubscribe = void unsubscribe?.();
  };
}

async function retryFailedTurn(bridge: Bridge, ctx: ExtensionContext): Promise<SessionBoundaryDraft[] | undefined> {
  // Pi gives this boundary no signal.
  const escaped = new AbortController();
  const stopListening = onKey(ctx, "escape", () => escaped.abort());
  const retry = await bridge.emit<Retry>({ type: "turn_failed" }, { signal: escaped.signal }).finally(stopListening);
  if (!retry) return undefined;
  const drafts: SessionBoundaryDraft[] = [];
  for (const entry of ancestors(ctx.sessionManager, ctx.sessionManager.getLeafId())) {
    if (entry.type !== "message" || entry.message.role !== "assistant") continue;
    drafts.push({ type: "context_edit", targetId: entry.id, replacement: null });
    break;
  }
  if (retry.compaction) drafts.push(draftOf(retry.compaction));
  if (retry.note) drafts.push({ type: "custom", customType: NOTE_TYPE, data: retry.note });
  return drafts;
}

export function subscribe(pi: ExtensionAPI, bridge: Bridge): void {
  let terminated = true;
  let quietBytes = 0;
  let unreported = 0;

  // Pi draws a draft only once every handler has returned, which the next of these events is sure to follow.
  const trimOnceDrawn = (drafts: SessionBoundaryDraft[]): void => {
    if (!drafts.some(({ type }) => type === "compaction")) return;
    const trim = (): void => {
      for (const unsubscribe of subscriptions) unsubscribe();
      bridge.afterCompaction();
    };
    const subscriptions = [pi.on("turn_start", trim), pi.on("agent_settled", trim)];
  };
  const onTurnEnd = async (event: TurnEndEvent, ctx: ExtensionContext): Promise<BoundaryResult> => {
    const entries = [...event.entries];
    const stopReason = event.message.role === "assistant" ? event.message.stopReason : "";
    const pendingInput = event.context.pendingMessages.length > 0 || ctx.hasPendingMessages();
    await bridge.emit(
      { type: "turn_end", stopReason, terminated, pendingInput },
      { onCompact: compactor(bridge, ctx, entries) },
    );
    trimOnceDrawn(entries);
    return { entries };
  };
  const watchTurnEnd = switchable(() => pi.on("turn_end", onTurnEnd));
  const watchSettle = switchable(() =>
    pi.on("agent_before_settle", async (event, ctx) => {
      const drafts = event.outcome === "error" && (await retryFailedTurn(bridge, ctx));
      if (!drafts) return undefined;
      trimOnceDrawn(drafts);
      return { entries: [...event.entries, ...drafts], continue: true };
    }),
  );

  pi.on("message_end", async ({ message }) => {
    const reply = message.role === "assistant" ? message : undefined;
    const size = sizeOf(message);
    if (reply) {
      terminated = true;
      bridge.tap.replied(reply);
      watchSettle(reply.stopReason === "error");
    } else if (size.images === 0 && unreported + size.bytes < quietBytes) {
      unreported += size.bytes;
      return;
    }
    const usage = reply?.stopReason === "error" || reply?.stopReason === "aborted" ? undefined : reply?.usage;
    const reported = usage && calculateContextTokens(usage);
    const request = reported === 0 ? bridge.tap.requestSize() : undefined;
    const watch = await bridge.emit<Watch>({
      type: "message",
      size,
      unreported,
      reported,
      output: usage?.output,
      request,
    });
    [quietBytes, unreported] = [watch?.quietBytes ?? 0, 0];
    watchTurnEnd(!watch?.skipTurnEnd);
  });
  pi.on("tool_execution_end", ({ result, parentToolCallId }) => {
    if (!parentToolCallId) terminated &&= result?.terminate === true;
  });
  pi.on("agent_settled", async ({ aborted }, ctx) => {
    await bridge.emit({ type: "agent_settled", aborted }, { onCompact: compactor(bridge, ctx, []) });
  });

  const moved = async (): Promise<void> => void (await bridge.emit({ type: "moved" }));
  pi.on("model_select", moved);
  pi.on("session_tree", () => {
    bridge.tap.witness = undefined;
    return moved();
  });
  pi.on("input", async (_event, ctx) => {
    bridge.inputs++;
    if (ctx.isIdle()) await bridge.emit({ type: "prompting" }, { onCompact: compactor(bridge, ctx, []) });
  });
  pi.on("session_shutdown", async () => {
    await bridge.emit({ type: "session_end" });
    bridge.closed.abort();
  });
}
