//! What a module asks of its host, and the answers. Any ask may be answered with `null`, for "cannot".

use crate::events::{Compaction, Export, Note, ProviderError, Replay, Usage};
use crate::json::compiled_once;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Ask {
    /// Up to `limit` `Outline`s towards the root, from `leaf` or the current one. Ends after `until` or a compaction.
    Outline {
        leaf: Option<String>,
        until: Option<String>,
        limit: usize,
    },
    /// One Pi session entry for each id. Unless `verbatim`, a message may come with its text and calls alone.
    Entries {
        ids: Vec<String>,
        verbatim: bool,
    },
    /// An `outline` or `entries` ask about the session that this one came from (1), or that that came from (2), and so
    /// on. The answer is `null` if there is none, and an empty list if it cannot be read.
    Ancestor {
        generation: usize,
        ask: Box<Ask>,
    },
    /// A `WitnessPage` of the request that was the witness when the call started, from conversation item `from`.
    Witness {
        from: usize,
    },
    /// Render the persisted context, up to entry `before`, as this call's witness. Answered with `true`.
    RenderHistory {
        before: Option<String>,
    },
    /// Render these Pi messages, rewritten by this plan, as this call's witness. Answered with `true`.
    RenderSample {
        #[cfg_attr(test, ts(type = "unknown[]"))]
        messages: Vec<Value>,
        replay: Replay,
    },
    /// Answered with the `About`.
    About,
    /// Answered with the key or token that the next request would be sent with.
    Credential,
    /// Answered with the `Loadout`.
    Loadout,
    /// These Pi messages as conversation items of the witness's wire format.
    Render {
        #[cfg_attr(test, ts(type = "unknown[]"))]
        messages: Vec<Value>,
    },
    /// The `Endpoint` that this payload would go to now. Nothing is sent.
    Endpoint {
        #[cfg_attr(test, ts(type = "unknown"))]
        payload: Value,
    },
    /// Send the witness again, apart from the session's own connection. Answered with a `Carried`.
    Carry {
        /// The conversation. A number stands for that item of the witness.
        #[cfg_attr(test, ts(type = "unknown[]"))]
        items: Vec<Value>,
        /// Numeric fields to set, by JSON pointer.
        set: BTreeMap<String, u64>,
        #[serde(flatten)]
        sending: Sending,
    },
    /// Send one message to the witness's model, with no tools and no thinking. Answered with a `Carried`.
    Complete {
        #[serde(flatten)]
        completion: Completion,
        #[serde(flatten)]
        sending: Sending,
    },
    /// Run the `session_before_compact` chain with reason `boundary`. Answered with an `Outcome`.
    Compact {
        commit: bool,
    },
    /// Answered with a boolean.
    Confirm {
        title: String,
        text: String,
    },
    /// Answered with the chosen option.
    Select {
        title: String,
        options: Vec<String>,
    },
    /// Answered with the typed text.
    Input {
        title: String,
    },
    /// Answered with the text as the user left it.
    Editor {
        title: String,
        text: String,
    },
    /// Append this compaction now, if entry `over` is still the latest one. Answered with a boolean.
    Amend {
        compaction: Compaction,
        over: String,
    },
    /// Write a new session beside this one. Answered with its path.
    Publish {
        export: Export,
    },

    // The rest expect no answer.
    /// Start a `prepare` event in the background.
    Prepare,
    /// Start the host's own compaction. After success, send `continuation` unless the user has typed since.
    HostCompact {
        continuation: Option<String>,
    },
    /// Add this hidden message to the session, between turns, and start none.
    Append {
        custom_type: String,
        content: String,
        #[cfg_attr(test, ts(type = "unknown"))]
        details: Value,
    },
    /// Have the host run its own compaction between these two turns, with no abort.
    HostCompactInPlace,
    /// Start a turn with this hidden message.
    Send {
        text: String,
    },
    /// Append this to the session.
    Note {
        note: Note,
    },
    Notify {
        level: Level,
        text: String,
    },
    /// Footer text. With `interruptible`, any key cancels the call until it ends.
    Status {
        text: Option<String>,
        interruptible: bool,
    },
    /// Add usage that no compaction entry will carry to the session's totals.
    Usage {
        provider: String,
        model: String,
        usage: Usage,
    },
    /// Send a `wake` event after this long, in place of any that is pending.
    Wake {
        after_ms: u64,
    },
    /// Append an entry that holds `data` and this `model`, and that is no part of the context.
    Keep {
        model: String,
        #[cfg_attr(test, ts(type = "object"))]
        data: Value,
    },
    /// After each compaction, keep this many rendered blocks above its summary.
    TranscriptTail {
        blocks: u64,
    },
}

compiled_once!(Ask);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", default)]
pub struct Sending {
    /// Give up after this long without a byte, or after this many.
    pub silence_ms: u64,
    pub max_bytes: usize,
    /// To be set over the host's own.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Completion {
    pub system: String,
    pub text: String,
    pub max_tokens: u64,
}

/// An answer that says more than `null` does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Unanswered {
    pub cannot: Cannot,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Cannot {
    /// Getting them failed.
    Credentials,
    /// None are set up for the model.
    NoCredentials,
    /// The host no longer has the model's provider.
    NoProvider,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Compaction,
    Cancel,
    Undefined,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct WitnessPage {
    /// On the first page: the final payload, with its conversation emptied.
    #[cfg_attr(test, ts(type = "unknown"))]
    pub fields: Value,
    /// JSON pointer to the conversation. Without one, `items` are Pi messages from before any payload filter.
    pub pointer: Option<String>,
    /// The key or token that it was sent with.
    pub credential: Option<String>,
    /// The summary as it left the filters, where replay then put stored items in its place.
    pub displaced_summary: Option<String>,
    #[cfg_attr(test, ts(type = "unknown[]"))]
    pub items: Vec<Box<RawValue>>,
    pub more: bool,
}

/// The host, for a bug report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct About {
    /// Each a name and a version.
    pub host: String,
    pub runtime: String,
    /// Ids and paths, in load order.
    pub modules: Vec<String>,
    pub extensions: Vec<String>,
}

/// The prompt and tools that the session recorded, and those in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Loadout {
    pub recorded_prompt: Option<String>,
    pub recorded_tools: Vec<String>,
    pub prompt: String,
    pub tools: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Option<String>,
    /// A PEM file of more trusted roots.
    pub extra_ca_file: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Carried {
    /// The reply, as a Pi assistant message.
    #[cfg_attr(test, ts(type = "unknown"))]
    pub message: Value,
    pub error: Option<ProviderError>,
    pub timed_out: bool,
    pub oversized: bool,
}
