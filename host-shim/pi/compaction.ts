// Pi's `session_before_compact`, and the two ways to commit between turns.

import type {
  CompactionResult,
  ExtensionAPI,
  ExtensionContext,
  SessionBeforeCompactEvent,
  SessionBoundaryDraft,
} from "@earendil-works/pi-coding-agent";
import { estimateTokens } from "@earendil-works/pi-coding-agent";
import { ancestors } from "./branch.ts";
import { summariseUnaided } from "./breakdown.ts";
import type { Bridge } from "./bridge.ts";
import type { Compaction, Outcome, Verdict } from "./generated.ts";
import type { ChainResult } from "./private.ts";

export function draftOf({ summary, firstKeptEntryId, details, usage }: Compaction): SessionBoundaryDraft {
  return { type: "compaction", summary, firstKeptEntryId, details, usage: usage ?? undefined };
}

/** The tail as Pi counts it, so that Pi finds something to cut before it. */
function keptTokens({ sessionManager }: ExtensionContext, firstKept: string): number {
  let tokens = 0;
  for (const entry of ancestors(sessionManager, sessionManager.getLeafId())) {
    if (entry.type === "message") tokens += estimateTokens(entry.message);
    if (entry.id === firstKept) break;
  }
  return tokens;
}

/**
 * Answers `compact` asks. A result goes through Pi's own compaction, so that every extension and client gets its
 * events. Where that cannot be, it is added to `drafts`.
 */
export function compactor(
  bridge: Bridge,
  ctx: ExtensionContext,
  drafts: SessionBoundaryDraft[],
): (commit: boolean) => Promise<Outcome> {
  return async (commit) => {
    if (drafts.some(({ type }) => type === "compaction")) return "cancel";
    const edits = drafts.flatMap((draft) => (draft.type === "context_edit" ? [draft.targetId] : []));
    const verdict = await bridge.emit<Verdict>({ type: "session_before_compact", reason: "boundary", edits });
    if (!verdict?.compaction) return verdict === null ? "undefined" : "cancel";
    const [force, firstKept] = [bridge.internals.forceCompaction, verdict.compaction.firstKeptEntryId];
    if (commit && force && firstKept) force(keptTokens(ctx, firstKept));
    else if (commit) drafts.push(draftOf(verdict.compaction));
    return "compaction";
  };
}

export function subscribeToCompaction(pi: ExtensionAPI, ctx: ExtensionContext, bridge: Bridge): void {
  const decide = async (event: SessionBeforeCompactEvent): Promise<ChainResult> => {
    const { reason, customInstructions: focus, preparation, signal } = event;
    const tokens = preparation.tokensBefore;
    const verdict = await bridge.emit<Verdict>({ type: "session_before_compact", reason, focus, tokens }, { signal });
    if (verdict === null) return undefined;
    const brokeDown = !signal.aborted && (verdict?.failed ?? !verdict);
    const compaction = brokeDown
      ? await summariseUnaided(ctx, bridge.tap.witness, tokens, signal).catch(() => undefined)
      : verdict?.compaction &&
        ({ ...verdict.compaction, usage: verdict.compaction.usage ?? undefined } as CompactionResult);
    return compaction ? { compaction } : { cancel: true };
  };

  const { onLastWord, forceCompaction } = bridge.internals;
  let ours: ChainResult;
  pi.on("session_before_compact", async (event) => {
    ours = await decide(event);
    // A cancel would stop the chain, and a later extension may manage where we could not.
    return ours?.cancel && onLastWord && event.reason !== "threshold" ? undefined : ours;
  });
  onLastWord?.(async (result, event) => {
    const verdict = ours;
    ours = undefined;
    if (result?.cancel || (result && result === verdict)) return result;
    const by = result?.compaction ? "compaction" : "nothing";
    const insists = await bridge.emit<boolean>({ type: "overruled", by, answered: Boolean(verdict) });
    // If the plugin cannot say, its verdict stands.
    return insists === false ? result : (verdict ?? (insists ? await decide(event) : result));
  });
  pi.on("session_compact", async () => {
    await bridge.emit({ type: "compacted" });
    bridge.afterCompaction();
  });
  pi.on("agent_settled", () => forceCompaction?.(undefined));
}
