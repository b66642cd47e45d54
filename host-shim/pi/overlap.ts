// An ordinary request that goes out while a job runs. The plugin says who gives way, and whether to send it again.

import { setTimeout as sleep } from "node:timers/promises";
import type { AssistantMessage, AssistantMessageEventStream } from "@earendil-works/pi-ai";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import type { Event, Overlap, ProviderError } from "./generated.ts";

export interface Attempt {
  stream: AssistantMessageEventStream;
  errorOf(reply: AssistantMessage): ProviderError | undefined;
}

/** `begun` is to be called at the first sign of an answer. */
type Send = (begun: () => void) => Attempt;

export class Traffic {
  private readonly jobs: Set<Promise<unknown>> = new Set();
  private slowestMs = 0;
  private readonly emit: (event: Event) => Promise<Overlap | null | undefined>;

  constructor(emit: (event: Event) => Promise<Overlap | null | undefined>) {
    this.emit = emit;
  }

  prepare(): void {
    const job = this.emit({ type: "prepare" }).finally(() => this.jobs.delete(job));
    this.jobs.add(job);
  }

  private async ask(event: Event): Promise<Overlap | undefined> {
    const overlap = await this.emit(event);
    if (overlap?.settleMs) await Promise.all(this.jobs).then(() => sleep(overlap.settleMs ?? 0));
    return overlap ?? undefined;
  }

  /** Resolves, once the turn may go, to the way to send it. */
  async admit(): Promise<(send: Send) => AssistantMessageEventStream> {
    const overlap = this.jobs.size > 0 && (await this.ask({ type: "turn_starting", slowestMs: this.slowestMs }));
    return overlap ? (send) => this.watched(send, overlap) : (send) => this.timed(send);
  }

  private timed(send: Send): AssistantMessageEventStream {
    let sentAt: number | undefined = performance.now();
    return send(() => {
      if (sentAt) this.slowestMs = Math.max(this.slowestMs, Math.ceil(performance.now() - sentAt));
      sentAt = undefined;
    }).stream;
  }

  private watched(send: Send, { patienceMs }: Overlap): AssistantMessageEventStream {
    const onward = createAssistantMessageEventStream();
    const timer = patienceMs ? setTimeout(() => this.emit({ type: "turn_troubled" }), patienceMs) : undefined;
    const begun = (): void => clearTimeout(timer);
    let started = false;
    const relay = async ({ stream, errorOf }: Attempt): Promise<void> => {
      for await (const event of stream) {
        begun();
        const error = event.type === "error" && errorOf(event.error);
        if (error && (await this.ask({ type: "turn_troubled", error }))) return relay(send(begun));
        if (event.type !== "start" || !started) onward.push(event);
        started ||= event.type === "start";
      }
      onward.end(await stream.result());
    };
    void relay(send(begun));
    return onward;
  }
}
