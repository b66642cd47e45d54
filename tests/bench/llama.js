// A task of three compactions against a real llama-server with its default flags, with Forefold and with Pi alone.
// FOREFOLD_GGUF names the model, and llama-server must be on the PATH. FOREFOLD_RUNS and FOREFOLD_WINDOW are optional.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../support/rpc.js";
import { root, World } from "../support/world.js";
import { median, percent, sum, time } from "./measure.js";

const PORT = "24818";
const ORIGIN = `http://127.0.0.1:${PORT}`;
const RUNS = Number(process.env.FOREFOLD_RUNS ?? 8);
const COMPACTIONS = 3;
const MOST_PROMPTS = 40;

/** One request at the threshold fits, and two do not. It is small so that a run is short. */
const WINDOW = Number(process.env.FOREFOLD_WINDOW ?? 3072);
const shareOfWindow = (share) => Math.round(share * WINDOW);
const compaction = { reserveTokens: shareOfWindow(0.293), keepRecentTokens: shareOfWindow(0.13) };
const SAMPLING = {
  // Left alone, a model this small rambles until it is cut off.
  grammar: 'root ::= [A-Za-z ,]{140,180} "."',
  // On a window this small Pi would allow one token.
  max_completion_tokens: 200,
  temperature: 0.3,
};

const PASSAGES = readFileSync(join(root, "docs/failures.md"), "utf8").match(
  new RegExp(`.{1,${shareOfWindow(0.39)}}`, "gs"),
);

async function runTask(extensions, seed) {
  const world = await World.create(undefined, { settings: { compaction } });
  try {
    const models = [{ id: "model", contextWindow: WINDOW, maxTokens: 200, samplingParams: { ...SAMPLING, seed } }];
    const llama = { baseUrl: `${ORIGIN}/v1`, api: "openai-completions", apiKey: "made-up", models };
    world.write("agent/models.json", { providers: { llama } });
    const args = ["--no-tools", "--system-prompt", "Be brief."];
    const pi = world.rpc({ row: { model: "llama/model" }, extensions, args });
    pi.patienceMs = 600_000;
    const started = performance.now();
    let finished = false;
    // A model this small cannot call tools, so the task is one prompt after another, with no pause between them.
    for (let step = 0; step < MOST_PROMPTS && !finished; step++) {
      const compacted = step > 0 && world.checkpoints.length >= COMPACTIONS;
      await pi.work(0, `${PASSAGES[step % PASSAGES.length]}\n\nSay in one short sentence what this text is about.`);
      const { message } = world.entries.findLast(({ message }) => /user|assistant/.test(message?.role));
      if (message.role === "user" || message.stopReason === "error") break;
      finished = compacted;
    }
    const result = { finished, ms: performance.now() - started, errors: pi.errors, checkpoints: world.checkpoints };
    const methods = world.methods.map((method) => method ?? "pi").join();
    console.error(`${finished ? "finished" : "failed"} in ${time(result.ms)}: ${methods} ${pi.errors.join("; ")}`);
    return result;
  } finally {
    world.close();
  }
}

function rowOf(name, runs) {
  const checkpoints = runs.flatMap((run) => run.checkpoints);
  const usages = checkpoints.flatMap(({ usage }) => usage ?? []);
  const reused = sum(usages.map(({ cacheRead }) => cacheRead));
  const input = reused + sum(usages.map((usage) => usage.input));
  return {
    "Compacted by": name,
    Finished: `${runs.filter(({ finished }) => finished).length} of ${runs.length}`,
    "Errors shown": sum(runs.map(({ errors }) => errors.length)),
    Compactions: checkpoints.length,
    "Of which digests": checkpoints.filter(({ details }) => details?.method === "digest").length,
    "Input reused": input > 0 ? percent(reused / input) : "none",
    "Median run": time(median(runs.map(({ ms }) => ms))),
  };
}

export default async function () {
  if (!process.env.FOREFOLD_GGUF) return [];
  const flags = ["-m", process.env.FOREFOLD_GGUF, "--host", "127.0.0.1", "--port", PORT, "-c", String(WINDOW)];
  const rows = [];
  for (const [name, extensions] of Object.entries({ Forefold: [root], "Pi alone": [] })) {
    const runs = [];
    for (let seed = 1; seed <= RUNS; seed++) {
      // A fresh server, so that no run reads what an earlier one left in the cache.
      const server = spawn("llama-server", flags, { stdio: "ignore" });
      const exited = once(server, "close");
      try {
        await until(
          () =>
            fetch(`${ORIGIN}/health`).then(
              ({ ok }) => ok,
              () => false,
            ),
          "llama-server",
        );
        runs.push(await runTask(extensions, seed));
      } finally {
        server.kill("SIGKILL");
        await exited;
      }
    }
    rows.push(rowOf(name, runs));
  }
  return rows;
}
