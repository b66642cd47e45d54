// Loads the Node addon, and pulls one event through the chain.

import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ADDON, copyToLoad, findBinaries, PLATFORM, platformsIn } from "./binaries.ts";
import type { Ask } from "./generated.ts";

export interface Run {
  poll(): string;
  wait(): Promise<string>;
  reply(id: number, answer: string): void;
  cancel(): void;
}

export interface Host {
  report(): string;
  /** The result, if there is one at once. */
  start(input: string): string | Run;
  askAncestor(parent: string, generation: number, ask: string): Promise<string>;
  publish(exported: string, file: string, cwd: string): Promise<string>;
}

type Step =
  | { step: "pending" | "cancelled" }
  | { step: "ask"; id: number; ask: Ask }
  | { step: "failure"; line: string }
  | { step: "done"; result: unknown };

export interface Listener {
  /** May return a promise. Whatever it throws reaches the plugin as "cannot". */
  answer(ask: Ask): unknown;
  report(line: string): void;
}

export const root: string = fileURLToPath(new URL("../..", import.meta.url));

/** Throws an error that tells the user what to run. */
export function loadHost(agentDir: string): { host: Host; rejected: string[] } {
  const dist = join(root, "dist");
  const found = findBinaries(dist);
  const rebuild = `Run \`npm run build\` in ${root} (it needs Rust), then restart Pi.`;
  if (!found) {
    const others = platformsIn(dist).join(", ");
    if (others) throw new Error(`this copy is built for ${others}, not ${PLATFORM}. Install it from git.`);
    throw new Error(`it is not built. ${rebuild}`);
  }
  // A release has no sources to build.
  const repair =
    found === dist ? rebuild : "Unpack it again, or install it from git, which builds it for this machine.";
  let host: Host;
  try {
    const folder = process.platform === "win32" ? copyToLoad(found, join(agentDir, "forefold", "loaded")) : found;
    const native: { Host: new (directories: string[]) => Host } = createRequire(import.meta.url)(join(folder, ADDON));
    host = new native.Host([join(folder, "plugins"), join(agentDir, "forefold", "plugins")]);
  } catch (error) {
    throw new Error(`its addon does not load (${String(error).split("\n")[0]}). ${repair}`);
  }
  const report: { loaded: { id: string }[]; rejected: { reason: string }[] } = JSON.parse(host.report());
  const rejected = report.rejected.map(({ reason }) => reason);
  if (report.loaded[0]?.id !== "remote-compaction")
    throw new Error(`${rejected[0] ?? "its plugin is missing"}. ${repair}`);
  return { host, rejected };
}

function respond(run: Run, listener: Listener, id: number, ask: Ask): void {
  const reply = (answer: unknown): void => run.reply(id, JSON.stringify(answer ?? null));
  try {
    const answer = listener.answer(ask);
    if (answer instanceof Promise) answer.then(reply).catch(() => reply(null));
    else reply(answer);
  } catch {
    reply(null);
  }
}

/** Resolves to the chain's result; `null` is undefined. Rejects if it is cancelled. */
export async function pull(run: Run, listener: Listener, signals: AbortSignal[]): Promise<unknown> {
  const cancel = (): void => run.cancel();
  let step: Step = JSON.parse(run.poll());
  for (const signal of signals) signal.addEventListener("abort", cancel);
  try {
    for (let waits = false; step.step !== "done"; ) {
      if (step.step === "cancelled") throw new Error("cancelled");
      waits ||= step.step === "pending";
      // A call that has left this thread works on while its ask is answered.
      const next = waits && run.wait();
      if (step.step === "failure") listener.report(step.line);
      if (step.step === "ask") respond(run, listener, step.id, step.ask);
      step = JSON.parse(next ? await next : run.poll());
    }
    return step.result;
  } finally {
    cancel();
    for (const signal of signals) signal.removeEventListener("abort", cancel);
  }
}
