// A world with a model's real limits and prices, a backend that bills, and a clock that only the test moves.

import { join } from "node:path";
import { calculateCost } from "@earendil-works/pi-ai";
import { billing } from "../backend/billing.js";
import { until } from "./rpc.js";
import { root, World } from "./world.js";

const CLOCK = join(root, "tests/extensions/clock.js");

export class BilledWorld {
  /** `row` names the model; the other options are a world's. */
  static async create(t, { row, extensions = [root], backend, ...options }) {
    const billed = Object.assign(new BilledWorld(), { row, extensions });
    const bills = { ...billing(() => billed.now), keepBodies: false, window: Number.POSITIVE_INFINITY };
    // However busy the machine is, each job ends within the turn after its start.
    const script = async (request) => {
      await billed.#jobEnded();
      return backend?.script?.(request);
    };
    billed.world = await World.create(t, { limits: {}, ...options, backend: { ...bills, ...backend, script } });
    billed.world.write("clock", String(Date.now()));
    await billed.start();
    return billed;
  }

  async start(row = this.row) {
    this.pi = this.world.rpc({ row, extensions: [CLOCK, ...this.extensions] });
    this.pi.patienceMs = 600_000;
    this.model = (await this.pi.send("get_state")).data.model;
    this.world.backend.window = this.model.contextWindow;
  }

  get now() {
    return Number(this.world.read("clock"));
  }

  #jobEnded() {
    return until(() => !this.pi.events.findLast(({ method }) => method === "setStatus")?.statusText, "the job");
  }

  /** Lets time pass, with all that Pi and Forefold do in it. */
  async away(minutes) {
    const end = this.now + minutes * 60_000;
    await this.#jobEnded();
    while (this.now < end) {
      await this.pi.command(`/skip ${end}`);
      await this.#jobEnded();
    }
  }

  /** What the backend has charged for these requests, at Pi's list prices. */
  dollars(requests = this.world.backend.requests) {
    const cost = ({ billed }) => (billed ? calculateCost(this.model, { ...billed, cost: {} }).total : 0);
    return requests.reduce((total, request) => total + cost(request), 0);
  }
}
