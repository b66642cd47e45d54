// Builds, then runs the benchmarks that are named, or all of them.

import { prepareNode, run } from "./tools.js";

prepareNode();
run("node", "scripts/build.js");
run("node", "tests/bench/main.js", ...process.argv.slice(2));
