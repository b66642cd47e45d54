// Other extensions that take part in compaction.

import { CONTEXT_MODE, EMPTY_RESULT, OBSERVATIONAL_MEMORY, ORDERS, VCC } from "../../support/neighbours.js";
import { ROWS } from "../../support/providers.js";
import { PROMPT, taskWithCompact } from "../../support/trial.js";

const NEIGHBOURS = {
  "context-mode": CONTEXT_MODE,
  "a stand-in for pi-vcc": VCC,
  "a stand-in for Observational Memory": OBSERVATIONAL_MEMORY,
};
const ROUTES = { "an opaque route": ROWS.codex, "the summary route": ROWS.chat };

const FROM_THE_START = Object.entries(NEIGHBOURS).flatMap(([name, neighbour]) =>
  Object.entries(ROUTES).flatMap(([route, row]) =>
    ORDERS.map((order) => ({ name: `${name}, loaded ${order} ours, on ${route}`, neighbour, order, row })),
  ),
);

const overOpaqueCheckpoint = (name, neighbour) => ({
  name: `${name} is installed later, and loaded after ours, over an opaque checkpoint`,
  row: ROWS.codex,
  neighbour,
  order: "after",
  async drive(world, launch, withoutNeighbour) {
    await world.print(11, { ...withoutNeighbour, prompt: PROMPT });
    return taskWithCompact(world, launch);
  },
});

export default [
  ...FROM_THE_START,
  overOpaqueCheckpoint("a compactor", VCC),
  overOpaqueCheckpoint("a handler that returns {}", EMPTY_RESULT),
  {
    name: "a handler that returns {} is loaded after ours, on the summary route",
    neighbour: EMPTY_RESULT,
    order: "after",
    drive: taskWithCompact,
  },
];
