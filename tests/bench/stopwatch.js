// Loads Forefold, and times its handlers, its wrapper of each request, and the event loop's longest pause.

import forefold from "../../host-shim/pi/index.ts";

export default function (pi) {
  let [turns, spent, longestPause, ticker] = [[], 0, 0];
  const timed = (work, sign = 1) =>
    async function (...args) {
      const started = performance.now();
      const result = await work.apply(this, args);
      spent += sign * (performance.now() - started);
      return result;
    };
  const watchPauses = () => {
    let last = performance.now();
    clearInterval(ticker);
    ticker = setInterval(() => {
      longestPause = Math.max(longestPause, performance.now() - last);
      last = performance.now();
    }, 1).unref();
  };

  // Pi's own share of the wrapped call is taken off again, and the wrapped payload hook is added.
  pi.on("session_start", (_event, { modelRegistry: { runtime } }) => {
    const prepare = timed(runtime.prepareRequest, -1);
    runtime.prepareRequest = async (...args) => {
      const prepared = await prepare.apply(runtime, args);
      const streamSimple = (model, context, options) =>
        prepared.provider.streamSimple(model, context, { ...options, onPayload: timed(options.onPayload) });
      return { ...prepared, provider: { ...prepared.provider, streamSimple } };
    };
  });
  forefold({ ...pi, on: (name, handler) => pi.on(name, timed(handler)) });
  pi.on("session_start", (_event, { modelRegistry: { runtime } }) => {
    runtime.prepareRequest = timed(runtime.prepareRequest);
  });

  pi.on("turn_start", () => {
    turns.push(spent);
    spent = 0;
  });
  // Pi itself does next to nothing while it is idle or a tool runs, so a pause there is ours.
  pi.on("agent_settled", () => void setImmediate(watchPauses));
  let toolStarted;
  let toolMs;
  pi.on("tool_call", () => {
    toolStarted = performance.now();
    watchPauses();
  });
  pi.on("tool_result", () => {
    toolMs = performance.now() - toolStarted;
    clearInterval(ticker);
  });
  pi.on("input", () => clearInterval(ticker));
  pi.registerCommand("stopwatch", {
    handler: async (_args, ctx) => {
      globalThis.gc?.();
      const { rss, heapTotal, external } = process.memoryUsage();
      ctx.ui.notify(JSON.stringify({ turns, longestPause, toolMs, nativeBytes: rss - heapTotal - external }));
      clearInterval(ticker);
      [turns, longestPause] = [[], 0];
    },
  });
}
