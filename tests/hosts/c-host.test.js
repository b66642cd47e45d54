// The header alone is enough: a C host compacts through the plugin, cleanly, and a C plugin joins the chain.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { compile, writeCHostSession } from "../support/c.js";
import { root, World } from "../support/world.js";

const VALGRIND = ["--quiet", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=definite"];

test("a C host runs a remote compaction under valgrind, and a C plugin overrides it", async (t) => {
  const world = await World.create(t);
  const host = compile("abi/examples/host.c", join(world.home, "host"), "-ldl");
  const example = compile("abi/examples/plugin.c", join(world.home, "example.so"), "-shared", "-fPIC");
  const compact = async (...plugins) => {
    const args = [
      ...VALGRIND,
      host,
      writeCHostSession(world, 80_000),
      join(root, "dist/plugins/libforefold.so"),
      ...plugins,
    ];
    return JSON.parse((await promisify(execFile)("valgrind", args)).stdout).compaction;
  };
  const { details, summary } = await compact();
  assert.deepEqual(world.backend.items.get(details.opaque[0].history.at(-1).encrypted_content).marks, [1]);
  assert.match(summary, /> Never touch the billing table/);
  assert.equal((await compact(example)).summary, "Written by the example plugin.");
  assert.equal(world.backend.compactions.length, 2);
});
