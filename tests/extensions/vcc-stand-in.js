// A stand-in for pi-vcc: it answers every compaction at once, with an extract that needs no model.

const OWN_REQUEST = "__pi_vcc__";

function firstLine({ role, content }) {
  const text = Array.isArray(content) ? content.find(({ type }) => type === "text")?.text : content;
  return text && role !== "system" ? `[${role}] ${text.split("\n")[0].slice(0, 200)}` : [];
}

export default function (pi) {
  pi.on("session_before_compact", ({ preparation, branchEntries, reason }) => {
    const { previousSummary, tokensBefore } = preparation;
    const indexOf = (id) => branchEntries.findIndex((entry) => entry.id === id);
    const previous = branchEntries.findLast(({ type }) => type === "compaction");
    // It makes its own cut, at the last prompt unless that would keep too much.
    const lastPrompt = branchEntries.findLastIndex(({ message }) => message?.role === "user");
    const cut = Math.max(lastPrompt, indexOf(preparation.firstKeptEntryId));
    const from = Math.max(0, indexOf(previous?.firstKeptEntryId));
    const messages = branchEntries.slice(from, cut).flatMap(({ message }) => message ?? []);
    const summary = [previousSummary ?? "[Brief]", ...messages.flatMap(firstLine)].join("\n");
    const details = { compactor: "pi-vcc", version: 1, sourceMessageCount: messages.length, reason };
    return { compaction: { summary, details, tokensBefore, firstKeptEntryId: branchEntries[cut].id } };
  });
  pi.registerCommand("pi-vcc", { handler: (_args, ctx) => ctx.compact({ customInstructions: OWN_REQUEST }) });
}
