// Stands in for Apple's SDK when linking for macOS. Certificates are verified by two system frameworks, and the linker
// needs only their places on a Mac and the names of their symbols, which their Rust bindings declare.

import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "./tools.js";

const BINDINGS = { CoreFoundation: "core-foundation-sys", Security: "security-framework-sys" };
/** A declared name, or a constant that a macro declares. */
const SYMBOL = /(?<=\b(?:fn|static) )_*k?[A-Z]\w+|\bkSec\w+/g;

/** @param {string} folder */
export function writeFrameworkStubs(folder) {
  const args = ["metadata", "--locked", "--format-version=1", "--filter-platform=aarch64-apple-darwin"];
  /** @type {{ packages: { name: string, manifest_path: string }[] }} */
  const { packages } = JSON.parse(execFileSync("cargo", args, { cwd: root, encoding: "utf8", maxBuffer: 1 << 28 }));
  for (const [framework, crate] of Object.entries(BINDINGS)) {
    const sources = packages.flatMap(({ name, manifest_path }) => (name === crate ? sourcesOf(manifest_path) : []));
    const symbols = new Set(Array.from(sources.join("\n").matchAll(SYMBOL), ([name]) => `_${name}`));
    const stub = `--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: '/System/Library/Frameworks/${framework}.framework/Versions/A/${framework}'
exports:
  - targets: [ x86_64-macos, arm64-macos ]
    symbols: [ ${[...symbols].join(", ")} ]
...
`;
    mkdirSync(join(folder, `${framework}.framework`), { recursive: true });
    writeFileSync(join(folder, `${framework}.framework`, `${framework}.tbd`), stub);
  }
}

/** @param {string} manifest */
function sourcesOf(manifest) {
  const folder = join(dirname(manifest), "src");
  return readdirSync(folder).flatMap((name) => (name.endsWith(".rs") ? readFileSync(join(folder, name), "utf8") : []));
}
