// The longest pause of Pi's event loop while a job runs, at the usual size and at the largest.

import { ROWS } from "../support/providers.js";
import { until } from "../support/rpc.js";
import { filler, seed } from "../support/sessions.js";
import { range, World } from "../support/world.js";
import { gaps, megabytes, readStopwatch, TIMED, time } from "./measure.js";

export default async function () {
  const rows = [];
  for (const steps of [70, 1000]) {
    for (const row of [ROWS.codex, ROWS.chat]) {
      const settings = { "preemptive-compaction": { thresholdTokens: steps * 2000 } };
      const world = await World.create(undefined, {
        limits: { contextWindow: 4_000_000, maxTokens: 60_000 },
        settings,
        backend: { keepBodies: false },
      });
      seed(world, (session) => [session.user("Begin."), range(steps).map(() => session.step(filler(8000)))]);
      const pi = world.rpc({ row, extensions: [TIMED] });
      await pi.work(0);
      await until(
        () =>
          pi.events.findLast(({ method }) => method === "setStatus")?.statusText === undefined &&
          world.backend.compactions.length,
      );
      const { longestPause } = await readStopwatch(pi);
      await pi.work(1);
      const [{ bytes, at, endedAt }] = world.backend.compactions;
      rows.push({
        Request: megabytes(bytes),
        Route: world.methods[0],
        "Longest pause": time(longestPause),
        "Job, less the backend": time(world.log[0].elapsedMs - (endedAt - at)),
        "Gap with the commit": time(gaps(world.backend).at(-1).ms),
      });
      world.close();
    }
  }
  return rows;
}
