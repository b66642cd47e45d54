// Recent Claude models sign their thinking for the conversation that precedes it, whichever API carries them.

import { createHash } from "node:crypto";
import { demand } from "./provider.js";

export const signsThinking = (model) => /claude-(opus|sonnet|fable)-5/.test(model);

/** The fingerprint of a conversation once `part` is added. Cache marks are no part of it. */
export function extend(fingerprint, part) {
  const json = JSON.stringify(part, (key, value) => (key === "cache_control" ? undefined : value));
  return createHash("sha1").update(fingerprint).update(json).digest("hex");
}

export function demandBound(isBound, path) {
  demand(
    isBound,
    `${path}: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation. ` +
      'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
    "thinking_prefix_mismatch",
  );
}

/** Older models keep only the thinking of the turn in progress, which any user content but a tool result ends. */
export function asModelReads({ model, messages }) {
  if (!/claude-haiku-4-5/.test(model)) return messages;
  const blocks = ({ content }) => (Array.isArray(content) ? content : [{ type: "text", text: content }]);
  const isInput = (message) => message.role === "user" && blocks(message).some(({ type }) => type !== "tool_result");
  const turn = messages.findLastIndex(isInput);
  const stripped = (message) => ({ ...message, content: blocks(message).filter(({ type }) => type !== "thinking") });
  return messages.map((message, at) => (at < turn && message.role === "assistant" ? stripped(message) : message));
}
