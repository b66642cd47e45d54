// Makes the release: one tarball for every platform.

import { buildFor, prepareToolchain, TARGETS } from "./cross.js";
import { pack } from "./tarball.js";
import { root } from "./tools.js";

prepareToolchain();
const builds = Object.entries(TARGETS).map(([platform, target]) => [platform, buildFor(target)]);
console.log(pack(Object.fromEntries(builds), root));
