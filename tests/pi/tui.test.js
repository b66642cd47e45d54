// The commands and dialogs, in Pi's TUI.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/rpc.js";
import { start } from "../support/screens.js";
import { BY_HAND, range } from "../support/world.js";

const MODEL = "openai-codex/gpt-6.2-astra";

describe("the TUI", { concurrency: 2 }, () => {
  for (const columns of [80, 200]) {
    test(`status, completions, progress and diagnostics at ${columns} columns`, async (t) => {
      const { world, pi, shows, work } = await start(t, columns);
      await work(32, "Look \x9b2J at \u202e this.");
      pi.enter("/forefold");
      await shows(
        "status",
        /Threshold {2}40,000 \(set by the max-output cap\).*compaction_trigger +[\d,]+ +\d+% +\$0\.\d+ +0\.0 s/s,
      );
      pi.keys("-l", "/codex-compact ");
      pi.keys("-l", "re");
      await shows("completions", /recover +Offer to export/);
      pi.keys("Escape");
      await sleep(100);
      pi.keys("C-u");
      await work(6);
      world.backend.compactionMs = 2500;
      pi.enter("/compact the tests");
      await shows("progress", /Forefold: waiting for compaction \(1 s\)/);
      await until(() => world.log.at(-1).trigger === "manual" && !/waiting for/.test(pi.screen()));
      world.backend.compactionMs = 0;
      await work(8);
      const before = world.checkpoints.length;
      pi.enter("/forefold now");
      await until(() => world.checkpoints.length > before);
      pi.enter("/codex-compact diagnostics");
      await shows("diagnostics", /Outcome {3}prepared/);
      pi.enter("/forefold nonsense");
      await shows("usage", /"nonsense" is not a command/);
      assert.doesNotMatch(world.checkpoints.map(({ summary }) => summary).join(), /[\x80-\x9f\u202e]/);
    });

    test(`the settings dialog at ${columns} columns`, async (t) => {
      const { world, pi, shows } = await start(t, columns, { forefold: { future: [1] } });
      const choose = async (downs, then) => {
        pi.keys(...Array(downs).fill("Down"), "Enter");
        await pi.sees(then);
      };
      pi.enter("/forefold settings");
      await shows("settings", /Compact this model at +40,000 tokens.*Retries +2/s);
      await choose(0, /Enter a number of tokens/);
      await shows("settings-threshold", /or auto/);
      pi.enter("30,000");
      await pi.sees(/Compact this model at +30,000 tokens/);
      const { retry, "preemptive-compaction": when } = JSON.parse(world.read("agent/settings.json"));
      assert.deepEqual([Boolean(retry), when.modelOverrides], [true, { [MODEL]: { thresholdTokens: 30_000 } }]);
      await choose(3, /\(allowCanonicalHistory\)/);
      await choose(0, /Use saved history without asking +on/);
      await choose(7, /Enter a whole number from 1 to 600 s/);
      await shows("settings-number", /\(stageTimeoutMs\)/);
      pi.enter("9000");
      await shows("settings-refused", /that must be.*Forefold settings/s);
      await choose(7, /Enter a whole number/);
      pi.enter("90");
      await pi.sees(/silent provider +90 s/);
      await choose(1, /Route for openai-codex/);
      await shows("settings-route", /two_request/);
      await choose(5, /Route for this model +summary/);
      const saved = {
        future: [1],
        allowCanonicalHistory: true,
        stageTimeoutMs: 90_000,
        routes: { [MODEL]: "summary" },
      };
      assert.deepEqual(JSON.parse(world.read("agent/forefold.json")), saved);

      await choose(2, /\(enabled\)/);
      world.write("agent/forefold.json", "{ broken");
      await choose(1, /was not saved: it was changed\s+meanwhile/);
      await shows("settings-invalid", /Mend or remove it/);
      assert.equal(world.read("agent/forefold.json"), "{ broken");
      pi.enter("/forefold");
      await pi.sees(/Threshold +30,000/);
    });

    test(`recovery at ${columns} columns`, async (t) => {
      const settings = BY_HAND;
      // Lets the test move Pi's clock.
      const clock = (pi) =>
        pi.registerCommand("later", {
          handler: async () => {
            const now = Date.now;
            Date.now = () => now() + 301_000;
          },
        });
      const extensions = (world) => [world.extension("clock", clock)];
      const { world, pi, shows, work } = await start(t, columns, { settings, extensions });
      await work(8);
      pi.enter("/compact");
      await pi.sees(/Compacted from/);
      await work(16);
      const seen = new Set();
      const offer = async () => {
        pi.enter("/forefold recover");
        const fresh = () =>
          pi
            .screen()
            .match(/\/forefold confirm-recovery [\w-]{36}/g)
            ?.find((line) => !seen.has(line));
        return [...seen.add(await until(fresh))].at(-1);
      };
      const refused = async (command, why) => {
        const count = () => pi.screen().match(why)?.length ?? 0;
        const [before, requests] = [count(), world.backend.requests.length];
        pi.enter(command);
        await until(() => count() > before);
        assert.equal(world.backend.requests.length, requests);
      };

      const drifted = await offer();
      await shows("recovery-offer", /older messages compacted/);
      await work(0, "One more thing.");
      await refused(drifted, /changed after the offer/g);
      const withdrawn = await offer();
      pi.enter("/forefold cancel-recovery");
      await shows("recovery-cancelled", /recovery cancelled/);
      await refused(withdrawn, /unknown, used or expired/g);
      const expired = await offer();
      pi.enter("/later");
      await refused(expired, /unknown, used or expired/g);

      world.backend.compactionMs = 60_000;
      pi.enter(await offer());
      await shows("recovery-progress", /recovering; any key cancels/);
      await until(() => world.backend.compactions.length === 2);
      pi.keys("Escape");
      await until(() => world.backend.compactions[1].closedEarly);

      world.backend.compactionMs = 0;
      const [source, command] = [world.read("session.jsonl"), await offer()];
      pi.enter(command);
      await shows("recovery-done", /wrote a new session/);
      await refused(command, /unknown, used or expired/g);
      assert.deepEqual([world.read("session.jsonl"), world.backend.compactions.length], [source, 3]);

      const exported = readdirSync(world.home).filter((name) => /^\d{4}-.*\.jsonl$/.test(name));
      assert.equal(exported.length, 1);
      world.session = join(world.home, exported[0]);
      await world.print(1, { row: null });
      assert.deepEqual([world.lastTurn.known, world.lastTurn.plain.length < 10], [range(25), true]);
      world.assertNothingLost();
    });
  }

  test("the transcript keeps only the configured tail above a compaction", async (t) => {
    const kept = async (forefold) => {
      const { pi, work } = await start(t, 80, { forefold });
      pi.tmux("resize-window", "-y", "400");
      await work(15);
      return pi.screen().split("Compacted from")[0].match(/§\d+§/g).length;
    };
    assert.equal(await kept({ transcriptTail: 2 }), 1);
    assert.ok((await kept()) > 3);
  });
});

test("trimming asks for no redraw when it removes nothing, and leaves an unknown layout alone", async () => {
  const { trimTranscript } = await import("../../host-shim/pi/private.ts");
  class CompactionSummaryMessageComponent {}
  const chat = { children: [{}, {}, new CompactionSummaryMessageComponent(), {}] };
  const unknown = { children: [{ items: chat.children }, { children: [{}, {}] }] };
  assert.deepEqual(
    [trimTranscript(unknown, 0), trimTranscript({ children: [chat] }, 2), chat.children.length],
    [false, false, 4],
  );
  assert.deepEqual([trimTranscript({ children: [chat] }, 1), chat.children.length], [true, 3]);
});
