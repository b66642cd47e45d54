// Where a platform's three binaries go.

import { copyFileSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";

/** The cargo flags that build them, and no test. */
export const PRODUCT = ["--package=forefold", "--package=forefold-cli", "--package=forefold-node"];

/**
 * Each binary's name as cargo builds it, and its place in dist/.
 * @param {string} platform as `linux-x64`
 * @returns {[string, string][]}
 */
function binaries(platform) {
  const windows = platform.startsWith("win32");
  const ending = platform.startsWith("darwin") ? "dylib" : "so";
  /** @param {string} name */
  const library = (name) => (windows ? `${name}.dll` : `lib${name}.${ending}`);
  const cli = windows ? "forefold.exe" : "forefold";
  return [
    [cli, cli],
    [library("forefold"), join("plugins", library("forefold"))],
    [library("forefold_node"), `forefold.${platform}.node`],
  ];
}

/**
 * Overwriting a library crashes any process that has it loaded, so each file is renamed into place.
 * @param {string} platform
 * @param {string} built cargo's output
 * @param {string} folder
 */
export function installBinaries(platform, built, folder) {
  mkdirSync(join(folder, "plugins"), { recursive: true });
  for (const [from, to] of binaries(platform)) {
    copyFileSync(join(built, from), join(folder, `${to}.new`));
    renameSync(join(folder, `${to}.new`), join(folder, to));
  }
}
