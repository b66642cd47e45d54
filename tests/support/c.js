import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { codexLogin } from "./providers.js";
import { filler } from "./sessions.js";
import { root } from "./world.js";

/** Compiles a C file of the checkout against the committed header. */
export function compile(source, output, ...flags) {
  execFileSync(
    "cc",
    ["-std=c11", "-Wall", "-Wextra", "-Werror", "-g", "-Iabi/include", source, "-o", output, ...flags],
    { cwd: root },
  );
  return output;
}

/** Writes the event and the answers with which the example C host compacts one tool result of `bytes`. */
export function writeCHostSession(world, bytes) {
  const [request, output] = ["Never touch the billing table.", `§1§\n${filler(bytes)}`];
  const items = [
    { role: "user", content: [{ type: "input_text", text: request }] },
    { type: "function_call", call_id: "call_1", name: "read", arguments: '{"path":"a.txt"}' },
    { type: "function_call_output", call_id: "call_1", output },
  ];
  const { access } = codexLogin("account-a");
  const model = { provider: "openai-codex", api: "openai-codex-responses", id: "gpt-6-sol", contextWindow: 272_000 };
  const witness = { leafId: "e2", model: "openai-codex/gpt-6-sol" };
  const headers = {
    authorization: `Bearer ${access}`,
    "chatgpt-account-id": "account-a",
    originator: "c",
    "content-encoding": "zstd",
  };
  // The host gives one answer for each type of ask, so its branch has a single entry.
  const answers = {
    input: { event: { type: "session_before_compact", reason: "manual" }, session: { id: "c", model, witness } },
    outline: [{ id: "e2", kind: "user", size: { bytes: request.length } }],
    entries: [{ type: "message", message: { role: "user", content: request } }],
    witness: {
      fields: { model: model.id, store: false, stream: true, input: [] },
      pointer: "/input",
      credential: access,
      items,
    },
    endpoint: { url: `${world.backend.url}/codex/responses`, headers },
  };
  for (const [name, answer] of Object.entries(answers)) world.write(`answers/${name}.json`, answer);
  return join(world.home, "answers");
}
