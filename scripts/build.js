// Builds the CLI, the plugin and the Node addon into dist/.

import { copyFileSync, mkdirSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import { fail, has, root, run } from "./tools.js";

if (!has("cargo")) fail("Building Forefold needs Rust 1.91 or later: https://rustup.rs");
run("cargo", "build", "--release", "--locked");

const windows = process.platform === "win32";
/** @param {string} name */
const library = (name) => (windows ? `${name}.dll` : `lib${name}.${process.platform === "darwin" ? "dylib" : "so"}`);
const cli = windows ? "forefold.exe" : "forefold";
const built = resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "release");

/**
 * Overwriting a library crashes any process that has it loaded, so each file is renamed into place.
 * @param {string} from
 * @param {string} to
 */
function install(from, to) {
  const target = join(root, "dist", to);
  copyFileSync(join(built, from), `${target}.new`);
  renameSync(`${target}.new`, target);
}

mkdirSync(join(root, "dist", "plugins"), { recursive: true });
install(cli, cli);
install(library("forefold"), join("plugins", library("forefold")));
install(library("forefold_node"), `forefold.${process.platform}-${process.arch}.node`);
