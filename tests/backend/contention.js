// What a server that cannot serve two requests at once does with the second. Each is a value for `contention`.

import { setTimeout as sleep } from "node:timers/promises";
import { countTokens } from "./provider.js";

/** A connection that was closed before a request was sent may still be seen to close after it. */
const CLOSE_LAG_MS = 100;
const QUEUE_PATIENCE_MS = 3000;

export const isInFlight = ({ endedAt, closed, refused }) => !(endedAt || closed || refused);

async function stillInFlightAfter(ms, requests) {
  const deadline = performance.now() + ms;
  while (requests.some(isInFlight) && performance.now() < deadline) await sleep(5);
  return requests.filter(isInFlight);
}

export const refusesSecond = (fault) => async (request, earlier) => {
  request.collided = (await stillInFlightAfter(CLOSE_LAG_MS, earlier)).length > 0;
  return request.collided ? fault : undefined;
};

/** The slots share one window, and when it overflows all of them fail. */
export const sharesWindow = (fault) => async (request, earlier, window) => {
  const rivals = await stillInFlightAfter(CLOSE_LAG_MS, earlier);
  const tokens = [request, ...rivals].reduce((total, { text }) => total + countTokens(text), 0);
  request.collided = rivals.length > 0 && tokens > window;
  if (!request.collided) return undefined;
  for (const rival of rivals) rival.fault = { ...(fault.status ? { event: fault.body } : fault), ms: 0 };
  return fault;
};

/** First come, first served. A request that is still behind another after a while is `keptWaiting`. */
export async function queues(request, earlier) {
  const ahead = await stillInFlightAfter(QUEUE_PATIENCE_MS, earlier);
  request.keptWaiting = ahead.length > 0;
  for (const rival of ahead) rival.fault = { ...rival.fault, ms: 0 };
  await stillInFlightAfter(QUEUE_PATIENCE_MS, ahead);
}
