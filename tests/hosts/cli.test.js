// The reference host, judged by Pi's own reading of the same files.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { buildSessionContext, migrateSessionEntries, parseSessionEntries } from "@earendil-works/pi-coding-agent";
import { copySession, filler, SessionWriter, seed, seeded, textBlocks } from "../support/sessions.js";
import {
  BY_HAND,
  cli,
  FIRST_INSTRUCTION,
  needsSharedSessions,
  parseLines,
  range,
  SHARED_SESSIONS,
  World,
} from "../support/world.js";

function piContext(path) {
  const entries = parseSessionEntries(readFileSync(path, "utf8"));
  migrateSessionEntries(entries);
  return JSON.parse(JSON.stringify(buildSessionContext(entries.slice(1)).messages));
}

function assertAgreesWithPi(path) {
  const { stdout, status, stderr } = cli("context", path);
  assert.equal(status, 0, stderr);
  assert.deepEqual(parseLines(stdout), piContext(path));
}

function generate(path, number) {
  const random = seeded(number);
  const version = 1 + (number % 3);
  const session = new SessionWriter(path, "/", version);
  const ids = [session.user("first")];
  const any = () => ids[Math.floor(random() * ids.length)];
  const image = { type: "image", mimeType: "image/png", data: "AAAA" };
  const system = { role: "system", content: "prompt" };
  const moves = [
    () => session.user(`request é😀 ${random()}`),
    () => session.step(filler(random() * 30_000), { blocks: random() < 0.3 ? [image] : [] })[1],
    () => session.step("x")[0],
    () => session.assistant([{ type: "toolCall", id: `open${session.count}`, name: "work", arguments: {} }]),
    () => session.assistant(textBlocks("reply"), { stopReason: random() < 0.5 ? "stop" : "aborted" }),
    () => session.message({ role: "user", content: null }),
    () => session.message(system),
    () =>
      session.message({
        role: version < 3 ? "hookMessage" : "custom",
        customType: "x",
        content: "hook",
        display: true,
      }),
    () => session.message({ role: "bashExecution", command: "ls", output: "a", excludeFromContext: random() < 0.5 }),
    () =>
      session.entry({ type: "custom_message", customType: "x", content: [image], display: false, details: { a: 1.5 } }),
    () => session.entry({ type: "branch_summary", summary: "elsewhere", fromId: "root" }),
    () => session.entry({ type: "from_the_future", message: 5, content: { a: [] }, summary: [] }),
    () => {
      const kept =
        version === 1 ? { firstKeptEntryIndex: Math.floor(random() * session.count) } : { firstKeptEntryId: any() };
      return session.entry({
        type: "compaction",
        summary: "so far",
        tokensBefore: 9,
        ...kept,
        ...(random() < 0.5 && { systemMessage: system }),
      });
    },
    () =>
      session.entry({
        type: "context_edit",
        targetId: any(),
        replacement: random() < 0.5 ? null : { content: "edited" },
      }),
    () => (session.leaf = version > 1 && random() < 0.3 ? any() : session.leaf),
  ];
  for (const _ of range(80)) ids.push(moves[Math.floor(random() * moves.length)]());
  session.save();
}

/** The new session holds a checkpoint and then a suffix of the old one's messages. */
function assertRescued(source, output) {
  const conversation = (path) =>
    piContext(path).flatMap(({ role, content }) => (role === "system" ? [] : { role, content }));
  const [before, [checkpoint, ...tail]] = [conversation(source), conversation(output)];
  assert.equal(checkpoint.role, "compactionSummary");
  assert.deepEqual(tail, before.slice(before.length - tail.length));
  assert.notEqual(tail[0]?.role, "toolResult");
}

test("generated sessions of versions 1 to 3 are read as Pi reads them, and can be rescued", async (t) => {
  const { home } = await World.create(t);
  let rescued = 0;
  for (const number of range(90)) {
    const [path, output] = [join(home, `${number}.jsonl`), join(home, `${number}-new.jsonl`)];
    generate(path, number);
    assertAgreesWithPi(path);
    assert.equal(cli("replay", path, "--window", "8000").status, 0);
    const { compacted } = JSON.parse(cli("compact", path, "-o", output, "--keep", "3000", "--json").stdout);
    rescued += Number(compacted);
    if (compacted) assertRescued(path, output);
    else assert.deepEqual(readFileSync(output), readFileSync(path));
  }
  assert.ok(rescued > 30 && rescued < 90);
});

test("the shared sessions are read as Pi reads them, and their rescues resume", needsSharedSessions, async (t) => {
  for (const name of readdirSync(SHARED_SESSIONS)) {
    const world = await World.create(t);
    const source = join(world.home, name);
    copySession(join(SHARED_SESSIONS, name), source, world.cwd);
    assertAgreesWithPi(source);
    assert.ok(JSON.parse(cli("replay", source, "--threshold", "60000", "--json").stdout).commits > 0);
    const { stdout } = cli("compact", source, "-o", world.session);
    assert.match(stdout, /persisted history, which no filter has seen/);
    assertRescued(source, world.session);
    await world.print(1);
    assert.ok(world.lastTurn.tokens > 15_000 && world.lastTurn.tokens < 40_000, `${world.lastTurn.tokens} tokens`);
  }
});

