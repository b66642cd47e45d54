// What the scripts share. They are plain JavaScript so that any Node can start them.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const targetFolder = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");
const OLDEST_NODE = "22.19.0";

/** @type {(message: string) => never} */
export const fail = (message) => {
  console.error(message);
  process.exit(1);
};

/**
 * Runs a command in the checkout, and ends this process if it fails.
 * @param {string} command
 * @param {string[]} args
 */
export function run(command, ...args) {
  const shell = process.platform === "win32" && command === "npm";
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", shell });
  if (error) fail(`Cannot run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

/** @param {string} command */
export function has(command) {
  return !spawnSync(command, ["--version"], { stdio: "ignore" }).error;
}

/**
 * @param {string} version
 * @param {string} other
 */
export function isOlder(version, other) {
  return version.localeCompare(other, "en", { numeric: true }) < 0;
}

/**
 * Installs packages from conda-forge into a folder of their own.
 * @param {string} prefix
 * @param {string[]} packages
 * @param {string} advice for a machine that has no conda
 */
export function createEnvironment(prefix, packages, advice) {
  const conda = ["micromamba", "mamba", "conda"].find(has) ?? fail(advice);
  run(conda, "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages);
}

/** Puts a Node that can run Pi first on the PATH, fetching one if need be, and installs the pinned packages. */
export function prepareNode() {
  let bin = dirname(process.execPath);
  if (isOlder(process.versions.node, OLDEST_NODE)) {
    const prefix = join(root, ".node");
    bin = join(prefix, "bin");
    if (!existsSync(join(bin, "node"))) {
      const advice = `Pi needs Node ${OLDEST_NODE} or later. Install that, or micromamba, which can fetch it.`;
      createEnvironment(prefix, ["nodejs>=22.19,<23"], advice);
    }
  }
  const lock = readFileSync(join(root, "package-lock.json"), "utf8");
  const stamp = join(root, "node_modules", ".forefold-lock");
  process.env.PATH = [bin, join(root, "node_modules", ".bin"), process.env.PATH].join(delimiter);
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return;
  run("npm", "ci", "--ignore-scripts", "--include=dev");
  writeFileSync(stamp, lock);
}
