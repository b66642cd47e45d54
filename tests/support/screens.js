// A session in Pi's TUI. With FOREFOLD_SCREENS set to a folder, each screen that a test names is saved there.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./rpc.js";
import { FIRST_INSTRUCTION, root, World } from "./world.js";

export async function start(t, columns, options = {}) {
  const world = await World.create(t, options);
  const pi = await world.tui({ columns, extensions: [root, ...(options.extensions?.(world) ?? [])] });
  const shows = async (name, pattern) => {
    const match = await pi.sees(pattern);
    if (process.env.FOREFOLD_SCREENS)
      writeFileSync(join(process.env.FOREFOLD_SCREENS, `${name}-${columns}.txt`), pi.screen("-e"));
    return match;
  };
  const work = async (calls, prompt = FIRST_INSTRUCTION) => {
    const turns = world.backend.turns.length + calls + 1;
    world.backend.remaining = calls;
    pi.enter(prompt);
    await until(() => world.backend.turns.length >= turns && world.entries.at(-1).message?.stopReason !== "toolUse");
    await until(() => /All done/.test(pi.screen()) && !/Working/.test(pi.screen()));
  };
  return { world, pi, shows, work };
}
