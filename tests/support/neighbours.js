// Other extensions, as launch options and settings.

import { join } from "node:path";
import { root, testExtension } from "./world.js";

export const CONTEXT_MODE = {
  path: join(root, "node_modules/context-mode"),
  // This keeps it from starting its tool server, which asks the npm registry for a newer version.
  env: { CONTEXT_MODE_BRIDGE_DEPTH: "1" },
};
export const VCC = { path: testExtension("vcc-stand-in") };
export const OBSERVATIONAL_MEMORY = {
  path: testExtension("observational-memory-stand-in"),
  settings: { "observational-memory": { compactAfterTokens: 20_000 } },
};
export const LISTENER = { path: testExtension("listener") };
export const EMPTY_RESULT = { path: testExtension("empty-result") };

export const ORDERS = ["before", "after"];
/** The extensions to load, with the neighbour `order` ours. */
export const beside = ({ path }, order, ours = [root]) => (order === "before" ? [path, ...ours] : [...ours, path]);
