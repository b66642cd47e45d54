// Finds the addon and the plugins for this machine.

import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

export const PLATFORM: string = `${process.platform}-${process.arch}`;
export const ADDON: string = `forefold.${PLATFORM}.node`;

/** A release has a folder for each platform, and a build from source has `dist` alone. */
export function findBinaries(dist: string): string | undefined {
  return [join(dist, PLATFORM), dist].find((folder) => existsSync(join(folder, ADDON)));
}

export function platformsIn(dist: string): string[] {
  const files = existsSync(dist) ? readdirSync(dist, { recursive: true, encoding: "utf8" }) : [];
  return files.flatMap((file) => file.match(/forefold\.([\w-]+)\.node$/)?.[1] ?? []);
}

/**
 * Windows cannot replace a loaded library, so a running Pi would block every update. This gives a copy to load instead,
 * named by its content, and clears away the copies that no process has loaded.
 */
export function copyToLoad(folder: string, copies: string): string {
  const files = [ADDON, ...readdirSync(join(folder, "plugins")).map((name) => join("plugins", name))];
  const hash = createHash("sha256");
  for (const file of files) hash.update(file).update(readFileSync(join(folder, file)));
  const copy = join(copies, hash.digest("hex").slice(0, 16));
  if (existsSync(join(copy, ADDON))) return copy;

  mkdirSync(copies, { recursive: true });
  for (const name of readdirSync(copies)) {
    if (/^[0-9a-f]+$/.test(name) && join(copies, name) !== copy) removeUnlessLoaded(join(copies, name));
  }
  const staged = mkdtempSync(join(copies, "new-"));
  for (const file of files) cpSync(join(folder, file), join(staged, file));
  try {
    renameSync(staged, copy);
  } catch {
    // Another Pi has just made the same copy. Ours is as good.
    return staged;
  }
  return copy;
}

function removeUnlessLoaded(copy: string): void {
  try {
    // The addon is loaded first, so while it can go, the rest can.
    rmSync(join(copy, ADDON), { force: true });
    rmSync(copy, { recursive: true });
  } catch {
    // A later update clears it.
  }
}
