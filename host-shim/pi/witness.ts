// Sees each ordinary request after every filter, and puts the stored history into it.
//
// It wraps the model runtime's `prepareRequest`. Registering a wrapped provider instead would erase what other
// extensions have registered for it, and `before_provider_request` cannot see what later handlers do.

import type { Api, AssistantMessage, Message, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { isContextOverflow } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { ProviderError } from "./generated.ts";
import { replayMessages } from "./payload.ts";
import type { Replayed, Replayer } from "./replay.ts";

const MAX_ERROR_CHARS = 16_000;

export interface Witness {
  leafId: string;
  model: Model<Api>;
  messages: Message[];
  /** As Pi passed them, before it resolved credentials. */
  options: SimpleStreamOptions;
  credential?: string;
  /** Absent if the provider shows no payload, in which case no payload filter ran either. */
  payload?: unknown;
  displacedSummary?: string;
  error?: ProviderError;
}

interface Runtime {
  prepareRequest(
    model: Model<Api>,
    options?: SimpleStreamOptions,
  ): Promise<{ provider: Provider; options: SimpleStreamOptions }>;
}

export function runtimeOf(ctx: ExtensionContext): Runtime | undefined {
  const { runtime } = ctx.modelRegistry as unknown as { runtime?: Partial<Runtime> };
  return runtime?.prepareRequest && (runtime as Runtime);
}

/** Pi's error text lacks the provider's code, so these options note the raw response on its way in. */
export function observed(
  model: Model<Api>,
  options: SimpleStreamOptions,
  seesResponse: boolean = model.api.endsWith("-responses"),
): { options: SimpleStreamOptions; errorOf(reply: AssistantMessage): ProviderError | undefined } {
  const raw: ProviderError = { headers: {}, body: "", overflow: false };
  const spy: typeof fetch = async (...request) => {
    const response = await (options.fetch ?? fetch)(...request);
    if (response.ok) return response;
    const { status, headers } = response;
    Object.assign(raw, { status, headers: Object.fromEntries(headers), body: await response.clone().text() });
    return response;
  };
  return {
    options: {
      ...options,
      ...(seesResponse && { fetch: spy }),
      onResponse: (response, ...rest) => {
        Object.assign(raw, response.status < 300 ? { status: null, body: "" } : response);
        return options.onResponse?.(response, ...rest);
      },
      onProviderStreamEvent: (event, ...rest) => {
        const { type, response } = (event ?? {}) as { type?: string; response?: { error?: unknown } };
        if (type === "error" || type === "response.failed") raw.body = JSON.stringify(response?.error ?? event);
        return options.onProviderStreamEvent?.(event, ...rest);
      },
    },
    errorOf: (reply) => {
      const body = (raw.body || (reply.errorMessage ?? "")).slice(0, MAX_ERROR_CHARS);
      return reply.stopReason === "error" ? { ...raw, body, overflow: isContextOverflow(reply) } : undefined;
    },
  };
}

export class Tap {
  witness: Witness | undefined;
  private awaitingReply: ((reply: AssistantMessage) => void) | undefined;
  private readonly ctx: ExtensionContext;
  readonly replayer: Replayer;

  constructor(ctx: ExtensionContext, replayer: Replayer) {
    this.ctx = ctx;
    this.replayer = replayer;
  }

  install(runtime: Runtime, closed: AbortSignal): void {
    const original = runtime.prepareRequest;
    const wrapper: Runtime["prepareRequest"] = async (model, options) => {
      const prepared = await original.call(runtime, model, options);
      // Only the agent loop passes its converter along; cache warming repeats its options.
      const fromLoop = !closed.aborted && options && "convertToLlm" in options;
      if (!fromLoop || options.sessionId !== this.ctx.sessionManager.getSessionId()) return prepared;
      const credential = prepared.options.apiKey;
      const replay = await this.replayer.plan(model, credential);
      const streamSimple: Provider["streamSimple"] = (resolved, context, resolvedOptions = {}) => {
        const messages = replay ? replayMessages(context.messages, replay) : context.messages;
        const leafId = this.ctx.sessionManager.getLeafId() ?? "";
        const request =
          options.signal === this.ctx.signal ? { leafId, model, messages, options, credential } : undefined;
        return prepared.provider.streamSimple(
          resolved,
          { ...context, messages },
          this.follow(resolvedOptions, (payload) => this.replayer.apply(payload, model, credential, replay), request),
        );
      };
      return { ...prepared, provider: Object.create(prepared.provider, { streamSimple: { value: streamSimple } }) };
    };
    runtime.prepareRequest = wrapper;
    closed.addEventListener("abort", () => {
      if (runtime.prepareRequest === wrapper) runtime.prepareRequest = original;
    });
  }

  /** `request` is absent for cache warming, which is replayed but is never the witness. */
  private follow(
    options: SimpleStreamOptions,
    replay: (payload: unknown) => Promise<Replayed>,
    request?: Witness,
  ): SimpleStreamOptions {
    const onPayload: SimpleStreamOptions["onPayload"] = async (rendered, model) => {
      const filtered = (await options.onPayload?.(rendered, model)) ?? rendered;
      const replayed = await replay(filtered);
      if (request) this.witness = Object.assign(request, replayed);
      return replayed.payload;
    };
    if (!request) return { ...options, onPayload };
    const observer = observed(request.model, { ...options, onPayload });
    this.awaitingReply = (reply) => {
      request.error = observer.errorOf(reply);
      // A request that failed before its payload was made has not passed the payload filters.
      if (request.error ? request.error.overflow : reply.stopReason !== "aborted") this.witness = request;
    };
    return observer.options;
  }

  replied(reply: AssistantMessage): void {
    this.awaitingReply?.(reply);
    this.awaitingReply = undefined;
  }
}
