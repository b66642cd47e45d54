// The summary route against a real model server. FOREFOLD_GGUF names the model, and llama-server must be on the PATH.

import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../support/rpc.js";
import { root, World } from "../support/world.js";
import { percent } from "./measure.js";

const PORT = "24818";
const ORIGIN = `http://127.0.0.1:${PORT}`;

/** The prompt tokens that the server has had to compute, by its own counter. */
async function computed() {
  const metrics = await (await fetch(`${ORIGIN}/metrics`)).text();
  return Number(metrics.match(/^llamacpp:prompt_tokens_total (\d+)/m)[1]);
}

export default async function () {
  if (!process.env.FOREFOLD_GGUF) return [];
  const flags = `--host 127.0.0.1 --port ${PORT} -c 8192 -np 1 --metrics --seed 1 --temp 0.3 --repeat-penalty 1.2`;
  const server = spawn("llama-server", ["-m", process.env.FOREFOLD_GGUF, ...flags.split(" ")], { stdio: "ignore" });
  const settings = { "preemptive-compaction": { thresholdTokens: 1800 }, compaction: { keepRecentTokens: 400 } };
  const world = await World.create(undefined, { settings });
  try {
    await until(() => computed().then(String, () => false));
    const models = [{ id: "model", contextWindow: 32_000, maxTokens: 1000 }];
    const llama = { baseUrl: `${ORIGIN}/v1`, api: "openai-completions", apiKey: "made-up", models };
    world.write("agent/models.json", { providers: { llama } });
    const pi = world.rpc({ row: { model: "llama/model" }, args: ["--no-tools", "--system-prompt", "Be brief."] });
    pi.patienceMs = 300_000;
    const isWorking = () => pi.events.findLast(({ method }) => method === "setStatus")?.statusText;
    const rows = [];
    let accounted = 0;
    for (const passage of readFileSync(join(root, "docs/failures.md"), "utf8").match(/.{1,450}/gs)) {
      await pi.work(0, `${passage}\n\nSay in one short sentence what this text is about.`);
      const worked = isWorking();
      await until(() => !isWorking(), "the job", pi.patienceMs);
      if (!worked) continue;
      const { outcome, usage } = world.log.at(-1);
      const turns = world.entries.reduce((total, { message }) => total + (message?.usage?.input ?? 0), 0);
      const [input, fresh] = [usage.input + usage.cacheRead, (await computed()) - turns - accounted];
      accounted += fresh;
      rows.push({ Job: outcome, Input: input, "Computed by the server": fresh, Reused: percent(1 - fresh / input) });
    }
    return rows.map((row) => ({ ...row, "Commits in the run": world.checkpoints.length }));
  } finally {
    world.close();
    server.kill();
  }
}
