// Sees each ordinary request after every filter, and puts the stored history into it.

import type { Api, AssistantMessage, Message, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { isContextOverflow } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { sizeOf, textBytes } from "./branch.ts";
import type { ProviderError, Size } from "./generated.ts";
import type { Attempt, Traffic } from "./overlap.ts";
import { replayMessages } from "./payload.ts";
import type { Prepared } from "./private.ts";
import type { Replayer } from "./replay.ts";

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
  server?: string;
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
  private readonly traffic: Traffic;
  readonly replayer: Replayer;

  constructor(ctx: ExtensionContext, replayer: Replayer, traffic: Traffic) {
    this.ctx = ctx;
    this.replayer = replayer;
    this.traffic = traffic;
  }

  /** `options` are as Pi passed them, before it resolved credentials. */
  async follow(prepared: Prepared, model: Model<Api>, options: SimpleStreamOptions): Promise<Prepared> {
    const credential = prepared.options.apiKey;
    const replay = await this.replayer.plan(model, credential);
    // Cache warming has a signal of its own. It is replayed, but is never the witness.
    const dispatch = options.signal === this.ctx.signal ? await this.traffic.admit() : undefined;
    const streamSimple: Provider["streamSimple"] = (resolved, context, resolvedOptions = {}) => {
      const messages = replay ? replayMessages(context.messages, replay) : context.messages;
      const leafId = this.ctx.sessionManager.getLeafId() ?? "";
      const server = this.witness?.model.baseUrl === model.baseUrl ? this.witness?.server : undefined;
      const request: Witness = { leafId, model, messages, options, credential, server };
      const onPayload: SimpleStreamOptions["onPayload"] = async (rendered, ...rest) => {
        const filtered = (await resolvedOptions.onPayload?.(rendered, ...rest)) ?? rendered;
        const replayed = await this.replayer.apply(filtered, model, credential, replay);
        if (dispatch) this.witness = Object.assign(request, replayed);
        return replayed.payload;
      };
      const send = (sending: SimpleStreamOptions): Attempt["stream"] =>
        prepared.provider.streamSimple(resolved, { ...context, messages }, { ...sending, onPayload });
      return dispatch?.((begun) => this.attempt(request, resolvedOptions, send, begun)) ?? send(resolvedOptions);
    };
    return { ...prepared, provider: Object.create(prepared.provider, { streamSimple: { value: streamSimple } }) };
  }

  private attempt(
    request: Witness,
    options: SimpleStreamOptions,
    send: (options: SimpleStreamOptions) => Attempt["stream"],
    begun: () => void,
  ): Attempt {
    const onResponse: SimpleStreamOptions["onResponse"] = (response, ...rest) => {
      begun();
      request.server = response.headers.server;
      return options.onResponse?.(response, ...rest);
    };
    const { options: observing, errorOf } = observed(request.model, { ...options, onResponse });
    this.awaitingReply = (reply) => {
      request.error = errorOf(reply);
      // A request that failed before its payload was made has not passed the payload filters.
      if (request.error ? request.error.overflow : reply.stopReason !== "aborted") this.witness = request;
    };
    return { stream: send(observing), errorOf };
  }

  requestSize(): Size {
    const add = (sum: Size, message: Message): Size => {
      const { bytes, images } = message.role === "system" ? { bytes: textBytes(message), images: 0 } : sizeOf(message);
      return { bytes: sum.bytes + bytes, images: sum.images + images };
    };
    return (this.witness?.messages ?? []).reduce(add, { bytes: 0, images: 0 });
  }

  replied(reply: AssistantMessage): void {
    this.awaitingReply?.(reply);
    this.awaitingReply = undefined;
  }
}
