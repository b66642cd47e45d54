// An answer that never ends is not read to its end.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ROWS, FORCED_ROUTES as routes } from "../support/providers.js";
import { BY_HAND, World } from "../support/world.js";

const LIMIT = 8 << 20;
/** What the sockets at both ends can hold unread. */
const IN_TRANSIT = 16 << 20;

for (const endless of ["error body", "line", "run of deltas"]) {
  describe(`an endless ${endless} is cut off at 8 MiB, and the next fallback runs`, { concurrency: 2 }, () => {
    for (const name of ["codex", "xaiItem", "signin", "anthropic", "chat", "twoRequest"]) {
      test(name, async (t) => {
        const settings = { ...BY_HAND, compaction: { keepRecentTokens: 3000 } };
        const world = await World.create(t, { settings, forefold: { routes, maxRetries: 0 } });
        const { backend } = world;
        backend.fault = ({ kind, isTranscript }) =>
          kind === backend.compactions[0]?.kind && !isTranscript && { endless };
        const pi = world.rpc({ row: ROWS[name] });
        await pi.work(6);
        const { success, error } = await pi.send("compact");
        const floods = backend.compactions.filter(({ fault }) => fault);
        assert.ok(floods.length > 0);
        for (const { sent } of floods) assert.ok(sent < LIMIT + IN_TRANSIT, `${sent >> 20} MiB were taken`);
        assert.ok(success, error);
        await pi.work(0);
        assert.deepEqual(world.methods, ["summary"]);
        world.assertNothingLost();
      });
    }
  });
}
