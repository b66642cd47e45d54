// Finds the conversation in a provider's payload, and carries out a replay plan. Nothing is changed in place.

import type { Message } from "@earendil-works/pi-ai";
import type { Replay } from "./generated.ts";

type Json = Record<string, unknown>;

const CONVERSATIONS = ["/input", "/messages", "/contents", "/context/messages"];

export function at(value: unknown, pointer: string): unknown {
  return pointer.split("/").reduce((parent, key) => (key ? (parent as Json | undefined)?.[key] : parent), value);
}

export function replaced(value: unknown, pointer: string, replacement: unknown): unknown {
  const [, key, ...rest] = pointer.split("/");
  if (key === undefined) return replacement;
  return { ...(value as Json), [key]: replaced((value as Json)[key], ["", ...rest].join("/"), replacement) };
}

export function conversationOf(payload: unknown): { pointer: string; items: Json[] } | undefined {
  const pointer = CONVERSATIONS.find((candidate) => Array.isArray(at(payload, candidate)));
  return pointer === undefined ? undefined : { pointer, items: at(payload, pointer) as Json[] };
}

export function replayMessages(messages: Message[], replay: Replay): Message[] {
  if (!replay.absorbed.length && !replay.reasoningBefore && !Object.keys(replay.orphans).length) return messages;
  const absorbed = new Set(replay.absorbed);
  return messages.flatMap((message): Message[] => {
    if (message.role !== "system" && absorbed.has(message.timestamp)) return [];
    if (message.role === "toolResult" && Object.hasOwn(replay.orphans, message.toolCallId)) {
      const label = { type: "text" as const, text: replay.orphans[message.toolCallId] ?? "" };
      return [{ role: "user", content: [label, ...message.content], timestamp: message.timestamp }];
    }
    // Pi's converters leave out the reasoning of what they take for another model.
    const foreign = message.role === "assistant" && message.timestamp < replay.reasoningBefore;
    return [foreign ? { ...message, model: `${message.model} (earlier)` } : message];
  });
}

/** The first user item that holds one of the markers. */
export function findSummary(payload: unknown, markers: string[]): { index: number; text: string } | undefined {
  for (const [index, { role, content }] of conversationOf(payload)?.items.entries() ?? []) {
    const blocks = (role === "user" ? [content].flat() : []) as (string | { text?: string } | undefined)[];
    const text = blocks.map((block) => (typeof block === "string" ? block : (block?.text ?? ""))).join("\n");
    if (markers.some((marker) => text.includes(marker))) return { index, text };
  }
  return undefined;
}

export function withHistory(payload: unknown, summaryAt: number, replay: Replay): unknown {
  const conversation = conversationOf(payload);
  if (!conversation || replay.history.length === 0) return payload;
  const items = conversation.items.toSpliced(summaryAt, replay.keepSummary ? 0 : 1, ...(replay.history as Json[]));
  const rewritten = replaced(payload, conversation.pointer, items) as Json;
  if (replay.betas.length) rewritten.betas = [...((rewritten.betas as string[] | undefined) ?? []), ...replay.betas];
  return rewritten;
}
