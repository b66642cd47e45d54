// The whole bill of generated sessions, with default settings.

import { BilledWorld } from "../support/billed-world.js";
import { ROWS } from "../support/providers.js";
import { filler, seeded } from "../support/sessions.js";
import { CONTESTANTS } from "./measure.js";

const MODELS = { "1M": ROWS.anthropic, "272k": ROWS.codex, "200k": { model: "anthropic/claude-opus-4-5" } };
/** The means of a recorded session. */
const [REPLY_TOKENS, TURN_TOKENS] = [400, 1000];
const TURNS_PER_PROMPT = 10;
const BREAK_MINUTES = 60;

/** `breaks` are the turns before which the user is away. With `from`, the bill starts at that turn's break. */
const SESSIONS = [
  { model: "1M", name: "Long, no break", turns: 630 },
  { model: "1M", name: "Long, three breaks", turns: 630, breaks: [160, 320, 480] },
  { model: "1M", name: "Ends at the first compaction", turns: 630, endsEarly: true },
  { model: "1M", name: "Left for good", turns: 130, breaks: [130] },
  { model: "1M", name: "The return alone", turns: 131, breaks: [130], from: 130 },
  { model: "272k", name: "Long, one break", turns: 400, breaks: [200] },
  { model: "272k", name: "Ends at the first compaction", turns: 400, endsEarly: true },
  { model: "200k", name: "Long, one break", turns: 400, breaks: [200] },
  { model: "200k", name: "Ends at the first compaction", turns: 400, endsEarly: true },
];

async function run({ model, turns, breaks = [], from, endsEarly }, extensions) {
  const random = seeded(1);
  const about = (tokens) => filler(4 * tokens * (0.25 + 1.5 * random()));
  let turn = 0;
  const script = () => {
    const text = about(REPLY_TOKENS - 20);
    if (++turn % TURNS_PER_PROMPT === 0 || turn === turns) return { text };
    const bytes = about(TURN_TOKENS - REPLY_TOKENS - 30).length;
    return { text, calls: [{ name: "work", arguments: { n: ++backend.issued, bytes } }] };
  };
  const billed = await BilledWorld.create(undefined, { row: MODELS[model], extensions, backend: { script } });
  const { world, pi } = billed;
  const { backend } = world;
  let before = 0;
  while (turn < turns && !(endsEarly && turn > 0 && world.checkpoints.length > 0)) {
    await pi.work(0, `Now do part ${turn} of the task, and tell me what you changed.`);
    if (turn === from) before = billed.dollars();
    await billed.away(breaks.includes(turn) ? BREAK_MINUTES : 1);
  }
  const estimate = (await pi.command(extensions === CONTESTANTS.Forefold ? "/forefold" : "/skip 0")).match(
    /(Saved|Lost) +about \$([\d.]+)/,
  );
  const result = {
    turns: turn,
    dollars: billed.dollars() - before,
    compactions: world.checkpoints.length,
    peak: Math.max(...backend.turns.map(({ tokens }) => tokens)),
    estimate: estimate && (estimate[1] === "Lost" ? -1 : 1) * estimate[2],
  };
  world.close();
  if (backend.violations.length) throw new Error(backend.violations.join("\n"));
  return result;
}

const dollars = (amount) => `${amount < 0 ? "−" : ""}$${Math.abs(amount).toFixed(2)}`;

export default async function () {
  const rows = [];
  const wanted = new RegExp(process.env.FOREFOLD_ROWS ?? "");
  for (const session of SESSIONS.filter(({ model, name }) => wanted.test(`${model} ${name}`))) {
    const ours = await run(session, CONTESTANTS.Forefold);
    const same = { ...session, turns: ours.turns, endsEarly: false };
    const [pis, peers] = await Promise.all(
      ["Pi's own", "pi-codex-compact"].map((name) => run(same, CONTESTANTS[name])),
    );
    rows.push({
      Window: session.model,
      Session: session.name,
      Turns: ours.turns,
      "Peak of Pi alone": pis.peak.toLocaleString("en"),
      "Pi alone": `${dollars(pis.dollars)} (${pis.compactions})`,
      "pi-codex-compact": `${dollars(peers.dollars)} (${peers.compactions})`,
      Forefold: `${dollars(ours.dollars)} (${ours.compactions})`,
      "Of Pi's": (ours.dollars / pis.dollars).toFixed(2),
      "Saved, estimated": `${dollars(pis.dollars - ours.dollars)}, ${dollars(ours.estimate)}`,
    });
  }
  return rows;
}