test("a rescue keeps an opaque checkpoint, changes no source and overwrites nothing", async (t) => {
  const world = await World.create(t, { settings: BY_HAND });
  const pi = await world.compacted();
  await pi.work(16);
  await pi.quit();
  const [source, bytes, item] = [world.session, world.read("session.jsonl"), world.lastTurn.item];
  world.session = join(world.home, "new.jsonl");
  assert.equal(cli("compact", source, "-o", world.session).status, 0);
  const again = cli("compact", source, "-o", source);
  assert.deepEqual([again.status, world.read("session.jsonl")], [1, bytes]);
  assert.match(again.stderr, /exists already/);
  await world.print(0, { row: null });
  assert.deepEqual([world.lastTurn.item, world.lastTurn.hasTools, world.lastTurn.plain.at(-1)], [item, true, 24]);
});

test("files as people save them give the same result, and broken lines are reported by number", async (t) => {
  const world = await World.create(t);
  seed(world, (session) => {
    session.user(FIRST_INSTRUCTION);
    session.step("lone SURROGATE and BYTE");
  });
  const clean = world.read("session.jsonl");
  const read = (content) => {
    writeFileSync(world.session, content);
    return cli("context", world.session);
  };
  const expected = read(clean).stdout;
  for (const variant of [
    `\ufeff${clean}`,
    clean.replaceAll("\n", "\r\n"),
    `\n${clean.replaceAll("\n", "\n \n")}`,
    clean.trim(),
  ]) {
    const { stdout, stderr } = read(variant);
    assert.deepEqual([stdout, stderr], [expected, ""]);
  }
  const branched = clean.replace(/"parentId":"a0000002"/, '"parentId":"a0000001"');
  for (const version of ["3.0", '"3"'])
    assert.equal(parseLines(read(branched.replace('"version":3', `"version":${version}`)).stdout).length, 2);
  const broken = read(`${clean.replace("\n", "\n{oops\n")}{"type":"mess`);
  assert.deepEqual([broken.stdout, broken.stderr.match(/line \d+/g)], [expected, ["line 2", "line 6"]]);
  const odd = Buffer.from(clean.replace("SURROGATE", "\\ud83d"));
  odd[odd.indexOf("BYTE")] = 0xff;
  assert.match(read(odd).stdout, /lone {2}and \ufffdYTE/);
  assert.match(read(clean.replace('"version":3', '"version":4')).stderr, /session version 4/);
  for (const content of ["", "hello", Buffer.from(clean, "utf16le")])
    assert.match(read(content).stderr, /not a Pi session/);
  assert.equal(cli("compact", world.session, "-o", join(world.home, "none")).status, 1);
  assert.ok(!existsSync(join(world.home, "none")));
});

test("plugins, help and exit codes", () => {
  const { loaded, rejected } = JSON.parse(cli("plugins", "--json").stdout);
  assert.deepEqual([loaded.map(({ id }) => id), rejected], [["remote-compaction", "preemptive-compaction"], []]);
  assert.match(cli("compact", "--help").stdout, /persisted history, which no filter has seen/);
  const statuses = [
    ["check", loaded[0].file],
    ["replay", "missing"],
    ["plugins", "--plugin-dir", "missing"],
    ["replay"],
    ["check", import.meta.filename],
  ];
  assert.deepEqual(
    statuses.map((args) => cli(...args).status),
    [0, 1, 1, 2, 3],
  );
});

test("a rescue's digest has its full size, unless the window is small", async (t) => {
  const world = await World.create(t);
  seed(world, (session) =>
    range(300).map((step) =>
      session.step(
        range(30)
          .map((n) => `name_${step}_of_${n}_things`)
          .join(" "),
        { name: "read", args: { path: `file${step}.ts` } },
      ),
    ),
  );
  const digestBytes = (name, ...flags) => {
    assert.equal(cli("compact", world.session, "-o", join(world.home, name), "--keep", "1000", ...flags).status, 0);
    return parseLines(world.read(name))[1].summary.length;
  };
  assert.ok(digestBytes("usual") > 12_000);
  assert.ok(digestBytes("small", "--window", "16000") < 4000);
});

