// Runs the conformance suite on the release's binaries for Linux on arm64, under qemu, and for Windows, under Wine.
// Nothing here runs macOS binaries, but they must pass what our loader checks before it hands them to the system.

import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildFor, cargoFor, crossFolder, prepareToolchain, TARGETS } from "./cross.js";
import { fail, has, run } from "./tools.js";

const EMULATORS = { [TARGETS["linux-arm64"]]: "qemu-aarch64", [TARGETS["win32-x64"]]: "wine" };

if (!Object.values(EMULATORS).every(has)) {
  fail("This needs qemu and Wine. On Debian: apt-get install qemu-user libc6-arm64-cross wine wine64");
}
prepareToolchain();
process.env.QEMU_LD_PREFIX ??= "/usr/aarch64-linux-gnu";
process.env.FOREFOLD_PREBUILT = "1";
prepareWine();
for (const [target, emulator] of Object.entries(EMULATORS)) {
  buildFor(target);
  process.env[`CARGO_TARGET_${target.toUpperCase().replaceAll("-", "_")}_RUNNER`] = emulator;
  // Wine starts Windows programs by itself. A program under qemu cannot start another.
  process.env.FOREFOLD_EMULATOR = emulator === "wine" ? "" : emulator;
  cargoFor("test", target, "--package", "forefold-conformance");
}

const cli = join(buildFor(TARGETS["linux-x64"]), "forefold");
for (const target of [TARGETS["darwin-x64"], TARGETS["darwin-arm64"]]) {
  const { stdout } = spawnSync(cli, ["check", join(buildFor(target), "libforefold.dylib")], { encoding: "utf8" });
  if (!stdout.includes("invalid ELF header")) fail(`The loader would reject the plugin for ${target}:\n${stdout}`);
}

function prepareWine() {
  const libraries = join(crossFolder, "wine-libraries");
  mkdirSync(libraries, { recursive: true });
  const shim = ["tests/conformance/c/bcryptprimitives.c", "-o", join(libraries, "bcryptprimitives.dll")];
  run("python", "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-shared", ...shim);
  // Not in the checkout: it holds a link to the root folder, which linters would follow.
  const prefix = mkdtempSync(join(tmpdir(), "forefold-wine-"));
  process.on("exit", () => {
    spawnSync("wineserver", ["--wait"]);
    rmSync(prefix, { recursive: true });
  });
  Object.assign(process.env, { WINEPREFIX: prefix, WINEPATH: libraries, WINEDEBUG: "-all" });
}
