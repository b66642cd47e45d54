// The CLI, recall and the C ABI on small and large inputs, beside the time that Pi takes to open the same file.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { compile, writeCHostSession } from "../support/c.js";
import { seed, seeded } from "../support/sessions.js";
import { range, root, World } from "../support/world.js";
import { median, megabytes, peakMemory, readStopwatch, TIMED, time } from "./measure.js";

const QUERIES = [
  "item_2bValue",
  "item_zz9Value cache",
  "no such thing anywhere",
  '"checks the"',
  "src/item_77Value.ts",
];

/** Code-like text in results of mixed sizes. With `compacted`, a compaction follows every 600 kB. */
function fill(world, bytes, compacted) {
  const random = seeded(bytes);
  const name = () => `item_${Math.floor(random() ** 3 * 1e5).toString(36)}Value`;
  const lines = range(20_000).map(
    () => `\tconst ${name()} = load("src/${name()}.ts", ${name()}); // checks the "cache"\n`,
  );
  seed(world, (session) => {
    for (let written = 0, since = 0; written < bytes; ) {
      if (session.calls % 30 === 0) session.user(`Please fix ${name()}.`);
      const from = Math.floor(random() * 19_000);
      const text = lines.slice(from, from + 1 + random() ** 4 * 250).join("");
      const [call] = session.step(text, { name: "read", args: { path: `src/${name()}.ts` } });
      [written, since] = [written + text.length * 1.07 + 760, since + text.length];
      if (!compacted || (since < 6e5 && written < bytes)) continue;
      session.entry({ type: "compaction", summary: "Earlier work.", firstKeptEntryId: call, tokensBefore: 1 });
      since = 0;
    }
  });
}

/** In the process, so without Node's and Pi's start-up. */
function piOpens(path) {
  const script = `const { SessionManager } = await import("@earendil-works/pi-coding-agent");
    const started = performance.now();
    SessionManager.open(process.argv[1]).buildSessionContext();
    console.log(performance.now() - started);`;
  return median(
    range(5).map(() =>
      Number(execFileSync(process.execPath, ["--input-type=module", "-e", script, path], { cwd: root })),
    ),
  );
}

async function runCli(...args) {
  const started = performance.now();
  const child = spawn(join(root, "dist/forefold"), args, { stdio: "ignore" });
  let memory = 0;
  const watch = setInterval(() => {
    try {
      memory = peakMemory(child.pid);
    } catch {}
  }, 20);
  const [code] = await once(child, "exit");
  clearInterval(watch);
  if (code !== 0) throw new Error(`forefold ${args[0]} failed`);
  return { ms: performance.now() - started, memory };
}

export default async function () {
  const rows = [];
  const add = (what, bytes, ms, pi, note = "") =>
    rows.push({ "": what, Input: megabytes(bytes), Time: time(ms), "Pi opens it in": pi ? time(pi) : "", Also: note });
  for (const bytes of [2e6, 20e6, 200e6]) {
    const world = await World.create();
    fill(world, bytes, false);
    const [size, pi, runs] = [statSync(world.session).size, piOpens(world.session), []];
    for (const round of range(5))
      runs.push(await runCli("compact", world.session, "-o", join(world.home, `new-${round}`)));
    add("`forefold compact`", size, median(runs.map(({ ms }) => ms)), pi, `${megabytes(runs[0].memory)} of memory`);
    const replay = await runCli("replay", world.session);
    add("`forefold replay`", size, replay.ms, pi, `${megabytes(replay.memory)} of memory`);
    world.close();
  }
  for (const bytes of [10e6, 100e6]) {
    const world = await World.create(undefined, { forefold: { allowCanonicalHistory: true } });
    fill(world, bytes, true);
    const [size, opens, first, later] = [statSync(world.session).size, piOpens(world.session), [], []];
    for (const _ of range(5)) {
      const pi = world.rpc({ extensions: [TIMED] });
      for (const query of QUERIES) {
        const replies = [{ calls: [{ name: "recall_history", arguments: { query } }] }];
        world.backend.script = () => replies.shift();
        await pi.work(0);
        (query === QUERIES[0] ? first : later).push(await readStopwatch(pi));
      }
      await pi.quit();
    }
    for (const [name, runs] of Object.entries({ "first search": first, "later searches": later })) {
      const [ms, pause] = ["toolMs", "longestPause"].map((key) => median(runs.map((run) => run[key])));
      add(`Recall, ${name}`, size, ms, opens, `longest pause ${time(pause)}`);
    }
    world.close();
  }
  for (const bytes of [8e5, 8 * 2 ** 20]) {
    const world = await World.create(undefined, { backend: { window: Number.POSITIVE_INFINITY } });
    const host = compile("abi/examples/host.c", join(world.home, "host"), "-ldl", "-O2");
    const { stderr } = await promisify(execFile)(host, [
      writeCHostSession(world, bytes),
      join(root, "dist/plugins/libforefold.so"),
    ]);
    const [{ at, endedAt }] = world.backend.compactions;
    add("C host, one compaction", bytes, stderr.match(/([\d.]+) ms/)[1] - (endedAt - at), 0, "less the backend");
    world.close();
  }
  return rows;
}
