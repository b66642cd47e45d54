// Generated from the forefold-abi crate. Do not edit.

/**
 * The input of every hook.
 */
export type Input = { event: Event, session: Facts, };

/**
 * Small facts about the session. Anything large is asked for.
 */
export type Facts = { id: string, mode: Mode,
/**
 * It has a file.
 */
saved: boolean,
/**
 * Milliseconds since 1970.
 */
now: number,
/**
 * Where settings and logs live. Without it, defaults apply and nothing is written.
 */
agentDir?: string | null, model: Model, thinkingLevel?: string | null,
/**
 * The parts of Pi's settings that bear on compaction.
 */
settings: unknown,
/**
 * The `PI_*` variables that set the threshold.
 */
env: { [key in string]: string },
/**
 * The latest compaction on the branch.
 */
compaction?: Boundary | null,
/**
 * What has been noted on the branch since that compaction.
 */
notes: Array<Note>,
/**
 * By `provider/id`, the latest entry since that compaction that a `keep` ask made.
 */
kept: { [key in string]: string }, cache?: CacheUse | null, witness?: WitnessRef | null,
/**
 * Another Codex compaction extension is loaded.
 */
rival: boolean, };

export type Mode = "tui" | "rpc" | "json" | "print" | "offline";

export type Model = { provider: string, api: string, id: string, baseUrl: string, contextWindow: number, maxTokens: number, cost: Prices,
/**
 * How long the provider keeps a prompt cached after its last use, where that is known.
 */
cacheMs: number | null, };

/**
 * Dollars per million tokens.
 */
export type Prices = { input: number, output: number, cacheRead: number, cacheWrite: number,
/**
 * On a tier: it prices requests with more input than this.
 */
inputTokensAbove?: number | null, tiers?: Array<Prices> | null, };

export type Boundary = { entryId: string, checkpointId?: string | null,
/**
 * It holds history that its summary does not, so a hook that fails over it cancels.
 */
opaque: boolean, };

/**
 * The last request since the latest compaction that the provider answered, cache warming included.
 */
export type CacheUse = {
/**
 * `provider/id`.
 */
model: string, at: number,
/**
 * Its usage shows a read or a write of the cache.
 */
cached: boolean, };

/**
 * The last ordinary request.
 */
export type WitnessRef = {
/**
 * The entry that it ended on.
 */
leafId: string,
/**
 * `provider/id`.
 */
model: string, error?: ProviderError | null,
/**
 * The `Server` header of the model's latest response.
 */
server?: string | null, };

export type ProviderError = { status?: number | null,
/**
 * Response headers, with lower-case names.
 */
headers: { [key in string]: string },
/**
 * The raw body or error event, or failing that the host's error text.
 */
body: string,
/**
 * The host recognises it as "too long".
 */
overflow: boolean, };

/**
 * Records that a provider refused encrypted content, or that the user has put compaction off.
 */
export type Note = {
/**
 * A hash of the refused item and the account that it was refused under.
 */
refused?: string | null, reasoningBefore: number, paused?: boolean | null,
/**
 * After an undo: leave a context of fewer tokens alone.
 */
holdBelow?: number | null, };

