// Pi's session entries in the ABI's terms. Nothing here walks further back than it is asked to.

import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Boundary, CacheUse, Facts, Note, Outline, Size } from "./generated.ts";

type Sessions = ExtensionContext["sessionManager"];
type Block = { type?: string; text?: string; thinking?: string; arguments?: unknown };
type Sized = { content?: unknown; output?: unknown; summary?: unknown; excludeFromContext?: boolean };

export const NOTE_TYPE = "forefold";
export const KEPT_TYPE = "forefold-ready";

export function* ancestors(sessions: Sessions, leaf: string | null): Generator<SessionEntry> {
  for (let entry = sessions.getEntry(leaf ?? ""); entry; entry = sessions.getEntry(entry.parentId ?? "")) yield entry;
}

/** The bytes of all the text in a value, without building its JSON. */
export function textBytes(value: unknown): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (ArrayBuffer.isView(value)) return value.byteLength;
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, part) => sum + textBytes(part), 0);
}

export function sizeOf({ content, output, summary, excludeFromContext }: Sized): Size {
  const blocks: Block[] = Array.isArray(content) ? content : [{ arguments: content }];
  const bytes = textBytes([output, summary, blocks.map((block) => block?.text ?? block?.thinking ?? block?.arguments)]);
  return { bytes: excludeFromContext ? 0 : bytes, images: blocks.filter((block) => block?.type === "image").length };
}

function outlineOf(entry: SessionEntry): Outline {
  const message = entry.type === "message" ? entry.message : undefined;
  const target =
    entry.type === "context_edit" ? entry.targetId : entry.type === "compaction" ? entry.firstKeptEntryId : null;
  const size = sizeOf((message ?? entry) as Sized);
  return { id: entry.id, parentId: entry.parentId, kind: message?.role ?? entry.type, size, target };
}

export function outlines(sessions: Sessions, leaf: string | null, until: string | null, limit: number): Outline[] {
  const page: Outline[] = [];
  for (const entry of ancestors(sessions, leaf ?? sessions.getLeafId())) {
    page.push(outlineOf(entry));
    if (page.length >= limit || entry.id === until || entry.type === "compaction") break;
  }
  return page;
}

/** Without image data, signatures, usage and tool details, which can outweigh the text many times. */
export function slim(entry: SessionEntry | undefined): unknown {
  if (entry?.type !== "message" || !("content" in entry.message) || !Array.isArray(entry.message.content)) return entry;
  const content = entry.message.content.filter((block) => block.type === "text" || block.type === "toolCall");
  return { ...entry, message: { ...entry.message, content, details: undefined, usage: undefined } };
}

function boundaryOf(entry: SessionEntry & { details?: unknown }): Boundary {
  const details = entry.details as { kind?: unknown; id?: unknown; opaque?: { summarized?: boolean }[] } | undefined;
  const ours = details?.kind === "forefold";
  const hasItem = ours && (!Array.isArray(details.opaque) || details.opaque.some((item) => !item?.summarized));
  const checkpointId = ours ? String(details.id) : null;
  return { entryId: entry.id, checkpointId, opaque: hasItem || details?.kind === "pi-codex-remote-compaction" };
}

function cacheUseOf(entry: SessionEntry): CacheUse | undefined {
  const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
  if (!reply?.usage || reply.stopReason === "error") return undefined;
  const { provider, model, usage, timestamp } = reply;
  return { model: `${provider}/${model}`, at: millis(timestamp), cached: usage.cacheRead + usage.cacheWrite > 0 };
}

function millis(time: string | number): number {
  return Math.max(0, new Date(time).getTime() || 0);
}

type Recent = Pick<Facts, "compaction" | "notes" | "kept" | "cache">;

/** Follows the branch's latest compaction and what came after it, at a cost of the new entries alone. */
export class BranchWatch {
  private leaf: string | null = null;
  private known: Recent = { compaction: null, notes: [], kept: {} };

  current(sessions: Sessions): Recent {
    const found: Recent = { compaction: null, notes: [], kept: {} };
    let warmedAt = 0;
    for (const entry of ancestors(sessions, sessions.getLeafId())) {
      if (entry.id === this.leaf) {
        found.compaction = this.known.compaction;
        found.notes.unshift(...this.known.notes);
        found.kept = { ...this.known.kept, ...found.kept };
        found.cache ??= this.known.cache;
        break;
      }
      if (entry.type === "compaction") {
        found.compaction = boundaryOf(entry);
        break;
      }
      found.cache ??= cacheUseOf(entry);
      // Such an entry names the model as the provider does, which may not be its id.
      if (!found.cache && entry.type === "usage" && entry.kind === "cache_warm") warmedAt ||= millis(entry.timestamp);
      if (entry.type !== "custom") continue;
      if (entry.customType === NOTE_TYPE) found.notes.unshift(entry.data as Note);
      if (entry.customType === KEPT_TYPE) found.kept[String((entry.data as { model?: string })?.model)] ??= entry.id;
    }
    found.cache &&= { ...found.cache, at: Math.max(found.cache.at, warmedAt) };
    this.leaf = sessions.getLeafId();
    this.known = found;
    return found;
  }
}
