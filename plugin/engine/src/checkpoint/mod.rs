//! The `details` of a compaction entry. The format is described in `docs/checkpoint.md`.

pub mod amend;
pub mod binding;
pub mod contents;
mod predecessor;
pub mod prior;
pub mod replay;

use crate::memory::{Budget, Memory, digest, recall::Seen};
use crate::text::fingerprint;
use crate::transcript::screen::Screened;
use crate::wire::items;
use binding::{Binding, Reader};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const KIND: &str = "forefold";
const VERSION: u32 = 1;
const MAX_HISTORY_BYTES: usize = 8 * 1024 * 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoint {
    kind: String,
    version: u32,
    /// Also in the summary, which is how replay finds its place.
    pub id: String,
    pub method: String,
    /// At most one for each reader.
    pub opaque: Vec<Opaque>,
    pub narrative: Option<Narrative>,
    #[serde(flatten)]
    pub memory: Memory,
    pub seen: Option<Seen>,
    pub reasoning_before: u64,
    /// The `details` of an earlier checkpoint that this version cannot read.
    pub unreadable: Option<Value>,
    pub stats: Stats,
}

/// What a new checkpoint is made of. All of its text has been screened.
pub struct Draft {
    pub method: String,
    pub opaque: Vec<Opaque>,
    pub narrative: Option<Narrative<Screened>>,
    pub memory: Screened<Memory>,
    pub seen: Option<Seen>,
    pub reasoning_before: u64,
    pub unreadable: Option<Value>,
}

/// A provider's own compaction result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Opaque {
    history: Vec<Value>,
    sha256: String,
    binding: Binding,
    /// It covers all that the checkpoint does, so it takes the summary's place rather than going before it.
    pub complete: bool,
    /// The narrative covers all that it holds, so it need not be carried to another reader.
    pub summarized: bool,
    /// Its reader has written the narrative from it. It is still carried, since it may hold more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retold: bool,
    /// It was handed on by an earlier checkpoint, so its words are in the summary, where they were screened again.
    bare: bool,
    /// Hashes of the accounts under which the provider refused it.
    refused: Vec<String>,
}

/// A summary written by a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Narrative<Text = String> {
    pub text: Text,
    /// Every opaque item of the checkpoint already holds it.
    pub absorbed: bool,
    /// The kind of model that it was begun for. While another kind is at work it is kept up to date, for the return.
    pub begun_for: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stats {
    pub freed_tokens: u64,
    pub took_ms: u64,
    pub waited_ms: u64,
    pub requests: u32,
    /// The user asked for it.
    pub manual: bool,
}

/// Who wrote a compaction entry.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Author {
    /// Pi, or an extension that writes plain summaries; also no compaction at all.
    #[default]
    Plain,
    Forefold,
    /// `pi-codex-compact`. Its first format puts the kept messages inside the item too.
    Predecessor {
        holds_kept: bool,
    },
    Unreadable,
}

fn history_fingerprint(history: &[Value]) -> Option<String> {
    let mut history = Value::from(history);
    // JavaScript reorders keys that look like numbers.
    history.sort_all_objects();
    Some(history.to_string()).filter(|json| json.len() <= MAX_HISTORY_BYTES).map(|json| fingerprint(&[&json]))
}

impl Opaque {
    /// `None` if it is too large to store.
    pub fn new(history: Screened<Vec<Value>>, reader: &Reader) -> Option<Self> {
        Self::bound(history.into_inner(), |salt| reader.binding(salt))
    }

    fn bound(history: Vec<Value>, bind: impl FnOnce(&str) -> Binding) -> Option<Self> {
        let sha256 = history_fingerprint(&history)?;
        Some(Self { binding: bind(&sha256), history, sha256, complete: true, ..Self::default() })
    }

    /// As a later checkpoint keeps it, to go before that one's summary.
    pub fn handed_on(&self) -> Self {
        Self { complete: false, bare: true, ..self.clone() }
    }

    /// The wire items to replay: the provider's result, and the user's words beside it.
    pub fn history(&self) -> &[Value] {
        self.result().filter(|_| self.bare).map_or(&self.history, std::slice::from_ref)
    }

    /// The provider's result alone.
    pub fn result(&self) -> Option<&Value> {
        self.history.iter().find(|item| items::kind(item) != items::Kind::Input)
    }

    /// False for a block that is only a signed copy of the narrative.
    pub fn is_encrypted(&self) -> bool {
        self.history.iter().any(items::is_opaque)
    }

    pub fn is_for(&self, reader: &Reader) -> bool {
        reader.may_read(&self.binding, &self.sha256) && !self.refused.contains(&reader.account_hash(&self.sha256))
    }

    /// It holds history that no summary has, and the account that made it has not been refused it.
    pub fn is_irreplaceable(&self) -> bool {
        !self.summarized && self.binding.account.as_ref().is_none_or(|issuer| !self.refused.contains(issuer))
    }
}

impl From<Draft> for Checkpoint {
    fn from(Draft { method, opaque, narrative, memory, seen, reasoning_before, unreadable }: Draft) -> Self {
        let narrative = narrative.map(|Narrative { text, absorbed, begun_for }| Narrative {
            text: text.into_inner(),
            absorbed,
            begun_for,
        });
        Self {
            kind: KIND.into(),
            version: VERSION,
            id: format!("{KIND}-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]),
            method,
            opaque,
            narrative,
            memory: memory.into_inner(),
            seen,
            reasoning_before,
            unreadable,
            stats: Stats::default(),
        }
    }
}

impl Checkpoint {
    pub fn parse(details: &Value) -> Option<Self> {
        let checkpoint = Self::deserialize(details).ok()?;
        let intact = |opaque: &Opaque| history_fingerprint(&opaque.history).as_ref() == Some(&opaque.sha256);
        let known = checkpoint.kind == KIND && checkpoint.version == VERSION && !checkpoint.id.is_empty();
        (known && checkpoint.opaque.iter().all(intact)).then_some(checkpoint)
    }

    fn heading(&self) -> String {
        format!("Checkpoint {}.\n\n", self.id)
    }

    /// The entry's `summary`: all that a reader without the opaque item gets.
    pub fn summary(&self, budget: Budget) -> String {
        let mut summary = self.heading();
        if self.unreadable.is_some() {
            summary += "Still earlier history is in an encrypted checkpoint that cannot be read here.\n\n";
        }
        if let Some(Narrative { text, .. }) = &self.narrative {
            summary += "## Summary of earlier work, written by a model (not the user's words)\n\n";
            summary += &digest::inert(text);
            summary += "\n\n";
        }
        let digest = budget.digest.saturating_sub(summary.len()).max(budget.digest / 2);
        summary + &self.memory.render(Budget { digest, ..budget })
    }
}
