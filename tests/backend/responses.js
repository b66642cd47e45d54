// The Responses API, with each endpoint's own rules about compaction.

import { asksForSummary, countTokens, demand, ITEM_TOKENS } from "./provider.js";

const PROFILES = {
  codex: { trigger: true },
  openai: { trigger: true, compact: true, inStream: true },
  signin: { inStream: true },
  azure: { trigger: true, compact: true, inStream: true },
  copilot: { trigger: true, inStream: true },
  xai: { compact: true },
  proxy: { trigger: true, compact: true },
  older: { compact: true },
  chat: { compact: true },
  bare: {},
};
const COMPACT_FIELDS = /^(model|input|instructions|prompt_cache_(key|options|retention)|service_tier)$/;
const PREFIXES = {
  function_call: "fc_",
  custom_tool_call: "ctc_",
  reasoning: "rs_",
  message: "msg_",
  compaction: "cmp_",
};

function authenticate({ profile, headers, body }) {
  const token = headers["api-key"] ?? headers.authorization?.replace("Bearer ", "");
  demand(token, "no credential", "invalid_api_key", 401);
  if (profile === "codex" || profile === "signin")
    demand(body.store === false && body.stream === true, "store and stream");
  if (profile === "copilot")
    demand(headers["x-initiator"] && headers["openai-intent"], "Copilot's headers are missing");
  if (profile !== "codex") return token;
  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
  const account = claims["https://api.openai.com/auth"].chatgpt_account_id;
  demand(
    headers["chatgpt-account-id"] === account && headers.originator,
    "account header or originator",
    "forbidden",
    403,
  );
  return account;
}

function checkPairs(input) {
  const open = new Set();
  const used = new Set();
  for (const { type, id, call_id: call } of input) {
    demand((id?.length ?? 0) <= 64 && (call?.length ?? 0) <= 64, "id too long");
    demand(!id || !PREFIXES[type] || id.startsWith(PREFIXES[type]), `wrong id prefix on ${type}`);
    if (type === "function_call" || type === "custom_tool_call") {
      demand(!used.has(call), "duplicate call id");
      used.add(call);
      open.add(call);
    } else if (type?.endsWith("_call_output")) demand(open.delete(call), "No tool call found for function call output");
  }
  demand(open.size === 0, "No tool output found for function call");
}

function admit(provider, request) {
  const { body, profile } = request;
  const { input } = body;
  request.account = authenticate(request);
  const binding = { profile, account: request.account, format: /^gpt-(5\.6|6)/.test(body.model) ? "3000" : body.model };
  checkPairs(input);
  demand(!(body.max_output_tokens < 16), "max_output_tokens");
  demand(
    input.filter(({ type }) => type === "compaction").length <= 1,
    "more than one item",
    "invalid_encrypted_content",
  );
  if (profile === "xai")
    demand(
      input.findIndex(({ type }) => type === "compaction") <= 0,
      "The compaction item must be first in the input.",
    );
  const units = input.map((entry) => {
    if (entry.type === "reasoning" && entry.encrypted_content?.startsWith("for:")) {
      const message = `The encrypted content for item ${entry.id} could not be verified.`;
      demand(entry.encrypted_content === `for:${request.account}`, message, "invalid_encrypted_content");
    }
    if (entry.type !== "compaction") return { json: JSON.stringify(entry) };
    const { type: _, id, encrypted_content: secret, ...extra } = entry;
    demand(Object.keys(extra).length === 0, `Unknown parameter: ${Object.keys(extra)}`, "unknown_parameter");
    const item = provider.items.get(secret);
    const valid = item?.id === id && Object.entries(binding).every(([key, value]) => item[key] === value);
    demand(valid, `The encrypted content for item ${id} could not be verified.`, "invalid_encrypted_content");
    request.item = item;
    return { json: secret, item };
  });
  const head = [body.instructions, body.tools].flatMap((part) => (part ? { json: JSON.stringify(part) } : []));
  request.hasTools = body.tools?.length > 0 || input.some(({ type }) => type === "additional_tools");
  request.hasPrompt =
    Boolean(body.instructions) || input.some(({ role, content }) => /developer|system/.test(role) && content);
  // The compact endpoint has no field for effort or verbosity, so it can only match what the input itself holds.
  const settings = request.kind === "compact" ? "none" : [body.reasoning?.effort, body.text?.verbosity];
  provider.count(
    request,
    [profile, request.account, body.model, body.prompt_cache_key, body.service_tier, settings],
    [...head, ...units],
  );
  return binding;
}

function usage(request, output) {
  if (request.fault?.usage) return request.fault.usage;
  const input = request.fault?.reportedTokens ?? request.tokens;
  const details = {
    cached_tokens: Math.min(request.cached, input),
    cache_write_tokens: 0,
  };
  return { input_tokens: input, input_tokens_details: details, output_tokens: output, total_tokens: input + output };
}

function outputOf(provider, request, { text, calls = [], reasoning = true }) {
  const thought = {
    type: "reasoning",
    id: provider.id("rs"),
    summary: [],
    encrypted_content: `for:${request.account}`,
  };
  const content = [{ type: "output_text", text, annotations: [] }];
  const message = { type: "message", id: provider.id("msg"), role: "assistant", status: "completed", content };
  const call = (made) => {
    const ids = {
      id: provider.id(made.input ? "ctc" : "fc"),
      call_id: provider.id("call"),
      name: made.name,
      status: "completed",
    };
    if (made.input) return { type: "custom_tool_call", ...ids, input: made.input };
    return { type: "function_call", ...ids, arguments: JSON.stringify(made.arguments) };
  };
  return [...(reasoning ? [thought] : []), ...(text === undefined ? [] : [message]), ...calls.map(call)];
}

