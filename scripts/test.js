// Installs what is needed, builds, lints, and runs every test.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fail, has, prepareNode, root, run } from "./tools.js";

const missing = ["gcc", "git", "openssl", "tmux", "valgrind"].filter((program) => !has(program));
if (missing.length > 0) {
  if (!has("apt-get") || process.getuid?.() !== 0) fail(`The tests need these programs: ${missing.join(", ")}.`);
  run("apt-get", "update");
  run("apt-get", "install", "-y", ...missing);
}
prepareNode();
run("node", "scripts/build.js");

run("cargo", "fmt", "--all", "--check");
const everything = ["--workspace", "--all-targets", "--features=forefold-fuzz/check"];
run("cargo", "clippy", ...everything, "--locked", "--", "--deny", "warnings");
run("biome", "ci", "--error-on-warnings");
run("tsc");

run("cargo", "test", "--workspace", "--locked");
const tests = ["tests/hosts", "tests/pi"].flatMap((folder) => filesIn(folder, ".test.js"));
// Each file runs two Pi processes at a time by itself.
run("node", "--test", "--test-concurrency=1", "--test-timeout=900000", "--test-reporter=spec", ...tests);

/**
 * @param {string} folder
 * @param {string} ending
 */
function filesIn(folder, ending) {
  return readdirSync(join(root, folder)).flatMap((name) => (name.endsWith(ending) ? `${folder}/${name}` : []));
}
