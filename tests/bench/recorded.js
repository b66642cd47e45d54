// The shared sessions at their recorded sizes and pace.

import { setTimeout as sleep } from "node:timers/promises";
import { filler } from "../support/sessions.js";
import { World } from "../support/world.js";
import { CONTESTANTS, gaps, inputOf, median, percent, quantile, sharedSessions, stalls, sum, time } from "./measure.js";

const SCALE = 100;
const LONGEST_TURN_MS = 120_000;
const THRESHOLD = 120_000;
/** What the model's own window leaves above the threshold. */
const USUAL_RESERVE = 272_000 - THRESHOLD;
/** The threshold is then the limit too, so any job that is late makes the agent wait. */
const LEAST_RESERVE = 16_384;

const bytesOf = ({ content }) =>
  sum([content].flat().map((block) => (block.text ?? block.thinking ?? JSON.stringify(block.arguments) ?? "").length));

/** Each reply with what followed it. The time that the user took to answer is left out. */
function turnsOf(messages) {
  const turns = [];
  for (const [index, message] of messages.entries()) {
    const ms = message.role === "user" || index === 0 ? 0 : message.at - messages[index - 1].at;
    const { input = 0, output = 0, cacheRead = 0, cacheWrite = 0 } = message.usage ?? {};
    if (message.role === "assistant")
      turns.push({ reply: bytesOf(message), results: [], ms, tokens: input + output + cacheRead + cacheWrite });
    else if (turns.length)
      Object.assign(turns.at(-1), { results: [...turns.at(-1).results, bytesOf(message)], ms: turns.at(-1).ms + ms });
  }
  // Real tokenizers count more than the fake one, so sizes are stretched to give the recorded growth.
  const counted = turns.map(({ tokens }) => tokens).filter(Boolean);
  const growth = sum(
    counted
      .slice(1)
      .map((tokens, index) => tokens - counted[index])
      .filter((step) => step > 0 && step < 50_000),
  );
  const stretch = (4 * growth) / sum(turns.map(({ reply, results }) => reply + sum(results) + 400));
  return turns.map(({ reply, results, ms }) => ({
    reply: reply * stretch,
    results: results.map((bytes) => bytes * stretch),
    ms,
  }));
}

const reserving = (reserveTokens) => ({
  limits: { contextWindow: THRESHOLD + reserveTokens, maxTokens: 16_000 },
  settings: { compaction: { reserveTokens } },
});
const DEFAULTS = { limits: {} };
const FURTHER_ROWS = [
  ["Forefold, no room", CONTESTANTS.Forefold, reserving(LEAST_RESERVE)],
  ["Forefold, defaults", CONTESTANTS.Forefold, DEFAULTS],
  ["Pi's own, defaults", CONTESTANTS["Pi's own"], DEFAULTS],
];

async function replay(turns, extensions, seconds, options, paced) {
  const backend = { compactionMs: (1000 * seconds) / SCALE, keepBodies: false, plain: true, outputFields: {} };
  const world = await World.create(undefined, { ...options, backend });
  const pending = [...turns];
  world.backend.script = async () => {
    const turn = pending.shift();
    if (!turn) return undefined;
    // Pi's own time between turns is not scaled, so it is taken out of the wait rather than added to it.
    const lastTwo = { turns: world.backend.turns.slice(-2), compactions: world.backend.compactions };
    const [gap] = gaps(lastTwo);
    const used = gap ? gap.ms - gap.blocked + performance.now() - lastTwo.turns[1].at : 0;
    if (paced) await sleep(Math.max(0, Math.min(turn.ms, LONGEST_TURN_MS) / SCALE - used));
    const sizes = turn.results.length ? turn.results : [0];
    return {
      text: filler(turn.reply),
      calls: sizes.map((bytes) => ({ name: "work", arguments: { n: ++world.backend.issued, bytes } })),
    };
  };
  await world.print(0, { extensions });
  const history = sum(world.checkpoints.map(({ tokensBefore }) => tokensBefore));
  const result = { ...stalls(world.backend, SCALE), ...inputOf(world), history };
  world.close();
  return result;
}

export default async function () {
  const sessions = sharedSessions().map(({ messages }) => turnsOf(messages));
  const rows = [];
  for (const seconds of sessions.length ? [30, 120, 240] : []) {
    const contestants = [...Object.entries(CONTESTANTS), ...(seconds === 120 ? FURTHER_ROWS : [])];
    for (const [name, extensions, options = reserving(USUAL_RESERVE)] of contestants) {
      const runs = [];
      // The others stop the agent for each whole compaction, so the pace cannot change their figures.
      for (const turns of sessions)
        runs.push(await replay(turns, extensions, seconds, options, name.startsWith("Forefold")));
      const total = (key) => sum(runs.map((run) => run[key]));
      const each = runs.flatMap((run) => run.each);
      rows.push({
        Compaction: `${seconds} s`,
        "": name,
        "Total wait": time(total("total")),
        "Stall p50, p95": `${time(median(each))}, ${time(quantile(each, 0.95))}`,
        Late: `${total("late")} of ${each.length}`,
        Discarded: total("discarded"),
        Cached: percent(total("cached") / total("tokens")),
        "Input cost": `$${total("dollars").toFixed(2)}`,
        "History read": percent(total("tokens") / total("history")),
      });
    }
  }
  return rows;
}