export type Event = { "type": "session_before_compact", reason: Reason, focus?: string | null,
/**
 * The host's estimate of the context.
 */
tokens?: number | null,
/**
 * Targets of context edits that will be appended along with the result.
 */
edits?: Array<string> | null, } | { "type": "turn_end", stopReason: string,
/**
 * Every tool of the batch asked to end the run.
 */
terminated: boolean, pendingInput: boolean, } | { "type": "agent_settled", aborted: boolean, } | { "type": "prompting" } | { "type": "wake" } | { "type": "session_start" } | { "type": "session_end" } | { "type": "compacted" } | { "type": "leaving", next: Model, } | { "type": "moved" } | { "type": "message", size: Size,
/**
 * The bytes of earlier messages that a `Watch` let pass without an event.
 */
unreported?: number | null,
/**
 * For a successful reply: the tokens that the provider counted, in and out.
 */
reported?: number | null,
/**
 * Of those, the tokens out.
 */
output?: number | null,
/**
 * For a successful reply with no usage: the size of its request.
 */
request?: Size | null, } | { "type": "turn_starting",
/**
 * The longest that the server has taken to begin an answer outside such a call.
 */
slowestMs: number, } | { "type": "turn_troubled", error?: ProviderError | null, } | { "type": "overruled", by: LastWord,
/**
 * The modules had given a verdict.
 */
answered: boolean, } | { "type": "prepare" } | { "type": "replay", credential?: string | null,
/**
 * The summary as it left the filters, if they changed it.
 */
summary?: string | null, } | { "type": "host_compacted", continuation?: string | null,
/**
 * The user has typed since the ask.
 */
typed: boolean, idle: boolean, } | { "type": "turn_failed" } | { "type": "recall" } & Recall | { "type": "command", args: string, idle: boolean, } | { "type": "suggest", prefix: string, } | { "type": "export" };

export type Reason = "manual" | "threshold" | "overflow" | "boundary";

export type Verdict = { cancel: boolean,
/**
 * Set by the chain: it cancels only because no module could answer.
 */
failed: boolean, compaction?: Compaction | null, };

export type Compaction = { summary: string,
/**
 * `null` keeps nothing.
 */
firstKeptEntryId: string | null, tokensBefore: number, tokensAfter: number, details: unknown, usage: Usage | null, };

/**
 * Tokens and dollars, in Pi's form.
 */
export type Usage = { input: number, output: number, cacheRead: number, cacheWrite: number, totalTokens: number, cost: Cost, };

export type Cost = { input: number, output: number, cacheRead: number, cacheWrite: number, total: number, };

/**
 * The host may skip the coming `turn_end` if every module with that hook says so.
 */
export type Watch = { skipTurnEnd: boolean,
/**
 * Until the next reply, text that adds up to less than this needs no event of its own.
 */
quietBytes: number, };

/**
 * How an ordinary request is to meet a `prepare` call.
 */
export type Overlap = {
/**
 * The call is ending. Wait for that, and then for this long.
 */
settleMs?: number | null,
/**
 * Say so if the answer has not begun within this time.
 */
patienceMs?: number | null, };

export type LastWord = "compaction" | "nothing";

/**
 * How to rewrite each request until the compaction, notes, model or credential change.
 */
export type Replay = {
/**
 * The summary is the first user item of the final payload that holds one of these.
 */
markers: Array<string>,
/**
 * Wire items that go before the summary.
 */
history: unknown[],
/**
 * Wire items that go first in the conversation, with no empty system message after them.
 */
leading: unknown[], keepSummary: boolean,
/**
 * Before any payload filter, move the summary behind the replies and tool results up to this time.
 */
summaryAfter: number,
/**
 * Added to the payload's `betas` along with the history.
 */
betas: Array<string>,
/**
 * Timestamps of the messages after the summary that the history already holds.
 */
absorbed: Array<number>,
/**
 * By call id, the label under which a tool result that has no call is sent as plain input.
 */
orphans: { [key in string]: string },
/**
 * Replies up to this time are sent without their encrypted reasoning.
 */
reasoningBefore: number, };

/**
 * Omit the failed reply, append these, and run the turn again.
 */
export type Retry = { compaction?: Compaction | null, note?: Note | null, };

/**
 * A new session: a checkpoint, then the kept entries. The host adds the header, ids and links.
 */
export type Export = { entries: unknown[], dropped: number, kept: number, tokensBefore: number, tokensAfter: number, };

/**
 * The arguments of the `recall_history` tool.
 */
export type Recall = { query?: string | null, id?: string | null, page?: number | null, role?: string | null, tool?: string | null, path?: string | null, around?: number | null, };

