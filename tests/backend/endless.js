// Answers that do not end: an error's body, one line, or a run of deltas.

import { setImmediate as yieldToOthers } from "node:timers/promises";

/** Where the fake gives up, so that a client with no limit fails its test and not the machine. */
const MAX_BYTES = 64 << 20;
const WORDS = "and so on ".repeat(6500);

export async function flood(format, request, response) {
  const { endless } = request.fault;
  const sse = (data) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
  const { opening, delta } = format.deltas(WORDS);
  const [status, type, start, chunk] = {
    "error body": [400, "application/json", '{"error":{"message":"', WORDS],
    line: [200, "text/event-stream", 'data: {"text":"', WORDS],
    "run of deltas": [200, "text/event-stream", opening.map(sse).join(""), sse(delta)],
  }[endless];
  response.writeHead(status, { "content-type": type }).write(start);
  for (request.sent = 0; request.sent < MAX_BYTES && !request.closed; request.sent += chunk.length) {
    await new Promise((resolve) => response.write(chunk, resolve));
    await yieldToOthers();
  }
}
