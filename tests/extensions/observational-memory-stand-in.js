// A stand-in for pi-observational-memory: a background worker has the model take notes, which become the summary.

import { readFileSync } from "node:fs";
import { join } from "node:path";

const RECORDED = "om.observations.recorded";
const OBSERVE_AFTER_TOKENS = 10_000;

const messagesIn = (entries) => entries.filter(({ message }) => /user|assistant|toolResult/.test(message?.role));
const tokensIn = (entries) => JSON.stringify(messagesIn(entries).map(({ message }) => message.content)).length / 4;
const notesIn = (entries) => entries.flatMap(({ customType, data }) => (customType === RECORDED ? data : []));

function unobserved(entries) {
  const last = notesIn(entries).at(-1);
  return messagesIn(entries.slice(entries.findIndex(({ id }) => id === last?.coversUpToId) + 1));
}

export default function (pi) {
  const settings = JSON.parse(readFileSync(join(process.env.PI_CODING_AGENT_DIR, "settings.json"), "utf8"));
  const { compactAfterTokens = 81_000 } = settings["observational-memory"] ?? {};
  let worker;
  let isOpen = true;

  async function observe(ctx) {
    const entries = unobserved(ctx.sessionManager.getBranch());
    if (entries.length === 0) return;
    const chunk = entries.map(({ message }) => JSON.stringify(message.content).slice(0, 500)).join("\n");
    const messages = [{ role: "user", content: `${chunk}\n\nRecord your observations.`, timestamp: Date.now() }];
    const context = { systemPrompt: "You take notes.", messages };
    const reply = await ctx.modelRegistry.streamSimple(ctx.model, context, { transport: "sse" }).result();
    const text = reply.content.find(({ type }) => type === "text")?.text;
    if (text && isOpen) pi.appendEntry(RECORDED, { text: text.slice(0, 200), coversUpToId: entries.at(-1).id });
  }

  function observeIfDue(_event, ctx) {
    if (tokensIn(unobserved(ctx.sessionManager.getBranch())) < OBSERVE_AFTER_TOKENS) return;
    worker ??= observe(ctx).finally(() => (worker = undefined));
  }
  pi.on("agent_start", observeIfDue);
  pi.on("turn_end", observeIfDue);

  pi.on("agent_settled", (_event, ctx) => {
    const isDue = () => {
      const branch = ctx.sessionManager.getBranch();
      return (
        tokensIn(branch.slice(branch.findLastIndex(({ type }) => type === "compaction") + 1)) >= compactAfterTokens
      );
    };
    if (isDue()) setTimeout(() => isOpen && ctx.isIdle() && isDue() && ctx.compact({ onError() {} }));
  });

  pi.on("session_before_compact", async ({ preparation: { firstKeptEntryId, tokensBefore } }, ctx) => {
    await worker;
    await observe(ctx);
    // The summary comes from its own notes alone: the previous summary is not read.
    const observations = notesIn(ctx.sessionManager.getBranch()).map(({ text }) => text);
    const details = { type: "om.folded", version: 1, observations };
    return { compaction: { summary: observations.join("\n"), firstKeptEntryId, tokensBefore, details } };
  });
  pi.on("session_shutdown", () => {
    isOpen = false;
  });
  pi.registerCommand("om:status", {
    handler: (_args, ctx) => ctx.ui.notify(`${notesIn(ctx.sessionManager.getBranch()).length} observations`),
  });
}
