// /compact keeps as much of the recent work as Pi's own does.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ROWS, FORCED_ROUTES as routes } from "../support/providers.js";
import { BY_HAND, World } from "../support/world.js";

describe("/compact keeps the last keepRecentTokens word for word", { concurrency: 2 }, () => {
  for (const name of ["codex", "azure", "xaiItem", "signin", "anthropic", "chat", "twoRequest"]) {
    test(name, async (t) => {
      // Three results of 3,000 tokens fit.
      const settings = { ...BY_HAND, compaction: { keepRecentTokens: 10_000 } };
      const world = await World.create(t, { settings, forefold: { routes } });
      const pi = world.rpc({ row: ROWS[name] });
      await pi.work(9);
      assert.ok((await pi.send("compact")).success);
      await pi.work(0);
      const results = world.entries.filter(({ message }) => message?.role === "toolResult");
      const isSent = results.map(({ message }) =>
        world.lastTurn.text.includes(JSON.stringify(message.content[0].text)),
      );
      assert.deepEqual([isSent.slice(0, 4), isSent.slice(-3)], [Array(4).fill(false), Array(3).fill(true)]);
      assert.deepEqual(world.methods, [ROWS[name].method]);
      world.assertNothingLost();
    });
  }
});