const nested = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`;

/** Rescues a session after `damage` to the lines of its file. With 1 step there is nothing to drop, and with 20 there is. */
async function rescueDamaged(t, steps, damage) {
  const world = await World.create(t);
  seed(world, (session) => [session.user(FIRST_INSTRUCTION), range(steps).map(() => session.step(filler(8000)))]);
  const lines = world.read("session.jsonl").trim().split("\n");
  damage(lines);
  const source = world.write("damaged.jsonl", lines.join("\n"));
  world.session = join(world.home, "new.jsonl");
  return { world, source, last: lines.length, ...cli("compact", source, "-o", world.session) };
}

const inLine = (at, from, to) => (lines) => lines.splice(at, 1, lines.at(at).replace(from, to));

test("a rescue repairs a cycle and leaves out broken lines, so that Pi resumes it", async (t) => {
  const damages = [
    [
      (lines) => inLine(1, "null", JSON.stringify(JSON.parse(lines.at(-1)).id))(lines),
      /line 2 follows an entry that f/,
    ],
    [(lines) => lines.push('{"type":"message"}', "5"), /is not a valid entry/],
  ];
  for (const steps of [1, 20]) {
    for (const [damage, warning] of damages) {
      const { world, status, stderr } = await rescueDamaged(t, steps, damage);
      assert.equal(status, 0, stderr);
      assert.match(stderr, warning);
      await world.print(1);
      assert.ok(world.lastTurn.plain.includes(steps));
    }
  }
});

test("deeply nested values pass through a rescue whole", async (t) => {
  for (const steps of [1, 20]) {
    for (const levels of [126, 200, 990]) {
      const { world, source, status, stderr } = await rescueDamaged(t, steps, (lines) => {
        inLine(-1, '"isError"', `"details":${nested(levels)},"isError"`)(lines);
        inLine(-2, '"arguments":{', `"arguments":{"deep":${nested(levels)},`)(lines);
      });
      assert.deepEqual([status, stderr, cli("replay", source).status], [0, "", 0]);
      for (const text of [world.read("new.jsonl"), cli("context", source).stdout]) {
        assert.equal(text.split(`:${nested(levels)},`).length, 3);
      }
      if (levels === 990) await world.print(1);
    }
  }
});

test("an entry that Pi could not resume is refused with its line", async (t) => {
  const damages = [
    [-1, '"isError"', `"details":${nested(100_000)},"isError"`, "is nested 100002 levels deep"],
    [-1, '"content":[', '"content":[null,', "has content that is not a list of blocks"],
    [-2, '"usage"', '"other"', "has a reply without usage"],
  ];
  for (const steps of [1, 20]) {
    for (const [at, from, to, reason] of damages) {
      const { world, last, status, stderr } = await rescueDamaged(t, steps, inLine(at, from, to));
      assert.deepEqual([status, existsSync(world.session)], [1, false]);
      assert.match(stderr, new RegExp(`^error: .*line ${last + 1 + at} ${reason}.*\n$`));
    }
  }
  assert.match((await rescueDamaged(t, 1, inLine(-1, '"message":', '"other":'))).stderr, /line 4 has no message/);
});

const commitsOf = (session, ...flags) =>
  JSON.parse(cli("replay", session, "--json", ...flags).stdout).turns.flatMap(({ commit }) => commit ?? []);

test("a run of large screenshots is rescued, and keeping them all is refused by name", async (t) => {
  const world = await World.create(t);
  const blocks = [{ type: "image", mimeType: "image/png", data: "A".repeat(4_000_000) }];
  seed(world, (session) => [session.user("Begin."), range(50).map(() => session.step("A screenshot.", { blocks }))]);
  const output = join(world.home, "new.jsonl");
  const rescue = (keep) => cli("compact", world.session, "-o", output, "--keep", keep);
  assert.match(rescue("50000").stderr, /export_too_large/);
  assert.ok(!existsSync(output));
  const { status, stderr } = rescue("2000");
  assert.equal(status, 0, stderr);
  assert.match(readFileSync(output, "utf8"), /"summary":".*Begin\./);
});

test("a replay's size after a commit is steady, although usage counts more than the text shows", async (t) => {
  const world = await World.create(t);
  seed(world, (session) => {
    session.user(FIRST_INSTRUCTION);
    // Four fifths of each step is reasoning that the file does not hold.
    for (const step of range(1500)) {
      const usage = { input: 3000 + (step - 1) * 1000, output: 800 };
      session.assistant([{ type: "toolCall", id: `c${step}`, name: "work", arguments: {} }], { usage });
      session.message({ role: "toolResult", toolCallId: `c${step}`, content: textBlocks(filler(800)) });
    }
  });
  const commits = commitsOf(world.session, "--threshold", "80000");
  assert.ok(commits.length > 20 && commits.every((size) => size > 23_000 && size < 30_000), String(commits));
});

test("a replay of a run in real Pi has that run's size after each commit", async (t) => {
  const world = await World.create(t);
  await world.print(50);
  const { turns } = world.backend;
  const real = turns.slice(1).flatMap(({ tokens }, before) => (tokens < turns[before].tokens ? tokens : []));
  const replayed = commitsOf(world.session, "--window", "100000", "--threshold", "40000");
  t.diagnostic(`real ${real}; replayed ${replayed}`);
  assert.ok(real.length > 3 && Math.abs(real.length - replayed.length) <= 1);
  const mean = (sizes) => sizes.reduce((sum, size) => sum + size) / sizes.length;
  assert.ok(Math.abs(mean(replayed) / mean(real) - 1) < 0.15);
});
