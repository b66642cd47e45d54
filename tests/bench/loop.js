// A synthetic tool loop with three-second compactions, at one threshold for all.

import { statSync } from "node:fs";
import { World } from "../support/world.js";
import {
  CONTESTANTS,
  gaps,
  inputOf,
  median,
  megabytes,
  peakMemory,
  percent,
  quantile,
  stalls,
  time,
} from "./measure.js";

/** The least that any commit costs in Pi: a fixed draft that leaves a context of the same size as ours. */
function stub(pi) {
  const replies = [];
  pi.on("turn_end", ({ message, messageEntryId }) => {
    replies.push(messageEntryId);
    if (message.usage.totalTokens < 141_500) return;
    return { entries: [{ type: "compaction", summary: "A fixed summary.", firstKeptEntryId: replies.at(-24) }] };
  });
}

export default async function () {
  const rows = [];
  for (const [name, extensions] of Object.entries({ ...CONTESTANTS, "A stub": undefined })) {
    const fault = ({ kind }) => kind === "turn" && { ms: 150 };
    const backend = {
      compactionMs: 3000,
      keepBodies: false,
      plain: true,
      outputFields: {},
      fault,
      work: { bytes: 10_000 },
    };
    const world = await World.create(undefined, {
      limits: {},
      settings: { compaction: { reserveTokens: 128_000 } },
      backend,
    });
    const pi = world.rpc({ extensions: extensions ?? [world.extension("stub", stub)] });
    pi.patienceMs = 600_000;
    await pi.work(450);
    const { each, total } = stalls(world.backend);
    const commits = gaps(world.backend).flatMap(({ commit, ms }) => (commit ? ms : []));
    const { tokens, cached, dollars } = inputOf(world);
    rows.push({
      "": name,
      Compactions: each.length,
      "Total wait": time(total),
      "Stall p50, p95": `${time(median(each))}, ${time(quantile(each, 0.95))}`,
      "Whole gap p50, p95": `${time(median(commits))}, ${time(quantile(commits, 0.95))}`,
      Cached: tokens ? percent(cached / tokens) : "–",
      "Input cost": `$${dollars.toFixed(2)}`,
      "Peak memory": megabytes(peakMemory(pi.child.pid)),
      Session: megabytes(statSync(world.session).size),
    });
    world.close();
  }
  return rows;
}
