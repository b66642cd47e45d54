// Shows the load order, a rejected duplicate and a compaction, with no key and no provider.

import { cpSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { root, run } from "./tools.js";

run(process.execPath, "scripts/build.js");
const forefold = join("dist", "forefold");
const plugins = join("dist", "plugins");
const strays = mkdtempSync(join(tmpdir(), "forefold-demo-"));
process.on("exit", () => rmSync(strays, { recursive: true }));
for (const name of readdirSync(join(root, plugins))) cpSync(join(root, plugins, name), join(strays, `copy-of-${name}`));

console.log("\n$ forefold plugins    (with a stray second copy)");
run(forefold, "plugins", "--plugin-dir", plugins, "--plugin-dir", strays);
const replay = ["replay", "tests/fixtures/demo.jsonl", "--window", "40000", "--threshold", "22000", "--keep", "6000"];
console.log(`\n$ forefold ${replay.join(" ")}`);
run(forefold, ...replay);
