// The fake backend: HTTP and WebSocket on loopback. The first segment of the path names the provider's profile.
//
// Faults: { status, body, headers } refuses; { drop: "before-headers" | "mid-stream" | "before-final" } hangs up;
// { stall } goes silent; { ms } takes that long; { event } ends a stream with it; { items } sets how many opaque
// items come back; { reply } replaces a summary; { stop } is Anthropic's 200 without a block; { usage } and
// { reportedTokens } set what is reported; { until } ends the wait of { ms } once it holds; { endless } floods.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { zstdDecompressSync } from "node:zlib";
import { WebSocketServer } from "ws";
import * as anthropic from "./anthropic.js";
import { isInFlight } from "./contention.js";
import { flood } from "./endless.js";
import { bedrock, chat, google } from "./plain.js";
import { authorOf, countImages, Provider, Refusal } from "./provider.js";
import * as responses from "./responses.js";

const EXPECTED_REFUSALS =
  /context_length_exceeded|invalid_encrypted_content|signature_invalid|not_found|invalid_value|unsupported|hardened|prefix_mismatch/;

function formatOf(path) {
  if (path.includes("/responses")) return responses;
  if (path.endsWith("/messages")) return anthropic;
  if (path.endsWith("/chat/completions")) return chat;
  return path.endsWith("/converse-stream") ? bedrock : google;
}

export class Backend extends Provider {
  /** Whether requests keep their bodies, which a long run cannot afford. */
  keepBodies = true;
  /** Sent with every HTTP response. */
  headers = {};
  /** Picks a fault for a request that arrives while others are in flight; see contention.js. */
  contention;
  port = 0;
  #server;
  #sockets = new WebSocketServer({ noServer: true });

  static async start(options = {}, create = createServer) {
    const backend = Object.assign(new Backend(), options);
    backend.#server = create((message, response) =>
      backend.#http(message, response).catch((error) => backend.#broke(error, response)),
    );
    backend.#server.on("upgrade", (message, socket, head) => {
      backend.#sockets.handleUpgrade(message, socket, head, (ws) => backend.#webSocket(ws, message));
    });
    await once(backend.#server.listen(backend.port, "127.0.0.1"), "listening");
    backend.url = `${create === createServer ? "http" : "https"}://127.0.0.1:${backend.#server.address().port}`;
    return backend;
  }

  close() {
    for (const socket of this.#sockets.clients) socket.terminate();
    this.#server.closeAllConnections();
    this.#server.close();
  }

  #broke(error, response) {
    if (error.code !== "ECONNRESET") this.violations.push(String(error.stack));
    response?.destroy();
  }

  async #serve(request, out) {
    const format = formatOf(request.path);
    request.profile = request.path.split("/")[1];
    request.kind = format.classify(request);
    request.issued = this.issued;
    Object.assign(request, format.outline(request.body), { images: countImages(request.text) });
    request.author = authorOf(request);
    request.isTranscript = request.kind === "summary" && request.roles.length === 1 && !request.offersTools;
    // Copilot refuses nothing here, but bills each request that says `user` as a prompt.
    if (request.profile === "copilot" && request.author === "plugin" && request.headers["x-initiator"] !== "agent")
      this.violations.push(`${request.kind}: X-Initiator is not agent`);
    const earlier = this.contention ? this.requests.filter(isInFlight) : [];
    this.requests.push(request);
    const collision = earlier.length > 0 && (await this.contention(request, earlier, this.window));
    if (request.closedEarly) return undefined;
    request.fault = collision || (this.fault(request) ?? undefined);
    const tooLarge = request.bytes > this.maxBytes && { status: 413, body: "<html><h1>Too Large</h1></html>" };
    const { status, body, headers, drop, stall, endless } = tooLarge || request.fault || {};
    request.refused = status;
    try {
      if (status) out.refuse(status, body ?? { error: { message: "unavailable" } }, headers);
      else if (endless) await out.flood(format);
      else if (drop === "before-headers") out.drop();
      else if (drop === "mid-stream" || stall) {
        out.raw(": hello\n\n");
        if (drop) out.drop();
        return { leaveOpen: true };
      } else return await format.serve(this, request, out);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      request.refused = error.code;
      if (!EXPECTED_REFUSALS.test(error.code)) this.violations.push(`${request.kind}: ${error.message}`);
      out.refuse(error.status, format.refusal(error, request));
    } finally {
      request.endedAt = performance.now();
      if (!this.keepBodies) Object.assign(request, { body: undefined, text: undefined });
    }
  }

  async #http(message, response) {
    const at = performance.now();
    const raw = await buffer(message);
    const text = String(message.headers["content-encoding"] === "zstd" ? zstdDecompressSync(raw) : raw);
    const path = new URL(message.url, this.url).pathname;
    const request = { at, path, headers: message.headers, text, bytes: text.length, body: JSON.parse(text) };
    response.on("close", () => Object.assign(request, { closed: true, closedEarly: !request.endedAt }));
    response.setHeaders(new Map(Object.entries(this.headers)));
    const write = (data) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(data);
    };
    const refuse = (status, body, headers) => {
      response.writeHead(status, {
        "content-type": typeof body === "string" ? "text/html" : "application/json",
        ...headers,
      });
      response.end(typeof body === "string" ? body : JSON.stringify(body));
    };
    const event = (data) => {
      const awkward = request.kind === "trigger" && !this.plain;
      const block = `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
      const parts = awkward ? block.replaceAll("\n", "\r\n").split(/(?<=\r)/) : [block];
      parts.forEach(write);
    };
    const drop = () => response.socket?.end();
    const json = (body) => refuse(200, body);
    const out = { event, raw: write, refuse, json, drop, flood: (format) => flood(format, request, response) };
    const result = await this.#serve(request, out);
    if (!result?.leaveOpen && !request.fault?.drop) response.end();
  }

  #webSocket(socket, { url, headers }) {
    const conversations = new Map();
    const event = (data) => socket.send(JSON.stringify(data));
    const out = {
      event,
      raw() {},
      drop: () => socket.terminate(),
      refuse: (status, body) => event({ type: "error", status, error: body.error }),
    };
    socket.on("message", async (frame) => {
      const at = performance.now();
      const { type: _, previous_response_id: previous, ...body } = JSON.parse(frame);
      if (previous && !conversations.has(previous))
        return out.refuse(400, { error: { code: "previous_response_not_found" } });
      if (previous) body.input = [...conversations.get(previous), ...body.input];
      const text = this.keepBodies ? JSON.stringify(body) : "";
      const request = {
        at,
        path: url,
        headers,
        body,
        text,
        bytes: frame.length,
        socket: true,
        delta: Boolean(previous),
      };
      const result = await this.#serve(request, out).catch((error) => this.#broke(error));
      conversations.clear();
      if (result?.id) conversations.set(result.id, [...body.input, ...result.output.map(asInput)]);
    });
  }
}

/** An output item as a client sends it back. */
function asInput(item) {
  if (item.type !== "message") return item;
  const { type, role, content, status, id } = item;
  return { type, role, content, status, id };
}
