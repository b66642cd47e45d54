// Builds for every platform on one Linux machine, with a pinned toolchain of its own under target/cross.

import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { PRODUCT } from "./binaries.js";
import { writeFrameworkStubs } from "./frameworks.js";
import { createEnvironment, root, run, targetFolder } from "./tools.js";

const RUST = "1.94.0";
const GLIBC = "2.28";
const PYPI = ["cargo-zigbuild==0.24.1", "ziglang==0.15.2"];
const WINDOWS = "x86_64-pc-windows-gnu";

/** Rust's target for each of Node's platforms. */
export const TARGETS = {
  "linux-x64": "x86_64-unknown-linux-gnu",
  "linux-arm64": "aarch64-unknown-linux-gnu",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
  "win32-x64": WINDOWS,
};

export const crossFolder = join(targetFolder, "cross");

/** Puts the toolchain first on the PATH, fetching it if need be. */
export function prepareToolchain() {
  const prefix = join(crossFolder, "toolchain");
  const libraries = Object.values(TARGETS).flatMap((target) => (target === WINDOWS ? [] : `rust-std-${target}`));
  const packages = [...["rust", "rust-src", ...libraries].map((name) => `${name}=${RUST}`), "python=3.12", "pip"];
  const [stamp, pins] = [join(prefix, "pins"), [...packages, ...PYPI].join("\n")];
  if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== pins) {
    rmSync(prefix, { recursive: true, force: true });
    createEnvironment(prefix, packages, "Building for every platform needs micromamba or conda.");
    run(join(prefix, "bin", "pip"), "install", "--quiet", "--root-user-action=ignore", ...PYPI);
    writeFileSync(stamp, pins);
  }
  process.env.PATH = join(prefix, "bin") + delimiter + process.env.PATH;
  process.env.CARGO_TARGET_DIR = crossFolder;
  // For the -Z flags below.
  process.env.RUSTC_BOOTSTRAP = "1";
  // For Windows, napi insists on a Node library to link with, although it looks every symbol up at run time.
  process.env.LIBNODE_PATH = join(crossFolder, "libnode");
  mkdirSync(process.env.LIBNODE_PATH, { recursive: true });
  for (const name of ["libnode.dll", "libnode.a"]) writeFileSync(join(process.env.LIBNODE_PATH, name), "!<arch>\n");
}

/**
 * Builds the binaries that a release has for a target, and returns their folder.
 * @param {string} target
 */
export function buildFor(target) {
  cargoFor("zigbuild", target, ...PRODUCT);
  return join(crossFolder, target, "release");
}

/**
 * Runs a cargo command for a target, with Zig as its C compiler and linker.
 * @param {"zigbuild" | "test"} command
 * @param {string} target
 * @param {string[]} args
 */
export function cargoFor(command, target, ...args) {
  const flags = ["--target", target.includes("linux") ? `${target}.${GLIBC}` : target];
  /** @param {string} flag */
  const forRustc = (flag) => ["--config", `target.${target}.rustflags=['${flag}']`];
  // conda-forge has the standard library for Windows only for Microsoft's linker.
  if (target === WINDOWS) flags.push("-Zbuild-std", ...forRustc(`-Clinker=${join(root, "scripts/windows-linker.sh")}`));
  if (target.includes("apple")) {
    const stubs = join(crossFolder, "frameworks");
    writeFrameworkStubs(stubs);
    // Zig ignores Rust's list of exports here, and would export every function.
    flags.push(...forRustc(`-Lframework=${stubs}`), ...forRustc("-Zdefault-visibility=hidden"));
  }
  run("cargo-zigbuild", command, "--release", "--locked", ...flags, ...args);
}
