// What an ordinary turn costs, far below the threshold.

import { readdirSync } from "node:fs";
import { filler, seed } from "../support/sessions.js";
import { range, root, World } from "../support/world.js";
import { gaps, median, readStopwatch, TIMED, time } from "./measure.js";

const LIMITS = { contextWindow: 4_000_000, maxTokens: 60_000 };
const CASES = {
  "10,000 tokens": (session) => range(4).map(() => session.step(filler(8000))),
  "100,000 tokens": (session) => range(48).map(() => session.step(filler(8000))),
  "1M tokens": (session) => range(490).map(() => session.step(filler(8000))),
  "50,000 entries": (session) => {
    const [firstKeptEntryId] = range(25_000)
      .map(() => session.step("ok"))
      .at(-5);
    session.entry({ type: "compaction", summary: "Earlier work.", firstKeptEntryId, tokensBefore: 1 });
  },
};

async function start(fill, extensions) {
  const world = await World.create(undefined, {
    limits: LIMITS,
    settings: { "preemptive-compaction": { thresholdTokens: 3_000_000 } },
    backend: { keepBodies: false, work: { bytes: 2000 } },
  });
  seed(world, (session) => [session.user("Begin."), fill(session)]);
  return { world, pi: world.rpc({ extensions }) };
}

export default async function () {
  const rows = [];
  for (const [name, fill] of Object.entries(CASES)) {
    const runs = await Promise.all([[], [root], [TIMED]].map((extensions) => start(fill, extensions)));
    for (const _ of range(24)) for (const { pi } of runs) await pi.work(10);
    const [bare, ours] = runs.map(({ world }) => median(gaps(world.backend).map(({ ms }) => ms)));
    const count = (what) =>
      runs
        .slice(0, 2)
        .map(({ pi }) => readdirSync(`/proc/${pi.child.pid}/${what}`).length)
        .join(", ");
    rows.push({
      Context: name,
      "In our handlers": time(median((await readStopwatch(runs[2].pi)).turns)),
      "Gap, bare Pi": time(bare),
      "Gap, Forefold": time(ours),
      "Threads of each": count("task"),
      "Open files of each": count("fd"),
    });
    for (const { world } of runs) world.close();
  }
  return rows;
}
