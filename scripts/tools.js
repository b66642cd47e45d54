// What the scripts share. They are plain JavaScript so that any Node can start them.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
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

/** Puts a Node that can run Pi first on the PATH, fetching one if need be, and installs the pinned packages. */
export function prepareNode() {
  let bin = dirname(process.execPath);
  if (process.versions.node.localeCompare(OLDEST_NODE, "en", { numeric: true }) < 0) {
    const prefix = join(root, ".node");
    bin = join(prefix, "bin");
    if (!existsSync(join(bin, "node"))) {
      const conda = ["micromamba", "mamba", "conda"].find(has);
      if (!conda) fail(`Pi needs Node ${OLDEST_NODE} or later. Install that, or micromamba, which can fetch it.`);
      run(conda, "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", "nodejs>=22.19,<23");
    }
  }
  const lock = readFileSync(join(root, "package-lock.json"), "utf8");
  const stamp = join(root, "node_modules", ".forefold-lock");
  process.env.PATH = [bin, join(root, "node_modules", ".bin"), process.env.PATH].join(delimiter);
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return;
  run("npm", "ci", "--ignore-scripts", "--include=dev");
  writeFileSync(stamp, lock);
}
