// Runs one task under some quirks, and measures how it went.
//
// A quirk has a `name` and any of:
//   row, limits, settings, forefold, backend   as for a world; the default model is on chat completions
//   fault(request, backend)                    the backend's fault for a request
//   neighbour, order                           another extension, and whether it loads before or after ours
//   prepare(world)                             runs before Pi starts
//   drive(world, launch, withoutNeighbour)     replaces the usual task, which is one prompt in print mode
//   expect(world)                              further assertions on the run with Forefold
//   tolerated                                  the violations that the quirk itself brings about
//   stumpsPi                                   Pi alone does not finish

import { SECRET } from "../extensions/redactor.js";
import { beside } from "./neighbours.js";
import { ROWS } from "./providers.js";
import { hex, range, TINY, testExtension, World } from "./world.js";

export const CALLS = 20;
export const PROMPT = `Do the work. The key is ${SECRET}.`;

export const refusal = (status, message, more) => ({ status, body: { error: { message, ...more } } });
/** Whether this is a request for a summary that repeats the conversation, rather than quoting it as text. */
export const repeatsConversation = ({ kind, isTranscript }) => kind === "summary" && !isTranscript;

const usualTask = (world, launch) => world.print(CALLS, { ...launch, prompt: PROMPT, mayFail: true });

/** A task in which the user also compacts by hand, straight after a prompt that needed no tool. */
export async function taskWithCompact(world, launch) {
  const pi = world.rpc(launch);
  await pi.work(4, PROMPT);
  await pi.work(0);
  await pi.send("compact");
  await pi.work(12);
  return { code: await pi.quit(), stderr: pi.stderr + pi.notices.join("\n") };
}

function measure({ requests, turns, compactions, violations }, tolerated, code) {
  const lost = ({ known, issued }) => range(issued).filter((mark) => !known.includes(mark)).length;
  // A neighbour answers for its own requests.
  const ours = requests.filter(({ author }) => author !== "neighbour");
  return {
    finished: code === 0 && turns.at(-1)?.endsTask === true,
    lost: Math.max(0, ...turns.filter(({ known, refused }) => known && !refused).map(lost)),
    leaks: ours.filter(({ text }) => text.includes(SECRET)).length,
    failed: ours.filter(({ refused, fault }) => refused || fault).length,
    jobs: compactions.filter(({ author }) => author !== "neighbour").length,
    violations: [...new Set(violations)].filter((violation) => !tolerated?.test(violation)),
  };
}

/** One line for a failure's message: each request's kind and size, and what became of it. */
function trace({ requests }) {
  const fate = ({ refused, fault, closedEarly }) => refused ?? (closedEarly ? "closed" : fault && "fault");
  const one = (request) => [request.isTranscript ? "transcript" : request.kind, request.tokens, fate(request)];
  return requests.map((request) => one(request).filter(Boolean).join(":")).join(" ");
}

/** `ours` is the extensions under test: Forefold, or none. */
export async function trial(t, quirks, ours) {
  const merged = (key) => Object.assign({}, TINY[key], ...quirks.map((quirk) => quirk[key]));
  const { row = ROWS.chat, neighbour, order, forefold, drive = usualTask, tolerated } = Object.assign({}, ...quirks);
  const world = await World.create(undefined, {
    limits: merged("limits"),
    settings: { ...merged("settings"), ...neighbour?.settings },
    backend: merged("backend"),
    forefold,
  });
  t.after(() => world.close());
  const { backend } = world;
  backend.work = { ...backend.work, hex: hex(SECRET) };
  backend.fault = (request) => quirks.map(({ fault }) => fault?.(request, backend)).find(Boolean);
  for (const { prepare } of quirks) prepare?.(world);

  const launch = (extensions) => ({ row, env: neighbour?.env, extensions: [...extensions, testExtension("redactor")] });
  const { code, stderr } = await drive(world, launch(neighbour ? beside(neighbour, order, ours) : ours), launch(ours));
  return { ...measure(backend, tolerated, code), world, story: `${trace(backend)}\n${stderr}` };
}
