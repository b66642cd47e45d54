// The commit and the cache on every route.

import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { World } from "../support/world.js";
import { gaps, inputOf, median, percent, time } from "./measure.js";

export default async function () {
  const rows = [];
  for (const [name, row] of Object.entries(ROWS)) {
    const backend = {
      compactionMs: 300,
      keepBodies: false,
      work: { bytes: 20_000 },
      fault: ({ kind }) => kind === "turn" && { ms: 120 },
    };
    const limits = { contextWindow: 272_000, maxTokens: 128_000 };
    const world = await World.create(undefined, { limits, forefold: { routes: FORCED_ROUTES }, backend });
    await world.print(130, { row });
    const all = gaps(world.backend);
    const commits = all.flatMap(({ commit, ms }) => (commit ? ms : []));
    const { tokens, cached } = inputOf(world);
    rows.push({
      Row: name,
      Route: [...new Set(world.methods)].join(),
      "Usual gap": time(median(all.map(({ ms }) => ms))),
      "Gap with a commit, p50": time(median(commits)),
      Longest: time(Math.max(...commits)),
      Cached: percent(cached / tokens),
    });
    world.close();
  }
  return rows;
}
