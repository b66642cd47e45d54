// The second form of summary: the transcript as plain text.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { OTHERS, ROWS } from "../support/providers.js";
import { refusal, repeatsConversation } from "../support/trial.js";
import { TINY, World } from "../support/world.js";

const faults = {
  "is refused": refusal(400, "Unexpected role 'user' after role 'tool'"),
  "is answered with a tool call": { reply: { calls: [{ name: "work", arguments: { n: -1 } }] } },
};

describe("the plain-text summary", { concurrency: 2 }, () => {
  for (const [name, fault] of Object.entries(faults)) {
    test(`once the repeated request ${name}, it is not tried again for that model, but is for another`, async (t) => {
      const world = await World.create(t, TINY);
      const { backend } = world;
      backend.fault = (request) => repeatsConversation(request) && request.body.model === "qwen" && fault;
      await world.print(16, { row: ROWS.chat });
      await world.print(10, { row: ROWS.chat });
      assert.equal(backend.compactions.filter(repeatsConversation).length, 1);
      assert.ok(world.checkpoints.length >= 3 && world.methods.every((method) => method === "summary"));

      await world.print(10, { row: OTHERS.haiku });
      assert.ok(backend.compactions.some((job) => job.profile === "anthropic" && repeatsConversation(job)));
      world.assertNothingLost();
    });
  }

  test("holds no tools, images or thinking", async (t) => {
    const world = await World.create(t, { ...TINY, backend: { work: { bytes: 6000, image: 100 } } });
    const { backend } = world;
    backend.fault = (request) => repeatsConversation(request) && faults["is refused"];
    await world.print(14, { row: OTHERS.claudeRelay });
    assert.match(backend.turns[2].text, /Next step\./);
    const transcripts = backend.compactions.filter(({ isTranscript, author }) => isTranscript && author === "plugin");
    assert.ok(transcripts.length > 0);
    assert.ok(transcripts.every(({ images, text }) => images === 0 && !text.includes("Next step.")));
    world.assertNothingLost();
  });

  test("is folded when even the shortened transcript is larger than the window", async (t) => {
    const world = await World.create(t, { ...TINY, backend: { window: 400_000 } });
    const { backend } = world;
    const calls = Array.from({ length: 200 }, (_, index) => ({
      name: "work",
      arguments: { n: index + 1, bytes: 2000 },
    }));
    backend.script = () => calls.length > 0 && { calls: calls.splice(0, 10) };
    const pi = world.rpc({ row: OTHERS.roomy });
    await pi.work(0);
    Object.assign(backend, { issued: 200, window: TINY.limits.contextWindow });
    backend.fault = (request) => repeatsConversation(request) && faults["is refused"];
    await pi.use(ROWS.chat);
    await pi.work(0);
    assert.deepEqual([world.methods, world.lastTurn.endsTask], [["summary"], true]);
    assert.ok(backend.compactions.filter(({ isTranscript, refused }) => isTranscript && !refused).length > 3);
    world.assertNothingLost([world.lastTurn]);
  });
});
