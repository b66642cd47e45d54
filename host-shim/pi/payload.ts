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

function withSummaryMoved(messages: Message[], { markers, summaryAfter }: Replay): Message[] {
  const from = summaryAfter ? (findSummary({ messages }, markers)?.index ?? -1) : -1;
  const isKeptWork = ({ role, timestamp }: Message): boolean =>
    (role === "assistant" || role === "toolResult") && timestamp <= summaryAfter;
  let to = from < 0 ? -1 : messages.findLastIndex(isKeptWork);
  // Whatever the clock did, a call stays with its results.
  while (to > from && messages[to + 1]?.role === "toolResult") to++;
  return to > from ? messages.toSpliced(from, 1).toSpliced(to, 0, messages[from] as Message) : messages;
}

export function replayMessages(stored: Message[], replay: Replay): Message[] {
  const messages = withSummaryMoved(stored, replay);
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

/** `items`, ending with the cache mark of the item that they replace. */
function marked(items: Json[], replacedItem: Json | undefined): Json[] {
  const blocks = (item: Json | undefined): Json[] => (Array.isArray(item?.content) ? item.content : []);
  const [cache_control, last] = [blocks(replacedItem).at(-1)?.cache_control, blocks(items.at(-1))];
  if (!cache_control || last.length === 0) return items;
  return items.with(-1, { ...items.at(-1), content: last.with(-1, { ...last.at(-1), cache_control }) });
}

export function withHistory(payload: unknown, summaryAt: number, replay: Replay): unknown {
  const conversation = conversationOf(payload);
  if (!conversation) return payload;
  const [history, leading] = [replay.history as Json[], replay.leading as Json[]];
  const items = replay.keepSummary
    ? conversation.items.toSpliced(summaryAt, 0, ...history)
    : conversation.items.toSpliced(summaryAt, 1, ...marked(history, conversation.items[summaryAt]));
  const isEmptySystem = ({ role, content }: Json): boolean => role === "system" && String(content) === "";
  if (leading.length)
    items.splice(
      0,
      items.findIndex((item) => !isEmptySystem(item)),
      ...leading,
    );
  const rewritten = replaced(payload, conversation.pointer, items) as Json;
  if (replay.betas.length) rewritten.betas = [...((rewritten.betas as string[] | undefined) ?? []), ...replay.betas];
  return rewritten;
}
