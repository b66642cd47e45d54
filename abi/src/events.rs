//! What a host tells a module, and what a module's call results in.

use crate::entries::Size;
use crate::json::{compiled_once, count, number, optional_count};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// The input of every hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Input {
    pub event: Event,
    pub session: Facts,
}

compiled_once!(Input);

/// Small facts about the session. Anything large is asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Facts {
    pub id: String,
    pub mode: Mode,
    /// It has a file.
    pub saved: bool,
    /// Milliseconds since 1970.
    pub now: u64,
    /// Where settings and logs live. Without it, defaults apply and nothing is written.
    pub agent_dir: Option<String>,
    pub model: Model,
    pub thinking_level: Option<String>,
    /// The parts of Pi's settings that bear on compaction.
    #[cfg_attr(test, ts(type = "unknown"))]
    pub settings: Value,
    /// The `PI_*` variables that set the threshold.
    pub env: BTreeMap<String, String>,
    /// The latest compaction on the branch.
    pub compaction: Option<Boundary>,
    /// What has been noted on the branch since that compaction.
    pub notes: Vec<Note>,
    /// By `provider/id`, the latest entry since that compaction that a `keep` ask made.
    pub kept: BTreeMap<String, String>,
    pub cache: Option<CacheUse>,
    pub witness: Option<WitnessRef>,
    /// Another Codex compaction extension is loaded.
    pub rival: bool,
}

