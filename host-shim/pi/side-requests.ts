// What the plugin asks about a witness. Converters, credentials and headers are all Pi's own.

import type { Api, Message, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { getCurrentSystemMessage, getSystemMessageText } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { convertToLlm } from "@earendil-works/pi-coding-agent";
import { textBytes } from "./branch.ts";
import type { Ask, Carried, Endpoint, Loadout, Sending, Unanswered, WitnessPage } from "./generated.ts";
import { at, conversationOf, findSummary, replaced, replayMessages, withHistory } from "./payload.ts";
import { offTheLoop } from "./private.ts";
import { observed, type Tap, type Witness } from "./witness.ts";

const PAGE_BYTES = 512 * 1024;

type AgentMessages = Parameters<typeof convertToLlm>[0];
type Sender = Pick<Witness, "model" | "options">;

/** Off the session's WebSocket and Anthropic thread, and unseen by its hooks. */
function apart({ options }: Sender, signal: AbortSignal): SimpleStreamOptions {
  const hooks = { onResponse: undefined, onProviderStreamEvent: undefined };
  return { ...offTheLoop(options), ...hooks, signal, transport: "sse", disableContinuation: true, maxRetries: 0 };
}

/** Starts a request, and stops it at the option that `intercept` sets, before anything is sent. */
function capture<T>(
  ctx: ExtensionContext,
  sender: Sender,
  messages: Message[],
  intercept: (stop: (value: T) => never) => SimpleStreamOptions,
): Promise<T | undefined> {
  const stopped = new AbortController();
  return new Promise((resolve, reject) => {
    const stop = (value: T): never => {
      resolve(value);
      stopped.abort();
      throw new Error("captured");
    };
    const options = { ...apart(sender, stopped.signal), ...intercept(stop) };
    const ended = ctx.modelRegistry.streamSimple(sender.model, { messages }, options).result();
    ended.then(() => resolve(undefined), reject);
  });
}

/** Copilot's headers depend on the last message and on whether any has an image. The rest need not be converted. */
function headerContext({ messages }: Witness): Message[] {
  const hasImage = ({ content }: Message): boolean =>
    Array.isArray(content) && content.some(({ type }) => type === "image");
  return [messages.find(hasImage) ?? [], messages.slice(-1)].flat();
}

export function page(witness: Witness, from: number): WitnessPage {
  const conversation = conversationOf(witness.payload);
  const all: unknown[] = conversation?.items ?? witness.messages;
  const items: unknown[] = [];
  for (let bytes = 0; bytes < PAGE_BYTES && from + items.length < all.length; bytes += textBytes(items.at(-1))) {
    items.push(all[from + items.length]);
  }
  const binary = (_: string, value: unknown): unknown => (ArrayBuffer.isView(value) ? null : value);
  return {
    fields: from ? null : conversation ? replaced(witness.payload, conversation.pointer, []) : witness.payload,
    pointer: conversation?.pointer,
    credential: witness.credential,
    displacedSummary: from ? null : witness.displacedSummary,
    // Bedrock holds images as bytes, which JSON would spell out one by one.
    items: witness.model.api.startsWith("bedrock") ? JSON.parse(JSON.stringify(items, binary)) : items,
    more: from + items.length < all.length,
  };
}

export async function render(ctx: ExtensionContext, witness: Witness, messages: Message[]): Promise<unknown> {
  if (!conversationOf(witness.payload)) return messages;
  return conversationOf(await capture(ctx, witness, messages, (stop) => ({ onPayload: stop })))?.items;
}

export function endpoint(ctx: ExtensionContext, witness: Witness, payload: unknown): Promise<Endpoint | undefined> {
  const variable = (name: string): string | undefined =>
    process.env[name.toLowerCase()] || process.env[name] || undefined;
  return capture<Endpoint>(ctx, witness, headerContext(witness), (stop) => ({
    onPayload: () => payload,
    fetch: (url, init) =>
      stop({
        url: String(url),
        headers: Object.fromEntries(new Headers(init?.headers)),
        httpProxy: variable("HTTP_PROXY"),
        httpsProxy: variable("HTTPS_PROXY"),
        noProxy: variable("NO_PROXY"),
        extraCaFile: process.env.NODE_EXTRA_CA_CERTS,
      }),
  }));
}

/** The answer to an ask for which Pi made no request. */
export async function whyNot(ctx: ExtensionContext, model: Model<Api>): Promise<Unanswered> {
  const { modelRegistry } = ctx;
  if (!modelRegistry.getProvider(model.provider)) return { cannot: "no_provider" };
  if (!(await modelRegistry.getProviderAuth(model.provider).catch(() => true))) return { cannot: "no_credentials" };
  return { cannot: (await modelRegistry.getApiKeyAndHeaders(model)).ok ? "other" : "credentials" };
}

/** A `fetch` that tells of each chunk of a body as it arrives, and can so end one that has no end. */
function counting(count: (bytes: number) => void): typeof fetch {
  return async (...request) => {
    const response = await fetch(...request);
    const transform = (chunk: Uint8Array, onward: TransformStreamDefaultController): void => {
      count(chunk.byteLength);
      onward.enqueue(chunk);
    };
    return new Response(response.body?.pipeThrough(new TransformStream({ transform })), response);
  };
}

/** Sends a request beside the session's own. `change` may alter its options. */
async function send(
  ctx: ExtensionContext,
  witness: Witness,
  messages: Message[],
  { silenceMs, maxBytes, headers }: Sending,
  cancelled: AbortSignal,
  change: (signal: AbortSignal) => SimpleStreamOptions,
): Promise<Carried> {
  const cutOff = new AbortController();
  const timer = setTimeout(() => cutOff.abort("timedOut"), silenceMs);
  const signal = AbortSignal.any([cancelled, cutOff.signal]);
  let bytes = 0;
  const count = (more: number): void => {
    bytes += more;
    if (bytes > (maxBytes ?? Number.POSITIVE_INFINITY)) cutOff.abort("oversized");
    else timer.refresh();
  };
  // Bedrock's client takes no `fetch`, and an extension's own may ignore it, so their deltas are counted instead.
  const takesFetch = !witness.model.api.startsWith("bedrock");
  let fetched = false;
  const fetch = counting((more) => {
    fetched = true;
    count(more);
  });
  const options = {
    ...apart(witness, signal),
    ...(takesFetch && { fetch }),
    headers: { ...witness.options.headers, ...headers },
    ...change(signal),
  };
  const observer = observed(witness.model, options, takesFetch);
  try {
    const stream = ctx.modelRegistry.streamSimple(witness.model, { messages }, observer.options);
    for await (const event of stream) count(!fetched && "delta" in event ? event.delta.length : 0);
    const message = await stream.result();
    const { reason } = cutOff.signal;
    return {
      message,
      error: observer.errorOf(message),
      timedOut: reason === "timedOut",
      oversized: reason === "oversized",
    };
  } finally {
    clearTimeout(timer);
  }
}

export function carry(
  ctx: ExtensionContext,
  witness: Witness,
  ask: Extract<Ask, { type: "carry" }>,
  cancelled: AbortSignal,
): Promise<Carried> {
  const conversation = conversationOf(witness.payload);
  const items = ask.items.map((item) =>
    typeof item === "number" ? (conversation?.items ?? witness.messages)[item] : item,
  );
  if (!conversation) return send(ctx, witness, items as Message[], ask, cancelled, () => ({}));
  return send(ctx, witness, headerContext(witness), ask, cancelled, (signal) => {
    // Google's payload holds the signal of the request that it was made for.
    const signals = at(witness.payload, "/config/abortSignal") ? { "/config/abortSignal": signal } : {};
    const changes = Object.entries({ ...ask.set, ...signals, [conversation.pointer]: items });
    return { onPayload: () => changes.reduce((payload, change) => replaced(payload, ...change), witness.payload) };
  });
}

export function complete(
  ctx: ExtensionContext,
  witness: Witness,
  ask: Extract<Ask, { type: "complete" }>,
  cancelled: AbortSignal,
): Promise<Carried> {
  const messages: Message[] = [
    { role: "system", content: ask.system, timestamp: 0 },
    { role: "user", content: [{ type: "text", text: ask.text }], timestamp: 0 },
  ];
  const plain = { reasoning: undefined, cacheRetention: "none" as const, maxTokens: ask.maxTokens };
  return send(ctx, witness, messages, ask, cancelled, () => plain);
}

export function loadout(pi: ExtensionAPI, ctx: ExtensionContext): Loadout {
  const recorded = getCurrentSystemMessage(convertToLlm(ctx.sessionManager.buildSessionProjection().messages));
  return {
    recordedPrompt: recorded && getSystemMessageText(recorded),
    recordedTools: recorded?.toolsAdded?.map(({ name }) => name) ?? [],
    prompt: ctx.getSystemPrompt(),
    tools: pi.getActiveTools(),
  };
}

function savedHistory({ sessionManager }: ExtensionContext, before: string | null): AgentMessages {
  const { entries } = sessionManager.buildSessionProjection();
  const end = entries.findIndex(({ sourceEntry }) => sourceEntry.id === before);
  return entries.slice(0, end < 0 ? undefined : end).flatMap((entry) => entry.messages);
}

/** A witness made from persisted history, or from a sample. */
export async function renderHistory(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  tap: Tap,
  model: Model<Api>,
  ask: Extract<Ask, { type: "render_history" | "render_sample" }>,
): Promise<Witness | undefined> {
  const sample = ask.type === "render_sample" ? ask : undefined;
  let messages = convertToLlm("before" in ask ? savedHistory(ctx, ask.before) : (ask.messages as AgentMessages));
  if (!messages.some(({ role }) => role === "system"))
    messages.unshift({ role: "system", content: ctx.getSystemPrompt(), timestamp: 0 });
  const auth = await ctx.modelRegistry.getApiKeyAndHeaders(model);
  if (!auth.ok) return undefined;
  const planned = await tap.replayer.plan(model, auth.apiKey);
  const replay = sample?.replay ?? planned;
  if (replay) messages = replayMessages(messages, replay);
  const level = pi.getThinkingLevel();
  const reasoning = level === "off" ? undefined : level;
  const options = {
    // They hold headers that were meant for that provider.
    ...(tap.witness?.model.provider === model.provider && tap.witness.options),
    onPayload: undefined,
    sessionId: ctx.sessionManager.getSessionId(),
    reasoning,
  };
  const blind = pi.getSettings().images?.blockImages ? { input: ["text" as const] } : {};
  const witness = { leafId: "", model: { ...model, ...blind }, messages, options, credential: auth.apiKey };
  // An extension's own stream function may ignore `onPayload`, and would then really send the request.
  if (ctx.modelRegistry.getRegisteredProviderConfig(model.provider)?.streamSimple) return witness;
  const payload = await capture(ctx, witness, messages, (stop) => ({ onPayload: stop }));
  if (payload === undefined) return undefined;
  if (!sample) return { ...witness, ...(await tap.replayer.apply(payload, model, auth.apiKey, replay)) };
  const summary = findSummary(payload, sample.replay.markers);
  return { ...witness, payload: summary ? withHistory(payload, summary.index, sample.replay) : payload };
}