function wireItem(provider, { id, secret }, type = "compaction") {
  return { type, id, encrypted_content: secret, ...provider.outputFields };
}

export function classify({ body, path }) {
  if (path.endsWith("/compact")) return "compact";
  if (body.input.some(({ type }) => type === "compaction_trigger")) return "trigger";
  if (body.context_management) return "in-stream";
  return asksForSummary(JSON.stringify(body.input.findLast(({ type }) => type !== "configuration_update")))
    ? "summary"
    : "turn";
}

export function outline({ input, tools }) {
  const roleOf = ({ type, role }) => {
    if (type?.endsWith("_call_output")) return "tool";
    if (type?.endsWith("_call")) return "assistant";
    return role === "user" || role === "assistant" ? role : [];
  };
  const offersTools = tools?.length > 0 || input.some((item) => item.tools?.length > 0);
  return { roles: input.flatMap(roleOf), offersTools };
}

export function deltas(text) {
  const item = { type: "message", id: "msg_0", role: "assistant", content: [] };
  return {
    opening: [
      { type: "response.created", response: { id: "resp_0" } },
      { type: "response.output_item.added", output_index: 0, item },
    ],
    delta: { type: "response.output_text.delta", output_index: 0, item_id: item.id, content_index: 0, delta: text },
  };
}

async function compactEndpoint(provider, request, out) {
  const { body, profile } = request;
  demand(profile !== "signin", "not allowed", "hardened_oauth_rule_missing", 401);
  demand(PROFILES[profile].compact, "no such route", "not_found", 404);
  demand(
    Object.keys(body).every((key) => COMPACT_FIELDS.test(key)),
    "unlisted field",
  );
  demand(!body.input.some(({ type }) => type === "configuration_update"), "configuration_update is not allowed");
  const binding = admit(provider, request);
  await provider.think(request, () => {});
  const users = profile === "xai" ? [] : body.input.filter(({ role }) => role === "user");
  const output = [
    ...users.map((user) => ({ type: "message", ...user })),
    wireItem(provider, provider.mint(request, binding)),
  ];
  out.json({
    id: provider.id("resp"),
    object: "response.compaction",
    output,
    usage: usage(request, ITEM_TOKENS),
    service_tier: body.service_tier,
  });
}

export async function serve(provider, request, out) {
  const { body, profile, kind, fault = {} } = request;
  if (kind === "compact") return compactEndpoint(provider, request, out);
  if (kind === "trigger") {
    demand(profile !== "signin", "unsupported", "subscription_sharing_unsupported_capability");
    demand(PROFILES[profile].trigger, "Invalid value: 'compaction_trigger'", "invalid_value");
    demand(
      body.input.findIndex(({ type }) => type === "compaction_trigger") === body.input.length - 1,
      "the trigger is not last",
    );
    demand(!(body.max_output_tokens < 20_000), "max_output_tokens is below 20000");
    demand(
      !provider.requireBetaFeature || request.headers["x-codex-beta-features"]?.includes("remote_compaction_v2"),
      "beta",
    );
  }
  const threshold = body.context_management?.[0].compact_threshold;
  demand(!(threshold < 1000), "compact_threshold is below 1000");
  const id = provider.id("resp");
  let binding;
  try {
    binding = admit(provider, request);
  } catch (error) {
    if (error.code !== "context_length_exceeded" || provider.overflowAsHttp) throw error;
    request.refused = error.code;
    return out.event({
      type: "response.failed",
      response: { id, status: "failed", error: { code: error.code, message: error.message } },
    });
  }
  out.event({ type: "response.created", response: { id } });
  await provider.think(request, () => out.event({ type: "response.compaction.compacting" }));
  if (fault.event) return out.event(fault.event);
  const compacts = kind === "trigger" || (PROFILES[profile].inStream && request.tokens > threshold);
  const minted = Array.from({ length: fault.items ?? (compacts ? 1 : 0) }, () => provider.mint(request, binding));
  const replies = kind !== "trigger" || minted.length !== 1;
  const ignored = { calls: [{ name: "work", arguments: { n: -1 } }], text: "Carrying on." };
  const answer = replies && (kind === "turn" || kind === "summary" ? await provider.answer(request) : ignored);
  // Servers differ in these details, so alternate between them.
  const odd = provider.compactions.length % 2 === 1;
  const items = minted.map((item) =>
    wireItem(provider, item, odd && kind === "trigger" && !provider.plain ? "compaction_summary" : "compaction"),
  );
  const output = [...items, ...(answer ? outputOf(provider, request, answer) : [])];
  for (const [index, item] of output.entries()) {
    out.event({
      type: "response.output_item.added",
      output_index: index,
      item: { ...item, encrypted_content: undefined },
    });
    out.event({ type: "response.output_item.done", output_index: index, item });
  }
  if (fault.drop === "before-final") return out.drop();
  const spent = usage(request, minted.length * ITEM_TOKENS + (answer ? countTokens(JSON.stringify(answer)) : 0));
  const cutOff = answer?.stop && { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } };
  const response = {
    id,
    status: "completed",
    output: odd ? [] : output,
    usage: spent,
    service_tier: body.service_tier,
    ...cutOff,
  };
  request.usage = spent;
  out.event({ type: cutOff ? "response.incomplete" : "response.completed", response });
  return { id, output, leaveOpen: kind === "trigger" && odd && !provider.plain };
}

export function refusal({ code, message }, { profile }) {
  if (profile === "xai") {
    const undecodable = "Could not decode the compaction blob. Ensure it is unmodified from the compact response.";
    return { code: "invalid-argument", error: code === "invalid_encrypted_content" ? undecodable : message };
  }
  return { error: { type: "invalid_request_error", code, message } };
}
