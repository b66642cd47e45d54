// One model for each row of the table of routes, all pointed at the fake backend.

export const ROWS = {
  codex: { model: "openai-codex/gpt-6.2-astra", path: "codex", method: "compaction_trigger" },
  openai: { model: "openai/gpt-6.2-sol", path: "openai/v1", method: "compaction_trigger" },
  copilot: { model: "github-copilot/gpt-6.2-sol", path: "copilot", method: "compaction_trigger" },
  azure: { model: "azure/gpt-6.2-sol", path: "azure/openai/v1", method: "compaction_trigger" },
  xai: { model: "xai/grok-4.7", path: "xai/v1", method: "summary" },
  xaiItem: { model: "xai/grok-4.6", path: "xai/v1", method: "responses_compact" },
  proxy: { model: "proxy/gpt-5.5", path: "proxy/v1", api: "openai-responses", method: "compaction_trigger" },
  signin: {
    model: "signin/gpt-6.2-sol",
    path: "signin/v1",
    api: "openai-responses",
    method: "context_management",
  },
  anthropic: { model: "anthropic/claude-opus-5-6", path: "anthropic", method: "anthropic" },
  chat: { model: "local/qwen", path: "chat/v1", api: "openai-completions", method: "summary" },
  google: { model: "google/gemma-4-31b-it", path: "google", method: "summary" },
  bedrock: { model: "amazon-bedrock/zai.glm-5", path: "bedrock", method: "summary" },
  twoRequest: {
    model: "gateway/gpt-5.5",
    path: "chat/v1",
    api: "openai-completions",
    method: "two_request",
  },
};

/** Pi knows Sign in with ChatGPT only on the real host, and the other two routes are opt-in. */
export const FORCED_ROUTES = Object.fromEntries(
  [ROWS.signin, ROWS.twoRequest, ROWS.xaiItem].map(({ model, method }) => [model, method]),
);

/** Models that no row needs. */
export const OTHERS = {
  olderProxy: { model: "older/gpt-5.5", path: "older/v1", api: "openai-responses" },
  bare: { model: "bare/gpt-5.5", path: "bare/v1", api: "openai-responses" },
  sibling: { model: "openai-codex/gpt-6-sol", path: "codex" },
  haiku: { model: "anthropic/claude-haiku-4-5", path: "anthropic" },
  claudeRelay: {
    model: "relay/claude-opus-5-6",
    path: "relay",
    api: "anthropic-messages",
    traits: { reasoning: true },
  },
  claudeChat: {
    model: "switchboard/claude-opus-5-6",
    path: "chat/v1",
    api: "openai-completions",
    traits: { reasoning: true },
  },
  unpriced: { model: "home/qwen", path: "chat/v1", api: "openai-completions", traits: { cost: undefined } },
  roomy: { model: "roomy/qwen", path: "chat/v1", api: "openai-completions", traits: { contextWindow: 400_000 } },
};

export function codexLogin(account, nonce = "") {
  const claims = { "https://api.openai.com/auth": { chatgpt_account_id: account }, nonce };
  const access = `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.made-up`;
  return { type: "oauth", access, refresh: "made-up", expires: Date.now() + 864e5, accountId: account };
}

export function modelsJson(url, limits) {
  const providers = {};
  for (const { model, path, api, traits } of Object.values({ ...ROWS, ...OTHERS })) {
    const [name, id] = model.split("/");
    providers[name] ??= { baseUrl: `${url}/${path}`, ...(name !== "openai-codex" && { apiKey: "sk-made-up" }) };
    const cost = { input: 2, output: 8, cacheRead: 0.2, cacheWrite: 2.5 };
    if (api)
      Object.assign(providers[name], { api, models: [{ id, input: ["text", "image"], cost, ...limits, ...traits }] });
    else providers[name].modelOverrides = { ...providers[name].modelOverrides, [id]: { ...limits } };
  }
  providers.anthropic.compat = { supportsMessageThreads: true };
  return { providers };
}
