// A tool whose output, duration and size the fake model chooses.

import { setTimeout as sleep } from "node:timers/promises";
import { crc32, deflateSync } from "node:zlib";

/** A valid one-pixel PNG, padded with a comment to about `bytes`. */
export function png(bytes) {
  const word = (number) => Buffer.from(number.toString(16).padStart(8, "0"), "hex");
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    chunk("IHDR", Buffer.from("00000001000000010800000000", "hex")),
    chunk("tEXt", Buffer.concat([Buffer.from("pad\0"), Buffer.alloc(bytes, "x")])),
    chunk("IDAT", deflateSync(Buffer.alloc(2))),
    chunk("IEND", Buffer.alloc(0)),
  ]).toString("base64");
}

export default function (pi) {
  pi.registerTool({
    name: "work",
    label: "Work",
    description: "Does one step of work.",
    parameters: { type: "object", properties: { n: { type: "number" } }, additionalProperties: true },
    async execute(_id, { n, bytes = 0, ms = 0, image = 0, filler = "some plain words of output\n", hex = "" }, signal) {
      if (ms) await sleep(ms, undefined, { signal });
      // Text given in hex appears in the output alone, and not in the call.
      const text = `§${n}§\n${Buffer.from(hex, "hex")}\n${filler.repeat(Math.ceil(bytes / Buffer.byteLength(filler)))}`;
      return {
        content: [
          { type: "text", text },
          ...(image ? [{ type: "image", mimeType: "image/png", data: png(image) }] : []),
        ],
      };
    },
  });
  pi.registerCommand("goto", { handler: async (id, ctx) => void (await ctx.navigateTree(id)) });
  pi.registerCommand("again", { handler: (_args, ctx) => ctx.reload() });
}
