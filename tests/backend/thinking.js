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
