// The packed tarball, outside the checkout and with no Rust in reach. FOREFOLD_RUNTIME, the path of Bun, runs Pi under that.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { PI, root, World } from "../support/world.js";

test("the tarball installs, compacts, and can be replaced while Pi runs", async (t) => {
  const world = await World.create(t);
  const pack = ["pack", "--ignore-scripts", "--pack-destination", world.home];
  const tarball = execFileSync("npm", pack, { cwd: root, encoding: "utf8", stdio: "pipe" }).trim().split("\n").at(-1);
  const folder = join(world.home, "forefold");
  const unpack = () => {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    execFileSync("tar", ["-xzf", join(world.home, tarball), "-C", folder, "--strip-components=1"]);
  };
  unpack();
  const options = { extensions: [], env: { PATH: dirname(process.execPath) }, runtime: process.env.FOREFOLD_RUNTIME };
  execFileSync(process.execPath, [PI, "install", folder], world.launch(options).options);

  const pi = world.rpc(options);
  await pi.work(14);
  unpack();
  await pi.work(14);
  await pi.command("/again");
  await pi.work(14);
  assert.deepEqual(world.methods.slice(0, 3), Array(3).fill("compaction_trigger"));
  assert.deepEqual([pi.notices, await pi.quit()], [[], 0]);
  world.assertNothingLost();
});
