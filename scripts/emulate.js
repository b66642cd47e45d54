// Runs the conformance suite on the release's binaries for Linux on arm64, under qemu, and for Windows, under Wine.

import { join } from "node:path";
import { buildFor, cargoFor, crossFolder, prepareToolchain, TARGETS } from "./cross.js";
import { fail, has } from "./tools.js";

const EMULATORS = { [TARGETS["linux-arm64"]]: "qemu-aarch64", [TARGETS["win32-x64"]]: "wine" };

if (!Object.values(EMULATORS).every(has)) {
  fail("This needs qemu and Wine. On Debian: apt-get install qemu-user libc6-arm64-cross wine wine64");
}
prepareToolchain();
process.env.QEMU_LD_PREFIX ??= "/usr/aarch64-linux-gnu";
Object.assign(process.env, { WINEPREFIX: join(crossFolder, "wine"), WINEDEBUG: "-all", FOREFOLD_PREBUILT: "1" });
for (const [target, emulator] of Object.entries(EMULATORS)) {
  buildFor(target);
  process.env[`CARGO_TARGET_${target.toUpperCase().replaceAll("-", "_")}_RUNNER`] = emulator;
  // Wine starts Windows programs by itself. A program under qemu cannot start another.
  process.env.FOREFOLD_EMULATOR = emulator === "wine" ? "" : emulator;
  cargoFor("test", target, "--package", "forefold-conformance");
}
