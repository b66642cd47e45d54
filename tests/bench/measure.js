// What the benchmarks share.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { needsSharedSessions, PEER, parseLines, root, SHARED_SESSIONS } from "../support/world.js";

export const CONTESTANTS = { Forefold: [root], "Pi's own": [], "pi-codex-compact": [PEER] };
/** Forefold, with a stopwatch around it. */
export const TIMED = join(root, "tests/bench/stopwatch.js");

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const median = (values) => quantile(values, 0.5);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
export const time = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(Math.abs(ms) < 1 ? 2 : 1)} ms`);
export const peakMemory = (pid) => 1024 * readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1];

/** The messages of each shared session, with their entries' times. */
export function sharedSessions() {
  return (needsSharedSessions.skip ? [] : readdirSync(SHARED_SESSIONS)).map((name) => {
    const entries = parseLines(readFileSync(join(SHARED_SESSIONS, name), "utf8")).filter(
      ({ message }) => message?.content,
    );
    return { name, messages: entries.map(({ message, timestamp }) => ({ ...message, at: Date.parse(timestamp) })) };
  });
}

/** The time from the end of each reply to the next ordinary request, and what happened in it. */
export function gaps({ turns, compactions }) {
  return turns.slice(1).map((next, index) => {
    const [from, to] = [turns[index].endedAt, next.at];
    const overlap = ({ thinkingFrom, endedAt = to }) =>
      Math.max(0, Math.min(to, endedAt) - Math.max(from, thinkingFrom));
    const commit =
      next.tokens < turns[index].tokens || (turns[index].plain.length > 0 && next.plain[0] !== turns[index].plain[0]);
    // The agent was held only by a compaction that ended inside the gap, just before a commit.
    const held = commit ? compactions.filter(({ endedAt }) => endedAt > from && endedAt < to) : [];
    return {
      ms: to - from,
      commit,
      blocked: sum(held.map(overlap)),
      starts: compactions.some(({ at }) => at > from && at < next.endedAt),
    };
  });
}

/** For each commit, its gap beyond the usual one of the ten turns before; blocked time is multiplied by `scale`. */
export function stalls(backend, scale = 1) {
  const all = gaps(backend);
  const excess = (gap, index) => {
    const usual = median(all.slice(Math.max(0, index - 10), index).map(({ ms }) => ms)) ?? 0;
    return Math.max(0, gap.ms - gap.blocked - usual) + gap.blocked * scale;
  };
  const where = (condition) => all.flatMap((gap, index) => (condition(gap) ? excess(gap, index) : []));
  const late = all.filter(({ blocked }) => blocked > 0).length;
  return { each: where(({ commit }) => commit), total: sum(where(({ commit, starts }) => commit || starts)), late };
}

/** What the compactions of a session read and cost, discarded ones included. */
export function inputOf(world) {
  const usages = world.entries.flatMap(({ type, usage }) =>
    type === "compaction" || type === "usage" ? (usage ?? []) : [],
  );
  return {
    tokens: sum(usages.map(({ input, cacheRead }) => input + cacheRead)),
    cached: sum(usages.map(({ cacheRead }) => cacheRead)),
    dollars: sum(usages.map(({ cost }) => cost.input + cost.cacheRead + cost.cacheWrite)),
    discarded: world.entries.filter(({ type }) => type === "usage").length,
  };
}

/** What the stopwatch has recorded since it was last read. */
export async function readStopwatch(pi) {
  return JSON.parse(await pi.command("/stopwatch"));
}
