// What the user said is still sent, word for word, after any number of compactions.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { FORCED_ROUTES, ROWS } from "../support/providers.js";
import { seeded } from "../support/sessions.js";
import { BY_HAND, range, root, World } from "../support/world.js";

const PROMPTS = 200;
const PROMPTS_PER_COMPACTION = 4;
const FORMS = [
  "The @ table belongs to finance, hands off.",
  "use @ for dates",
  "提交之前先运行 @ 检查，不要跳过。",
  "Ветку @ трогать нельзя.",
  "لا تحذف المجلد @ أبدا",
  "テストは必ず@で実行してください",
];
const LOGS = [
  (n) => `2026-03-04T05:06:07Z INFO the worker has finished job ${n} without any trouble`,
  (n) => `    at handler (/srv/app/src/routes/item${n}.ts:12:17)`,
  (n) => `const value${n} = load(items[${n}], options);`,
];

/** A question tool, a filter that hides marked lines from every provider, and a decorator of the user's messages. */
function neighbour(pi) {
  pi.registerTool({
    name: "question",
    label: "Question",
    description: "Asks the user.",
    parameters: { type: "object", properties: {}, additionalProperties: true },
    execute: async (_id, { hex }) => ({ content: [{ type: "text", text: `User wrote: ${Buffer.from(hex, "hex")}` }] }),
  });
  pi.on("before_provider_request", ({ payload }) => JSON.parse(JSON.stringify(payload).replace(/CLASSIFIED \w+/g, "")));
  pi.on("context", ({ messages }) => {
    for (const { role, content } of messages) if (role === "user") content[0].text = `[noon] ${content[0].text}`;
    return { messages };
  });
}

/** The prompt for a turn, the model's replies to it, and the texts that must stay from then on. */
function script(world, random, turn) {
  const pick = (list) => list[Math.floor(random() * list.length)];
  const word = () => range(7).reduce((text) => text + pick("abcdefghijklmnopqrstuvwxyz"), "");
  const rule = () => pick(FORMS).replace("@", word());
  const paste = () => range(40).map(pick(LOGS)).join("\n");
  const [first, second, third] = [rule(), rule(), rule()];
  const calling = (name, args) => [{ calls: [{ name, arguments: args }] }];
  switch (turn % 20) {
    case 1:
      return { prompt: first, planted: [first] };
    case 3:
      return { prompt: [first, paste(), second, paste(), third].join("\n"), planted: [first, second, third] };
    case 4:
      return { prompt: "Any doubts?", replies: [{ text: `Is it so for part ${turn}?` }] };
    case 5:
      return { prompt: `no, ${first}`, planted: [`Is it so for part ${turn - 1}?`, `no, ${first}`] };
    case 7: {
      const question = `What about part ${turn}?`;
      const replies = calling("question", { question, hex: Buffer.from(first.slice(0, 30)).toString("hex") });
      return { prompt: "Ask me.", replies, planted: [question, first.slice(0, 30)] };
    }
    case 9:
      return { prompt: `/skill:s${turn} ${first}`, planted: [`Skill ${turn} wants tests first.`, first] };
    case 11:
      return {
        prompt: "Go on.",
        replies: calling("read", { path: world.write(`s${turn}/SKILL.md`, first) }),
        planted: [first],
      };
    case 13:
      return { prompt: `${first}\nCLASSIFIED ${word()}`, planted: [first] };
    case 15:
    case 18:
      return { prompt: `It fails again:\n${paste()}` };
    default:
      return { prompt: pick(["continue", "Go on.", "继续"]) };
  }
}

describe("every instruction outlasts 50 compactions, a model switch, an outage and a restart", {
  concurrency: 2,
}, () => {
  const routes = [ROWS.codex, ROWS.xaiItem, ROWS.signin, ROWS.anthropic, ROWS.chat, ROWS.twoRequest];
  for (const [seed, row] of routes.entries()) {
    test(row.method, async (t) => {
      const world = await World.create(t, {
        limits: { contextWindow: 40_000, maxTokens: 4000 },
        settings: { ...BY_HAND, compaction: { keepRecentTokens: 1, reserveTokens: 4000 } },
        forefold: { routes: FORCED_ROUTES, maxRetries: 0 },
        backend: { work: { bytes: 24_000 } },
      });
      for (const turn of range(PROMPTS).filter((turn) => turn % 20 === 9)) {
        const skill = `---\nname: s${turn}\ndescription: One of many.\n---\nSkill ${turn} wants tests first.`;
        world.write(`agent/skills/s${turn}/SKILL.md`, skill);
      }
      // A continued thread sends only what is new, which would hide the rest from this test.
      const models = JSON.parse(world.read("agent/models.json"));
      models.providers.anthropic.compat = {};
      world.write("agent/models.json", models);
      const start = () => world.rpc({ row, extensions: [root, world.extension("neighbour", neighbour)] });
      const [random, planted] = [seeded(seed), ["Always answer in French."]];
      const assertAllSent = () =>
        assert.deepEqual(
          planted.filter((text) => !world.lastTurn.text.includes(text)),
          [],
        );
      let pi = start();
      await pi.command(`/forefold pin ${planted[0]}`);
      for (const turn of range(PROMPTS)) {
        const { prompt, replies = [], planted: more = [] } = script(world, random, turn);
        const compacts = turn % PROMPTS_PER_COMPACTION === 0;
        world.backend.script = () => (world.backend.remaining ? undefined : replies.shift());
        // In the outage, only a full window brings a compaction about.
        const isDown = turn > 100 && turn <= 108;
        world.backend.fault = ({ kind }) => (isDown && kind !== "turn" ? { status: 503 } : undefined);
        await pi.work(compacts ? (isDown ? 7 : 1) : 0, prompt);
        planted.push(...more);
        assertAllSent();
        if (compacts && !isDown) assert.deepEqual((await pi.send("compact")).error, undefined, `turn ${turn}`);
        if (turn === 40) await pi.use(row === ROWS.chat ? ROWS.codex : ROWS.chat);
        if (turn === 60) await pi.use(row);
        if (turn === 120) {
          await pi.quit();
          pi = start();
        }
      }
      await pi.work(0);
      assertAllSent();
      assert.ok(!world.backend.requests.some(({ text }) => text.includes("CLASSIFIED")));

      // The words fill their budget by the twelfth compaction, and from then on rise and fall within it.
      const sizes = world.checkpoints.map((entry) => JSON.stringify(entry).length);
      const [middle, late] = [sizes.slice(10, 30), sizes.slice(30)].map((part) => Math.max(...part));
      t.diagnostic(`${planted.length} texts, ${sizes.length} compactions, at most ${middle} and then ${late} bytes`);
      assert.ok(sizes.length >= PROMPTS / PROMPTS_PER_COMPACTION && late < 1.2 * middle, String(sizes));
      assert.equal(world.methods.at(-1), row.method);
      assert.ok(world.methods.includes("digest"), String(world.methods));
    });
  }
});
