// Puts the plugin's plan for the latest checkpoint into each request. The user is told whenever that fails.

import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { BranchWatch } from "./branch.ts";
import type { Event, Replay } from "./generated.ts";
import { findSummary, withHistory } from "./payload.ts";

type Planner = (event: Event, model: Model<Api>) => Promise<Replay | null | undefined>;
type Plan = { key: string; summary?: string; replay: Replay };

export interface Replayed {
  payload: unknown;
  displacedSummary?: string;
}

export class Replayer {
  /** For the summary as it is stored, and as filters last changed it. */
  private readonly plans: [Plan?, Plan?] = [];
  private readonly ctx: ExtensionContext;
  private readonly branch: BranchWatch;
  private readonly planner: Planner;
  private readonly report: (line: string) => void;

  constructor(ctx: ExtensionContext, branch: BranchWatch, planner: Planner, report: (line: string) => void) {
    this.ctx = ctx;
    this.branch = branch;
    this.planner = planner;
    this.report = report;
  }

  async plan(model: Model<Api>, credential: string | undefined, summary?: string): Promise<Replay | undefined> {
    const { compaction, notes } = this.branch.current(this.ctx.sessionManager);
    const key = JSON.stringify([compaction?.entryId, notes, model.provider, model.id, model.baseUrl, credential]);
    const slot = summary === undefined ? 0 : 1;
    const known = this.plans[slot];
    if (known?.key === key && known.summary === summary) return known.replay;
    const replay = await this.planner({ type: "replay", credential, summary }, model);
    this.plans[slot] = replay ? { key, summary, replay } : undefined;
    return replay ?? undefined;
  }

  /** `payload` has passed every filter. */
  async apply(payload: unknown, model: Model<Api>, credential: string | undefined, plan?: Replay): Promise<Replayed> {
    if (plan?.markers.length === 0) return { payload };
    const { compaction } = this.branch.current(this.ctx.sessionManager);
    try {
      const stored = this.ctx.sessionManager.getEntry(compaction?.entryId ?? "");
      const found = plan && findSummary(payload, plan.markers);
      const unaltered = stored?.type === "compaction" && found?.text.includes(stored.summary);
      const replay = found && (unaltered ? plan : await this.plan(model, credential, found.text));
      if (replay) return { payload: withHistory(payload, found.index, replay), displacedSummary: found.text };
    } catch {
      // Told below. The error's text could quote history.
    }
    if (compaction?.opaque)
      this.report("the encrypted checkpoint could not be put into a request [host_failed], so that went without it.");
    return { payload };
  }
}
