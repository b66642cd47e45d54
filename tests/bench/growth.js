// 500 compactions with images in the history.

import { png } from "../extensions/work.js";
import { filler } from "../support/sessions.js";
import { World } from "../support/world.js";
import { median, megabytes, readStopwatch, TIMED } from "./measure.js";

export default async function () {
  const settings = { "preemptive-compaction": { thresholdTokens: 12_000 } };
  const world = await World.create(undefined, {
    settings,
    backend: { keepBodies: false, work: { bytes: 6000, image: 20_000, ms: 10 } },
  });
  const pi = world.rpc({ extensions: [TIMED], env: { NODE_OPTIONS: "--expose-gc" } });
  const images = [{ type: "image", mimeType: "image/png", data: png(20_000) }];
  const rows = [];
  for (const count of [100, 200, 300, 400, 500]) {
    while (pi.events.filter(({ entry }) => entry?.type === "compaction").length < count)
      await pi.work(6, `Look at ${world.backend.issued}. ${filler(600)}`, { images });
    const sizes = world.checkpoints.slice(-20).map((entry) => JSON.stringify(entry).length);
    rows.push({
      Compactions: count,
      "Bytes in each": median(sizes),
      "Pi's memory outside V8": megabytes((await readStopwatch(pi)).nativeBytes),
    });
  }
  world.assertNothingLost();
  world.close();
  return rows;
}