export type Ask = { "type": "outline", leaf: string | null, until: string | null, limit: number, } | { "type": "entries", ids: Array<string>, verbatim: boolean, } | { "type": "ancestor", generation: number, ask: Ask, } | { "type": "witness", from: number, } | { "type": "render_history", before: string | null, } | { "type": "render_sample", messages: unknown[], replay: Replay, } | { "type": "about" } | { "type": "credential" } | { "type": "loadout" } | { "type": "render", messages: unknown[], } | { "type": "endpoint", payload: unknown, } | { "type": "carry",
/**
 * The conversation. A number stands for that item of the witness.
 */
items: unknown[],
/**
 * Numeric fields to set, by JSON pointer.
 */
set: { [key in string]: number },
/**
 * Give up after this long without a byte, or after this many.
 */
silenceMs: number, maxBytes: number,
/**
 * To be set over the host's own.
 */
headers: { [key in string]: string }, } | { "type": "complete", system: string, text: string, maxTokens: number,
/**
 * Give up after this long without a byte, or after this many.
 */
silenceMs: number, maxBytes: number,
/**
 * To be set over the host's own.
 */
headers: { [key in string]: string }, } | { "type": "compact", commit: boolean, } | { "type": "confirm", title: string, text: string, } | { "type": "select", title: string, options: Array<string>, } | { "type": "input", title: string, } | { "type": "editor", title: string, text: string, } | { "type": "amend", compaction: Compaction, over: string, } | { "type": "publish", export: Export, } | { "type": "prepare" } | { "type": "host_compact", continuation: string | null, } | { "type": "append", customType: string, content: string, details: unknown, } | { "type": "host_compact_in_place" } | { "type": "send", text: string, } | { "type": "note", note: Note, } | { "type": "notify", level: Level, text: string, } | { "type": "status", text: string | null, interruptible: boolean, } | { "type": "usage", provider: string, model: string, usage: Usage, } | { "type": "wake", afterMs: number, } | { "type": "keep", model: string, data: object, } | { "type": "transcript_tail", blocks: number, };

export type Sending = {
/**
 * Give up after this long without a byte, or after this many.
 */
silenceMs: number, maxBytes: number,
/**
 * To be set over the host's own.
 */
headers: { [key in string]: string }, };

/**
 * An answer that says more than `null` does.
 */
export type Unanswered = { cannot: Cannot, };

export type Cannot = "credentials" | "no_credentials" | "no_provider" | "other";

export type Level = "info" | "warning";

export type Outcome = "compaction" | "cancel" | "undefined";

export type WitnessPage = {
/**
 * On the first page: the final payload, with its conversation emptied.
 */
fields: unknown,
/**
 * JSON pointer to the conversation. Without one, `items` are Pi messages from before any payload filter.
 */
pointer?: string | null,
/**
 * The key or token that it was sent with.
 */
credential?: string | null,
/**
 * The summary as it left the filters, where replay then put stored items in its place.
 */
displacedSummary?: string | null, items: unknown[], more: boolean, };

/**
 * The prompt and tools that the session recorded, and those in force.
 */
export type Loadout = { recordedPrompt?: string | null, recordedTools: Array<string>, prompt: string, tools: Array<string>, };

export type Endpoint = { url: string, headers: { [key in string]: string }, httpProxy?: string | null, httpsProxy?: string | null, noProxy?: string | null,
/**
 * A PEM file of more trusted roots.
 */
extraCaFile?: string | null, };

export type Carried = {
/**
 * The reply, as a Pi assistant message.
 */
message: unknown, error?: ProviderError | null, timedOut: boolean, oversized: boolean, };

export type Suggestion = { value: string, description: string, };

/**
 * The host, for a bug report.
 */
export type About = {
/**
 * Each a name and a version.
 */
host: string, runtime: string,
/**
 * Ids and paths, in load order.
 */
modules: Array<string>, extensions: Array<string>, };

/**
 * An entry without its content.
 */
export type Outline = { id: string, parentId?: string | null,
/**
 * The role for a message, otherwise the entry's type.
 */
kind: string, size: Size,
/**
 * A compaction's first kept entry, or a context edit's target.
 */
target?: string | null, };

/**
 * How much a message holds. UTF-8 bytes track tokens across scripts better than characters do.
 */
export type Size = { bytes: number, images: number, };
