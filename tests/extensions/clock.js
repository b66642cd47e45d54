// Stops Pi's clock. Each tool call then takes a fixed time, and `/skip TIME` goes on to that time or to the next long
// timer, whichever comes first. The time is kept in the file `~/clock`, for the backend and for the next process.

import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as settled } from "node:timers/promises";

const TURN_MS = 10_000;
/** Shorter timers run in real time. */
const LONG_MS = 5000;

function stopClock() {
  const file = join(process.env.HOME, "clock");
  const real = { Date, setTimeout, clearTimeout };
  const timers = new Map();
  let now = Number(readFileSync(file, "utf8"));
  // What happens later must have a later time.
  const read = () => ++now;
  globalThis.Date = new Proxy(real.Date, {
    construct: (_, args) => new real.Date(...(args.length ? args : [read()])),
    get: (_, key) => (key === "now" ? read : real.Date[key]),
  });
  globalThis.setTimeout = (action, ms, ...args) => {
    const timer = real.setTimeout(action, ms >= LONG_MS ? 2 ** 30 : ms, ...args);
    if (ms >= LONG_MS) timers.set(timer, { at: now + ms, fire: () => action(...args) });
    return timer;
  };
  globalThis.clearTimeout = (timer) => {
    timers.delete(timer);
    real.clearTimeout(timer);
  };
  return function skip(until) {
    const [timer, due] = [...timers].filter(([, { at }]) => at <= until).sort(([, a], [, b]) => a.at - b.at)[0] ?? [];
    now = Math.max(now, due?.at ?? until);
    // The backend may read it at any moment.
    writeFileSync(`${file}.new`, String(now));
    renameSync(`${file}.new`, file);
    clearTimeout(timer);
    due?.fire();
  };
}

export default function (pi) {
  // It outlives a reload.
  globalThis.skipTo ??= stopClock();
  const requests = [];
  pi.on("tool_result", () => globalThis.skipTo(Date.now() + TURN_MS));
  pi.registerCommand("skip", {
    handler: async (until, { modelRegistry: { runtime } }) => {
      const { streamSimple } = runtime;
      runtime.streamSimple = (...args) => {
        const stream = streamSimple.apply(runtime, args);
        requests.push(stream.result());
        return stream;
      };
      globalThis.skipTo(Number(until));
      await settled();
      runtime.streamSimple = streamSimple;
      await Promise.all(requests.splice(0));
      await settled();
    },
  });
}
