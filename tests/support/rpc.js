// Drives a Pi process in RPC mode.

import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export async function until(condition, what = String(condition), ms = 60_000) {
  for (const deadline = Date.now() + ms; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${what}`);
}

export class Rpc {
  events = [];
  /** The error of each failed reply that a client was shown. */
  errors = [];
  /** Answers a dialog's request, or leaves it open. */
  dialog = () => undefined;
  patienceMs = 60_000;
  #requests = 0;

  constructor(child, backend) {
    Object.assign(this, { child, backend, stderr: "", exited: once(child, "close") });
    child.stdin.on("error", () => {});
    child.stderr.on("data", (data) => (this.stderr += data));
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (line.startsWith('{"type":"message_end"') && line.includes('"stopReason":"error"') && line.endsWith("}"))
        this.errors.push(JSON.parse(line).message.errorMessage);
      if (/^\{"type":"(message_|tool_execution|agent_end|turn_)/.test(line) || !line.endsWith("}")) return;
      const event = JSON.parse(line);
      if (event.entry) event.entry = { type: event.entry.type };
      this.events.push(event);
      const answer = /select|input|confirm|editor/.test(event.method) && this.dialog(event);
      if (answer) child.stdin.write(`${JSON.stringify({ type: "extension_ui_response", id: event.id, ...answer })}\n`);
    });
  }

  #until(condition, what) {
    return until(
      () => {
        const value = condition();
        if (!value && (this.child.exitCode ?? this.child.signalCode) !== null)
          throw new Error(`Pi exited: ${this.stderr}`);
        return value;
      },
      what,
      this.patienceMs,
    );
  }

  send(type, fields = {}) {
    const id = String(++this.#requests);
    this.child.stdin.write(`${JSON.stringify({ id, type, ...fields })}\n`);
    return this.#until(() => this.events.findLast((event) => event.id === id && event.type === "response"), type);
  }

  count(type) {
    return this.events.filter((event) => event.type === type).length;
  }

  /** Has the model make `calls` tool calls, and waits for the run to settle. */
  async work(calls, message = "Carry on.", more = {}) {
    const settled = this.count("agent_settled");
    this.backend.remaining = calls;
    const response = await this.send("prompt", { message, ...more });
    if (!response.success) throw new Error(response.error);
    await this.#until(() => this.count("agent_settled") > settled, "the run to settle");
  }

  /** Runs a slash command, and returns what it said. */
  async command(message) {
    const before = this.notices.length;
    await this.send("prompt", { message });
    return this.notices.slice(before).join("\n");
  }

  async use({ model }) {
    const [provider, modelId] = model.split("/");
    const response = await this.send("set_model", { provider, modelId });
    if (!response.success) throw new Error(response.error);
  }

  get notices() {
    return this.events.filter(({ method }) => method === "notify").map(({ message }) => message);
  }

  async quit() {
    this.child.stdin.end();
    const [code] = await this.exited;
    return code;
  }
}
