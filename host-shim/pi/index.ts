// The Pi extension. It translates between Pi and the plugins, and decides nothing.

import { type ExtensionAPI, type ExtensionContext, getAgentDir, VERSION } from "@earendil-works/pi-coding-agent";
import { loadHost, root } from "./addon.ts";
import { BranchWatch } from "./branch.ts";
import { Bridge } from "./bridge.ts";
import { ALIAS, register, watchModel } from "./commands.ts";
import { subscribeToCompaction } from "./compaction.ts";
import { subscribe } from "./hooks.ts";
import { probe } from "./private.ts";
import { notify } from "./ui.ts";

const OLDEST_PI = "1.11.0";
const WITHOUT_ITEM =
  "Forefold: this session goes on from its readable summary. The encrypted checkpoint stays in the file, but is no " +
  "longer used once Pi has compacted over it.";
const CLAIMS = Symbol.for("forefold.claims");

// Two copies of the package share nothing but `globalThis`.
const shared = globalThis as { [CLAIMS]?: Map<string, string> };
shared[CLAIMS] ??= new Map();
/** By session, the folder of the copy that serves it. */
const claims: Map<string, string> = shared[CLAIMS];

async function start(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  if (VERSION.localeCompare(OLDEST_PI, "en", { numeric: true }) < 0) {
    throw new Error(`it needs Pi ${OLDEST_PI} or later, and this is ${VERSION}. Run \`pi update\`.`);
  }
  const agentDir = getAgentDir();
  const { host, rejected } = loadHost(agentDir);
  const sessionId = ctx.sessionManager.getSessionId();
  const owner = claims.get(sessionId);
  if (owner) return notify(ctx, `Forefold: the copy in ${root} stood down, because the one in ${owner} is loaded.`);
  const closed = new AbortController();
  const internals = probe(pi, ctx, closed.signal);
  if (!internals) throw new Error(`it cannot see the requests of Pi ${VERSION}. Run \`pi update --extensions\`.`);
  claims.set(sessionId, root);
  pi.on("session_shutdown", () => void claims.delete(sessionId));
  for (const reason of rejected) notify(ctx, `Forefold: ${reason}`);

  const rival = pi.getCommands().some(({ name }) => name === ALIAS);
  const bridge = new Bridge(pi, ctx, host, { agentDir, rival }, internals, closed);
  subscribeToCompaction(pi, ctx, bridge);
  watchModel(pi, bridge);
  subscribe(pi, bridge);
  register(pi, bridge, !rival);
  await bridge.emit({ type: "session_start" });
}

export default function forefold(pi: ExtensionAPI): void {
  let started = false;
  pi.on("session_start", async (_event, ctx) => {
    if (started) return;
    started = true;
    try {
      await start(pi, ctx);
    } catch (error) {
      notify(ctx, `Forefold is off: ${(error as Error).message}`);
      const unserved = !claims.has(ctx.sessionManager.getSessionId());
      if (unserved && new BranchWatch().current(ctx.sessionManager).compaction?.opaque) notify(ctx, WITHOUT_ITEM);
    }
  });
}
