// Packs the binaries of several platforms, and the rest of the package, into one tarball that needs no build.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installBinaries } from "./binaries.js";
import { root } from "./tools.js";

/**
 * Returns the tarball's path.
 * @param {Record<string, string>} builds by platform, cargo's output
 * @param {string} destination
 */
export function pack(builds, destination) {
  const staged = mkdtempSync(join(tmpdir(), "forefold-package-"));
  const { scripts, devDependencies, overrides, ...manifest } = JSON.parse(
    readFileSync(join(root, "package.json"), "utf8"),
  );
  for (const name of [...manifest.files, "README.md", "LICENSE"]) {
    cpSync(join(root, name === "dist" ? "scripts/launchers" : name), join(staged, name), { recursive: true });
  }
  for (const [platform, built] of Object.entries(builds)) {
    installBinaries(platform, built, join(staged, "dist", platform));
  }
  writeFileSync(join(staged, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  const args = ["pack", "--silent", "--pack-destination", destination];
  const name = execFileSync("npm", args, { cwd: staged, encoding: "utf8" }).trim();
  rmSync(staged, { recursive: true });
  return join(destination, name);
}
