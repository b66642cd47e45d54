// Anthropic's Messages API, with on-demand compaction, threads and signed thinking.

import { asksForSummary, countTokens, demand } from "./provider.js";
import { asModelReads, demandBound, extend, signsThinking } from "./thinking.js";

const BETA = "compact-2026-09-04";
const blocksOf = ({ content }) => (Array.isArray(content) ? content : [{ type: "text", text: content }]);
const unmarked = (value) => JSON.stringify(value, (key, field) => (key === "cache_control" ? undefined : field));

export function classify({ body }) {
  if (body.compaction) return "anthropic";
  return asksForSummary(JSON.stringify(body.messages.findLast(({ role }) => role !== "system"))) ? "summary" : "turn";
}

export function outline({ messages, tools }) {
  const roleOf = (message) => (blocksOf(message).at(-1)?.type === "tool_result" ? "tool" : message.role);
  return { roles: messages.map(roleOf).filter((role) => role !== "system"), offersTools: tools?.length > 0 };
}

export function deltas(text) {
  const message = { id: "msg_0", role: "assistant", content: [], usage: { input_tokens: 0, output_tokens: 0 } };
  return {
    opening: [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ],
    delta: { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
  };
}

/** Expands a continued thread. Each reply can be continued once. */
function expand(provider, request) {
  const { thread } = request.body;
  if (thread?.type !== "continue") return request.body;
  const earlier = provider.threads?.get(thread.previous_message_id);
  demand(earlier, "thread", "thread_already_continued");
  provider.threads.delete(thread.previous_message_id);
  request.delta = true;
  return {
    ...earlier,
    ...request.body,
    messages: [...JSON.parse(unmarked(earlier.messages)), ...request.body.messages],
  };
}

function validate(provider, request, body) {
  const { messages } = body;
  demand(request.headers["x-api-key"], "no key", "authentication_error", 401);
  demand(!("betas" in body), "betas: Extra inputs are not permitted");
  demand((JSON.stringify(request.body).match(/"cache_control"/g) ?? []).length <= 4, "too many cache marks");
  let open = [];
  for (const message of messages.filter(({ role }) => role !== "system")) {
    const answered = blocksOf(message).flatMap((block) => block.tool_use_id ?? []);
    demand(String(answered) === String(open), "tool_use and tool_result do not pair up");
    open = blocksOf(message).flatMap((block) => (block.type === "tool_use" ? block.id : []));
  }
  demand(open.length === 0, "unanswered call", "compaction_incomplete_turn");
  const blocks = messages.flatMap(blocksOf).filter(({ type }) => type === "compaction");
  const hasBeta = request.headers["anthropic-beta"]?.includes(BETA);
  demand(hasBeta || (!body.compaction && !blocks.length), "compaction: Extra inputs are not permitted");
  demand(blocks.length <= 1, "several blocks", "compaction_block_ambiguous");
  for (const { type: _, content, signature, cache_control: __, ...extra } of blocks) {
    demand(blocksOf(messages[0])[0].type === "compaction", "not first", "compaction_block_misplaced");
    demand(Object.keys(extra).length === 0, "extra field on the block");
    request.item = provider.items.get(signature);
    demand(request.item, "bad signature", "compaction_signature_invalid");
    demand(request.item.content === content, "altered", "compaction_content_mismatch");
  }
  if (!body.compaction) return demand(messages.findLast(({ role }) => role !== "system").role === "user", "prefill");
  demand(request.profile === "anthropic", "compaction: Extra inputs are not permitted", "unsupported");
  demand(!/haiku-4-5/.test(body.model), "compaction: not supported by this model");
  const forced = /any|tool/.test(body.tool_choice?.type);
  demand(
    !(body.context_management || body.stop_sequences || body.output_config?.format || forced || body.thread),
    "incompatible",
  );
  demand(!(body.compaction.instructions?.length > 16_384), "instructions too long");
}

/** Counts the thinking that holds and that is dropped, and returns what the next thinking or block is bound to. */
function checkThinking(request, body) {
  const head = extend("", [body.system, body.tools]);
  const mayDrop = body.thinking?.block_binding?.prefix_mismatch_behavior === "drop_block";
  let fingerprint = head;
  request.thinking = { kept: 0, dropped: 0 };
  for (const [at, message] of body.messages.entries()) {
    for (const [index, block] of blocksOf(message).entries()) {
      if (block.type === "thinking") {
        const isBound = !signsThinking(body.model) || block.signature === fingerprint;
        demandBound(isBound || mayDrop, `messages.${at}.content.${index}`);
        request.thinking[isBound ? "kept" : "dropped"]++;
      } else if (block.type === "compaction" && request.item.head === head) fingerprint = request.item.fingerprint;
      else fingerprint = extend(fingerprint, [message.role, block]);
    }
  }
  return { head, fingerprint };
}

/** The vendor only drops the tail's thinking for this, so the request is served and the violation is recorded. */
function checkKeptReply(provider, { item, kind }, { messages }) {
  const isKeptReply = (message) =>
    blocksOf(message).some(({ id }) => item?.fingerprint && provider.answered.get(id) === item.fingerprint);
  const directly = blocksOf(messages[0]).length > 1 ? 0 : 1;
  if (messages.findIndex(isKeptReply) > directly)
    provider.violations.push(`${kind}: the kept reply does not follow the block directly`);
}

export async function serve(provider, request, out) {
  const body = expand(provider, request);
  validate(provider, request, body);
  const binding = checkThinking(request, body);
  checkKeptReply(provider, request, body);
  const hasPrompt =
    Boolean(body.system) || body.messages.some(({ role, content }) => role === "system" && content.length);
  Object.assign(request, { hasTools: body.tools?.length > 0, hasPrompt });
  // Only a prefix that ends on a cache mark is stored.
  const unit = (part) => ({ json: unmarked(part), cacheable: JSON.stringify(part).includes('"cache_control"') });
  provider.count(
    request,
    [body.model, body.thinking, body.tool_choice],
    [body.tools ?? [], body.system ?? [], ...asModelReads(body)].map(unit),
  );
  const id = provider.id("msg");
  const tokens = {
    input_tokens: request.tokens - request.cached,
    cache_read_input_tokens: request.cached,
    ...request.fault?.usage,
  };
  const start = body.compaction ? { input_tokens: 0, output_tokens: 0 } : { ...tokens, output_tokens: 0 };
  out.event({
    type: "message_start",
    message: { id, role: "assistant", model: body.model, content: [], usage: start },
  });
  await provider.think(request, () => out.event({ type: "ping" }));

  let content = [];
  let end;
  if (body.compaction) {
    const item = Object.assign(provider.mint(request, binding), { content: provider.summary(request) });
    if (!request.fault?.stop) content = [{ type: "compaction", content: item.content, signature: item.secret }];
    const iterations = [{ type: "compaction", output_tokens: countTokens(item.content), ...tokens }];
    request.usage = iterations[0];
    end = { delta: { stop_reason: request.fault?.stop ?? "compaction" }, usage: { output_tokens: 0, iterations } };
  } else {
    const { text, thinking, calls = [], stop } = await provider.answer(request);
    const uses = calls.map((call) => ({
      type: "tool_use",
      id: provider.id("toolu"),
      name: call.name,
      input: call.arguments,
    }));
    for (const use of uses) provider.answered.set(use.id, binding.fingerprint);
    const thinks = thinking || (signsThinking(body.model) && /enabled|adaptive/.test(body.thinking?.type));
    const thought = { type: "thinking", thinking: thinking ?? "Next step.", signature: binding.fingerprint };
    content = [...(thinks ? [thought] : []), ...(text === undefined ? [] : [{ type: "text", text }]), ...uses];
    const reason = stop ? "max_tokens" : calls.length ? "tool_use" : "end_turn";
    end = {
      delta: { stop_reason: reason },
      usage: { output_tokens: request.fault?.usage?.output_tokens ?? countTokens(JSON.stringify(content)) },
    };
  }
  for (const [index, block] of content.entries()) {
    const [empty, ...changes] = {
      thinking: [
        { thinking: "", signature: "" },
        { type: "thinking_delta", thinking: block.thinking },
        { type: "signature_delta", signature: block.signature },
      ],
      text: [{ text: "" }, { type: "text_delta", text: block.text }],
      tool_use: [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }],
      compaction: [],
    }[block.type];
    out.event({ type: "content_block_start", index, content_block: { ...block, ...empty } });
    for (const delta of changes) out.event({ type: "content_block_delta", index, delta });
    out.event({ type: "content_block_stop", index });
  }
  provider.threads ??= new Map();
  if (body.thread) provider.threads.set(id, { ...body, messages: [...body.messages, { role: "assistant", content }] });
  out.event({ type: "message_delta", ...end });
  out.event({ type: "message_stop" });
}

export function refusal({ code, message }) {
  const text = code === "context_length_exceeded" ? "prompt is too long" : message;
  const details = code === "thinking_prefix_mismatch" ? undefined : { error_code: code };
  return { type: "error", error: { type: "invalid_request_error", message: text, details } };
}
