// Builds the CLI, the plugin and the Node addon into dist/.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { installBinaries, PRODUCT } from "./binaries.js";
import { fail, has, isOlder, root, run, targetFolder } from "./tools.js";

const oldestRust = readFileSync(join(root, "Cargo.toml"), "utf8").match(/rust-version = "(.+)"/)?.[1] ?? "";
const rust = spawnSync("cargo", ["--version"], { cwd: root, encoding: "utf8" }).stdout?.split(" ")[1];
const missing = [];
if (!rust || isOlder(rust, oldestRust)) {
  missing.push(`Rust ${oldestRust} or later, from https://rustup.rs${rust ? ` (this is ${rust})` : ""}`);
}
// On Windows, Rust finds Microsoft's compiler by itself.
if (process.platform !== "win32" && !has("cc")) missing.push("a C compiler, as `cc`");
if (missing.length > 0) {
  fail(`Building Forefold needs:\n- ${missing.join("\n- ")}\nOr install a release's package, which is built already.`);
}

run("cargo", "build", "--release", "--locked", ...PRODUCT);
installBinaries(`${process.platform}-${process.arch}`, join(targetFolder, "release"), join(root, "dist"));
