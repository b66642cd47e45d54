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
      ),
    ),
  );
  const digestBytes = (name, ...flags) => {
    assert.equal(cli("compact", world.session, "-o", join(world.home, name), "--keep", "1000", ...flags).status, 0);
    return parseLines(world.read(name))[1].summary.length;
  };
  assert.ok(digestBytes("usual") > 20_000);
  assert.ok(digestBytes("small", "--window", "16000") < 4000);
});