impl Facts {
    /// The witness, if it was sent to the model that these facts name.
    pub fn own_witness(&self) -> Option<&WitnessRef> {
        self.witness.as_ref().filter(|witness| witness.model == self.model.key())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Tui,
    Rpc,
    Json,
    #[default]
    Print,
    /// No provider can be reached, and the user has consented to reading persisted history.
    Offline,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Model {
    pub provider: String,
    pub api: String,
    pub id: String,
    pub base_url: String,
    #[serde(deserialize_with = "count")]
    pub context_window: u64,
    #[serde(deserialize_with = "count")]
    pub max_tokens: u64,
    pub cost: Prices,
    /// How long the provider keeps a prompt cached after its last use, where that is known.
    #[serde(deserialize_with = "optional_count")]
    pub cache_ms: Option<u64>,
}

impl Model {
    pub fn key(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// Dollars per million tokens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Prices {
    #[serde(deserialize_with = "number")]
    pub input: f64,
    #[serde(deserialize_with = "number")]
    pub output: f64,
    #[serde(deserialize_with = "number")]
    pub cache_read: f64,
    #[serde(deserialize_with = "number")]
    pub cache_write: f64,
    /// On a tier: it prices requests with more input than this.
    #[serde(default, deserialize_with = "optional_count")]
    pub input_tokens_above: Option<u64>,
    pub tiers: Option<Vec<Prices>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Boundary {
    pub entry_id: String,
    pub checkpoint_id: Option<String>,
    /// It holds history that its summary does not, so a hook that fails over it cancels.
    pub opaque: bool,
}

/// The last request since the latest compaction that the provider answered, cache warming included.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct CacheUse {
    /// `provider/id`.
    pub model: String,
    pub at: u64,
    /// Its usage shows a read or a write of the cache.
    pub cached: bool,
}

/// The last ordinary request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct WitnessRef {
    /// The entry that it ended on.
    pub leaf_id: String,
    /// `provider/id`.
    pub model: String,
    pub error: Option<ProviderError>,
    /// The `Server` header of the model's latest response.
    pub server: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct ProviderError {
    pub status: Option<u16>,
    /// Response headers, with lower-case names.
    pub headers: BTreeMap<String, String>,
    /// The raw body or error event, or failing that the host's error text.
    pub body: String,
    /// The host recognises it as "too long".
    pub overflow: bool,
}

/// Records that a provider refused encrypted content, or that the user has put compaction off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Note {
    /// A hash of the refused item and the account that it was refused under.
    pub refused: Option<String>,
    pub reasoning_before: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// After an undo: leave a context of fewer tokens alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_below: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    /// Results in a `Verdict`.
    SessionBeforeCompact {
        reason: Reason,
        focus: Option<String>,
        /// The host's estimate of the context.
        #[serde(default, deserialize_with = "optional_count")]
        tokens: Option<u64>,
        /// Targets of context edits that will be appended along with the result.
        edits: Option<Vec<String>>,
    },
    TurnEnd {
        stop_reason: String,
        /// Every tool of the batch asked to end the run.
        terminated: bool,
        pending_input: bool,
    },
    AgentSettled {
        aborted: bool,
    },
    /// A prompt is about to start a run. A `compact` ask is committed before it goes out.
    Prompting,
    /// The time that a `wake` ask named has come, and no run is under way.
    Wake,
    SessionStart,
    SessionEnd,
    /// The host has appended a compaction, whoever wrote it.
    Compacted,
    /// The user has chosen `next`. The facts name the model that is being left, and the next turn waits for this call.
    Leaving {
        next: Model,
    },
    /// The model or the branch changed.
    Moved,
    /// A message joined the context. Results in a `Watch`.
    Message {
        size: Size,
        /// The bytes of earlier messages that a `Watch` let pass without an event.
        unreported: Option<u32>,
        /// For a successful reply: the tokens that the provider counted, in and out.
        #[serde(default, deserialize_with = "optional_count")]
        reported: Option<u64>,
        /// Of those, the tokens out.
        #[serde(default, deserialize_with = "optional_count")]
        output: Option<u64>,
        /// For a successful reply with no usage: the size of its request.
        request: Option<Size>,
    },
    /// An ordinary request is about to go out during a `prepare` call. Results in an `Overlap`.
    TurnStarting {
        /// The longest that the server has taken to begin an answer outside such a call.
        slowest_ms: u64,
    },
    /// That request has failed, or with no `error` has run out of patience. If this results in an `Overlap`, a failed
    /// one is sent again and nobody is told.
    TurnTroubled {
        error: Option<ProviderError>,
    },
    /// The host's other extensions have had their say on a compaction, and the modules' verdict is not the last word.
    /// Results in `true` if it is to stand all the same.
    Overruled {
        by: LastWord,
        /// The modules had given a verdict.
        answered: bool,
    },
    /// Compact in the background. The call lasts as long as the work.
    Prepare,
    /// A request is about to go out with a new compaction, model or credential. Results in a `Replay`.
    Replay {
        credential: Option<String>,
        /// The summary as it left the filters, if they changed it.
        summary: Option<String>,
    },
    /// A `host_compact` ask has succeeded. A host that sends this leaves its continuation to the modules.
    HostCompacted {
        continuation: Option<String>,
        /// The user has typed since the ask.
        typed: bool,
        idle: bool,
    },
    /// The run is about to end on a provider error. Results in a `Retry`.
    TurnFailed,
    /// The `recall_history` tool. Results in its text.
    Recall(Recall),
    /// A slash command.
    Command {
        args: String,
        idle: bool,
    },
    /// Results in the `Suggestion`s for a command's arguments.
    Suggest {
        prefix: String,
    },
    /// Results in an `Export`, or is undefined if there is nothing to drop.
    Export,
    /// An event of a later version.
    #[serde(other)]
    #[cfg_attr(test, ts(skip))]
    Unknown,
}

/// The arguments of the `recall_history` tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(default)]
pub struct Recall {
    pub query: Option<String>,
    pub id: Option<String>,
    pub page: Option<usize>,
    pub role: Option<String>,
    pub tool: Option<String>,
    pub path: Option<String>,
    pub around: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Manual,
    Threshold,
    Overflow,
    /// A `compact` ask between two turns: answer at once, or cancel.
    Boundary,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(default)]
pub struct Verdict {
    pub cancel: bool,
    /// Set by the chain: it cancels only because no module could answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    pub compaction: Option<Compaction>,
}

impl Verdict {
    pub const CANCEL: Self = Self { cancel: true, failed: false, compaction: None };
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Compaction {
    pub summary: String,
    /// `null` keeps nothing.
    pub first_kept_entry_id: Option<String>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    #[cfg_attr(test, ts(type = "unknown"))]
    pub details: Value,
    pub usage: Option<Usage>,
}

/// Tokens and dollars, in Pi's form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    #[serde(deserialize_with = "count")]
    pub input: u64,
    #[serde(deserialize_with = "count")]
    pub output: u64,
    #[serde(deserialize_with = "count")]
    pub cache_read: u64,
    #[serde(deserialize_with = "count")]
    pub cache_write: u64,
    #[serde(deserialize_with = "count")]
    pub total_tokens: u64,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Cost {
    #[serde(deserialize_with = "number")]
    pub input: f64,
    #[serde(deserialize_with = "number")]
    pub output: f64,
    #[serde(deserialize_with = "number")]
    pub cache_read: f64,
    #[serde(deserialize_with = "number")]
    pub cache_write: f64,
    #[serde(deserialize_with = "number")]
    pub total: f64,
}

/// The host may skip the coming `turn_end` if every module with that hook says so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Watch {
    pub skip_turn_end: bool,
    /// Until the next reply, text that adds up to less than this needs no event of its own.
    pub quiet_bytes: u32,
}

/// How an ordinary request is to meet a `prepare` call.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Overlap {
    /// The call is ending. Wait for that, and then for this long.
    pub settle_ms: Option<u64>,
    /// Say so if the answer has not begun within this time.
    pub patience_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LastWord {
    Compaction,
    /// The host would write its own summary.
    Nothing,
}

/// How to rewrite each request until the compaction, notes, model or credential change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Replay {
    /// The summary is the first user item of the final payload that holds one of these.
    pub markers: Vec<String>,
    /// Wire items that go before the summary.
    #[cfg_attr(test, ts(type = "unknown[]"))]
    pub history: Vec<Value>,
    /// Wire items that go first in the conversation, with no empty system message after them.
    #[cfg_attr(test, ts(type = "unknown[]"))]
    pub leading: Vec<Value>,
    pub keep_summary: bool,
    /// Before any payload filter, move the summary behind the replies and tool results up to this time.
    pub summary_after: u64,
    /// Added to the payload's `betas` along with the history.
    pub betas: Vec<String>,
    /// Timestamps of the messages after the summary that the history already holds.
    pub absorbed: Vec<i64>,
    /// By call id, the label under which a tool result that has no call is sent as plain input.
    pub orphans: BTreeMap<String, String>,
    /// Replies up to this time are sent without their encrypted reasoning.
    pub reasoning_before: u64,
}

/// Omit the failed reply, append these, and run the turn again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(default)]
pub struct Retry {
    pub compaction: Option<Compaction>,
    pub note: Option<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Suggestion {
    pub value: String,
    pub description: String,
}

/// A new session: a checkpoint, then the kept entries. The host adds the header, ids and links.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Export {
    #[cfg_attr(test, ts(type = "unknown[]"))]
    pub entries: Vec<Value>,
    pub dropped: usize,
    pub kept: usize,
    pub tokens_before: u64,
    pub tokens_after: u64,
}
