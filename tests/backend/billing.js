// Options for a backend that bills as vendors do: its cache expires, writing to it has a price, and a compaction's
// result has a realistic length. Each request gets `billed`, in tokens.

import { createHash } from "node:crypto";
import { countTokens, demand, marksIn, Provider } from "./provider.js";

export const RESULT_TOKENS = 3000;
/** Anthropic's default, and an assumption for the others, for which Pi knows none. */
const lifetimeMs = ({ profile }) => (profile === "anthropic" ? 5 : 30) * 60_000;

function report(request) {
  const { input, cacheRead, cacheWrite, output } = request.billed;
  const usage =
    request.profile === "anthropic"
      ? { input_tokens: input, cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite }
      : {
          input_tokens: request.tokens,
          input_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
          total_tokens: request.tokens + output,
        };
  request.fault = {
    ...request.fault,
    usage: Object.assign(request.fault?.usage ?? {}, usage, { output_tokens: output }),
  };
}

/** `now` gives the time in milliseconds. */
export function billing(now) {
  const lapses = new Map();
  return {
    plain: true,
    outputFields: {},
    itemBytes: 3 * RESULT_TOKENS,

    count(request, scope, units) {
      const hash = createHash("sha1").update(JSON.stringify(scope));
      const time = now();
      const stores = request.profile === "anthropic" || request.body.prompt_cache_key;
      const stored = [];
      let [tokens, cached, written, hit] = [0, 0, 0];
      for (const { json, item, cacheable = stores } of units) {
        const prefix = hash.update(json).copy().digest("hex");
        tokens += item ? RESULT_TOKENS : countTokens(json);
        if (lapses.get(prefix) > time) [cached, hit] = [tokens, prefix];
        if (cacheable) [written] = [tokens, stored.push(prefix)];
      }
      const known = units.flatMap(({ json, item }) => item?.marks ?? marksIn(json));
      const plain = units.flatMap(({ json, item }) => (item ? [] : marksIn(json)));
      Object.assign(request, { tokens, cached, known, plain });
      demand(tokens <= this.window, "Your input exceeds the context window.", "context_length_exceeded");
      for (const prefix of [...stored, hit]) lapses.set(prefix, time + lifetimeMs(request));
      const cacheWrite = Math.max(0, written - cached);
      const output = request.kind === "turn" ? 0 : RESULT_TOKENS;
      request.billed = { input: tokens - cached - cacheWrite, cacheRead: cached, cacheWrite, output };
      report(request);
    },

    summary(request) {
      return Provider.prototype.summary.call(this, request).padEnd(4 * RESULT_TOKENS, "Some more detail. ");
    },

    async answer(request) {
      const isWarming = (request.body.max_tokens ?? request.body.max_output_tokens) <= 16;
      const answer = isWarming ? { text: "." } : await Provider.prototype.answer.call(this, request);
      request.isWarming = isWarming;
      request.billed.output = countTokens(JSON.stringify(answer));
      report(request);
      return answer;
    },
  };
}
