// The Pi extension. It translates between Pi and the plugins, and decides nothing.

import { type ExtensionAPI, type ExtensionContext, getAgentDir, VERSION } from "@earendil-works/pi-coding-agent";
import { loadHost, root } from "./addon.ts";
import { BranchWatch } from "./branch.ts";
import { Bridge } from "./bridge.ts";
import { ALIAS, register } from "./commands.ts";
import { subscribe } from "./hooks.ts";
import { notify } from "./ui.ts";
import { runtimeOf } from "./witness.ts";

const OLDEST_PI = "1.11.0";
const CLAIMS = Symbol.for("forefold.claims");

// Two copies of the package share nothing but `globalThis`.
const shared = globalThis as { [CLAIMS]?: Map<string, string> };
shared[CLAIMS] ??= new Map();
/** By session, the folder of the copy that serves it. */
const claims: Map<string, string> = shared[CLAIMS];

/** Returns the other copy's folder if it came first. */
function claim(pi: ExtensionAPI, sessionId: string): string | undefined {
  if (claims.has(sessionId)) return claims.get(sessionId);
  claims.set(sessionId, root);
  pi.on("session_shutdown", () => void claims.delete(sessionId));
  return undefined;
}

async function start(pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  if (VERSION.localeCompare(OLDEST_PI, "en", { numeric: true }) < 0) {
    throw new Error(`it needs Pi ${OLDEST_PI} or later, and this is ${VERSION}. Run \`pi update\`.`);
  }
  const runtime = runtimeOf(ctx);
  if (!runtime) throw new Error(`it cannot see the requests of Pi ${VERSION}. Run \`pi update --extensions\`.`);
  const agentDir = getAgentDir();
  const { host, rejected } = loadHost(agentDir);
  const owner = claim(pi, ctx.sessionManager.getSessionId());
  if (owner) return notify(ctx, `Forefold: the copy in ${root} stood down, because the one in ${owner} is loaded.`);
  for (const reason of rejected) notify(ctx, `Forefold: ${reason}`);

  const rival = pi.getCommands().some(({ name }) => name === ALIAS);
  const bridge = new Bridge(pi, ctx, host, { agentDir, rival });
  bridge.tap.install(runtime, bridge.closed.signal);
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
      // Pi's own summary would replace history that only the opaque checkpoint holds.
      pi.on("session_before_compact", (_compact, { sessionManager }) => {
        const unserved = !claims.has(sessionManager.getSessionId());
        return unserved && new BranchWatch().current(sessionManager).compaction?.opaque ? { cancel: true } : undefined;
      });
    }
  });
}
