// From starting Pi to its first RPC answer, in turns, so that drift hits all alike.

import { once } from "node:events";
import { range, World } from "../support/world.js";
import { CONTESTANTS, median, time } from "./measure.js";

export default async function () {
  const world = await World.create();
  const times = Object.keys(CONTESTANTS).map(() => []);
  for (const _ of range(41)) {
    for (const [index, extensions] of Object.values(CONTESTANTS).entries()) {
      const started = performance.now();
      const child = world.spawn({ extensions }, "--mode", "rpc");
      child.stdin.write('{"type":"get_state"}\n');
      while (!String(await once(child.stdout, "data")).includes('"response"'));
      times[index].push(performance.now() - started);
      child.kill("SIGKILL");
      await once(child, "close");
    }
  }
  world.close();
  const added = (own) => median(own.map((ms, round) => ms - times[1][round]));
  return Object.keys(CONTESTANTS).map((name, index) => ({
    "": name,
    "Start-up": time(median(times[index])),
    Added: time(added(times[index])),
  }));
}
