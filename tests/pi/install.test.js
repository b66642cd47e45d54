// The release's tarball, outside the checkout and with no Rust in reach. FOREFOLD_TARBALL names one to test instead of
// packing this machine's build. FOREFOLD_RUNTIME, the path of Bun, runs Pi under that.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ADDON, copyToLoad, PLATFORM } from "../../host-shim/pi/binaries.ts";
import { pack } from "../../scripts/tarball.js";
import { targetFolder } from "../../scripts/tools.js";
import { PI, root, World } from "../support/world.js";

test("the tarball installs, compacts, and can be replaced while Pi runs", async (t) => {
  const world = await World.create(t, { settings: { quietStartup: false } });
  const tarball = process.env.FOREFOLD_TARBALL ?? pack({ [PLATFORM]: join(targetFolder, "release") }, world.home);
  const folder = join(world.home, "unpacked");
  const unpack = () => {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    execFileSync("tar", ["-xzf", tarball, "-C", folder, "--strip-components=1"]);
  };
  const started = performance.now();
  unpack();
  const options = { extensions: [], env: { PATH: dirname(process.execPath) }, runtime: process.env.FOREFOLD_RUNTIME };
  execFileSync(process.execPath, [PI, "install", folder], world.launch(options).options);

  const pi = world.rpc(options);
  await pi.work(14);
  t.diagnostic(`${world.methods.length} compaction after ${Math.round(performance.now() - started)} ms`);
  unpack();
  await pi.work(14);
  await pi.command("/again");
  await pi.work(14);
  assert.deepEqual(world.methods.slice(0, 3), Array(3).fill("compaction_trigger"));
  assert.deepEqual([pi.notices, await pi.quit()], [[], 0]);
  world.assertNothingLost();

  const { loaded } = JSON.parse(execFileSync(join(folder, "dist", "forefold"), ["plugins", "--json"]));
  assert.ok(loaded[0].file.includes(join("unpacked", "dist", PLATFORM, "plugins")));
  world.session = join(world.home, "fresh.jsonl");
  const tui = await world.tui({ extensions: [] });
  await tui.sees(/\[Extensions\]\s+(work\.js, )?Forefold\b/);
  // On a mere hang-up, Pi would write to its home while that is being removed.
  tui.tmux("set-option", "remain-on-exit", "on");
  process.kill(Number(tui.tmux("display-message", "-p", "#{pane_pid}")), "SIGKILL");
});

test("a build says at once all that is missing", async (t) => {
  const world = await World.create(t);
  const build = () => spawnSync(process.execPath, [join(root, "scripts/build.js")], { env: { PATH: world.home } });
  assert.match(String(build().stderr), /needs:\n- Rust 1\.\d+ or later, from \S+\n- a C compiler/);
  execFileSync("chmod", ["+x", world.write("cargo", "#!/bin/sh\necho cargo 1.9.0")]);
  const { status, stderr } = build();
  assert.deepEqual([status, /this is 1\.9\.0/.test(stderr)], [1, true]);
});

test("the copy that Windows loads is made once for each version, and the last one's is cleared", async (t) => {
  const world = await World.create(t);
  const [folder, copies] = [dirname(world.write(`dist/${ADDON}`, "addon")), join(world.home, "loaded")];
  world.write("dist/plugins/forefold.dll", "old");
  const old = copyToLoad(folder, copies);
  assert.equal(copyToLoad(folder, copies), old);
  world.write("dist/plugins/forefold.dll", "new");
  const updated = copyToLoad(folder, copies);
  assert.notEqual(updated, old);
  assert.equal(readFileSync(join(updated, "plugins/forefold.dll"), "utf8"), "new");
  assert.equal(readdirSync(copies).length, 1);
});
