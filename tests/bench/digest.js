// How much of what the agent needs next is in the digest. Each digest is carried into the next.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SessionWriter } from "../support/sessions.js";
import { cli, parseLines, World } from "../support/world.js";
import { percent, sharedSessions } from "./measure.js";

const EVERY_TOKENS = 40_000;
const NEXT_CALLS = 30;

const leaves = (value) => (typeof value === "object" && value ? Object.values(value).flatMap(leaves) : [String(value)]);
const textOf = ({ content }) =>
  [content]
    .flat()
    .flatMap((block) => leaves(block.text ?? block.arguments ?? (block.type ? "" : block)))
    .join("\n");
const callsOf = ({ content }) => [content].flat().filter(({ type }) => type === "toolCall");
const namesIn = (text) =>
  (text.match(/[\w.~-]*(?:\/[\w.@-]+)+|[A-Za-z_]\w+/g) ?? []).filter((name) => name.length >= 8);

export default async function () {
  const world = await World.create();
  const scores = new Map();
  for (const { name, messages } of sharedSessions()) {
    const score = { cuts: 0, needed: 0, digest: 0, recent: 0 };
    scores.set(name, score);
    let [entries, since] = [[], -20_000];
    for (const [index, message] of messages.entries()) {
      entries.push({ type: "message", message });
      since += textOf(message).length / 4;
      if (since < EVERY_TOKENS || messages[index + 1]?.role !== "assistant") continue;
      const [source, output] = ["source", `${name}-${++score.cuts}`].map((file) => join(world.home, file));
      const session = new SessionWriter(source, "/");
      for (const entry of entries) session.entry(entry);
      session.save();
      cli("compact", source, "-o", output);
      [entries, since] = [
        parseLines(readFileSync(output, "utf8")).filter(({ type }) => /compaction|message/.test(type)),
        0,
      ];

      const kept = entries
        .slice(1)
        .map((entry) => textOf(entry.message))
        .join("\n");
      const dropped = messages
        .slice(0, index + 2 - entries.length)
        .map(textOf)
        .join("\n");
      const next = messages
        .slice(index + 1)
        .flatMap(callsOf)
        .slice(0, NEXT_CALLS);
      const wanted = new Set(next.flatMap((call) => leaves(call.arguments).flatMap(namesIn)));
      const needed = [...wanted].filter((word) => dropped.includes(word) && !kept.includes(word));
      score.needed += needed.length;
      score.digest += needed.filter((word) => entries[0].summary.includes(word)).length;
      score.recent += needed.filter((word) => dropped.slice(-32_000).includes(word)).length;
    }
  }
  world.close();
  const add = (a, b) => Object.fromEntries(Object.keys(a).map((key) => [key, a[key] + b[key]]));
  if (scores.size) scores.set("All", [...scores.values()].reduce(add));
  return [...scores].map(([name, { cuts, needed, digest, recent }]) => ({
    Session: name,
    Cuts: cuts,
    "Names needed": needed,
    "In the digest": percent(digest / needed),
    "In the last 32,000 characters": percent(recent / needed),
  }));
}
