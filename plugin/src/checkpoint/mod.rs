//! The `details` of a compaction entry. The format is described in `docs/checkpoint.md`.

pub(crate) mod binding;
mod predecessor;

use crate::digest::{self, Digest};
use crate::text::fingerprint;
use binding::{Binding, Reader};
use forefold_abi::events::Note;
use forefold_abi::json::Loose;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const KIND: &str = "forefold";
const VERSION: u32 = 1;
pub(crate) const MAX_ITEM_BYTES: usize = 2 * 1024 * 1024;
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
    /// The user's own words, oldest first.
    pub requests: Vec<String>,
    pub digest: Digest,
    pub seen: Option<Seen>,
    pub reasoning_before: u64,
    /// The `details` of an earlier checkpoint that this version cannot read.
    pub unreadable: Option<Value>,
    pub stats: Stats,
}

/// A provider's own compaction result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Opaque {
    /// Wire items, exactly as they are replayed.
    pub history: Vec<Value>,
    pub sha256: String,
    pub binding: Binding,
    /// It covers all that the checkpoint does, so it takes the summary's place rather than going before it.
    pub complete: bool,
    /// The narrative covers all that it holds, so it need not be carried to another reader.
    pub summarized: bool,
    /// Hashes of the accounts under which the provider refused it.
    pub refused: Vec<String>,
}

/// A summary written by a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Narrative {
    pub text: String,
    /// Every opaque item of the checkpoint already holds it.
    pub absorbed: bool,
    /// The kind of model that it was begun for. While another kind is at work it is kept up to date, for the return.
    pub begun_for: Option<String>,
}

/// Entries `first` to `last` of the branch reached the provider unaltered, apart from the `hidden` ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    pub first: String,
    pub last: String,
    pub hidden: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stats {
    pub freed_tokens: u64,
    pub took_ms: u64,
    pub waited_ms: u64,
    pub requests: u32,
}

fn history_fingerprint(history: &[Value]) -> Option<String> {
    let mut history = Value::from(history);
    // JavaScript reorders keys that look like numbers.
    history.sort_all_objects();
    Some(history.to_string()).filter(|json| json.len() <= MAX_HISTORY_BYTES).map(|json| fingerprint(&[&json]))
}

impl Opaque {
    /// `None` if it is too large to store.
    pub fn new(history: Vec<Value>, bind: impl FnOnce(&str) -> Binding) -> Option<Self> {
        let sha256 = history_fingerprint(&history)?;
        Some(Self { binding: bind(&sha256), history, sha256, complete: true, ..Self::default() })
    }

    /// False for a block that is only a signed copy of the narrative.
    pub fn is_encrypted(&self) -> bool {
        self.history.iter().any(crate::remote::wire::is_opaque)
    }

    pub fn is_for(&self, reader: &Reader) -> bool {
        reader.may_read(&self.binding, &self.sha256) && !self.refused.contains(&reader.account_hash(&self.sha256))
    }

    /// Refused even to the account that made it, so there is no one left to carry it for.
    pub fn is_dead(&self) -> bool {
        self.binding.account.as_ref().is_some_and(|issuer| self.refused.contains(issuer))
    }
}

impl Checkpoint {
    pub fn new(method: &str) -> Self {
        let id = format!("forefold-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
        Self { kind: KIND.into(), version: VERSION, id, method: method.into(), ..Self::default() }
    }

    pub fn parse(details: &Value) -> Option<Self> {
        let checkpoint = Self::deserialize(details).ok()?;
        let intact = |opaque: &Opaque| history_fingerprint(&opaque.history).as_ref() == Some(&opaque.sha256);
        let known = checkpoint.kind == KIND && checkpoint.version == VERSION && !checkpoint.id.is_empty();
        (known && checkpoint.opaque.iter().all(intact)).then_some(checkpoint)
    }

    /// The entry's `summary`: all that a reader without the opaque item gets.
    pub fn summary(&self, digest_budget: usize) -> String {
        let mut summary = format!("Checkpoint {}.\n\n", self.id);
        if self.unreadable.is_some() {
            summary += "Still earlier history is in an encrypted checkpoint that cannot be read here.\n\n";
        }
        if let Some(Narrative { text, .. }) = &self.narrative {
            summary += "## Summary of earlier work, written by a model (not the user's words)\n\n";
            summary += &digest::inert(text);
            summary += "\n\n";
        }
        let room = digest_budget.saturating_sub(summary.len()).max(digest_budget / 2);
        summary + &self.digest.render(&self.requests, room)
    }
}

/// The latest compaction on a branch, whoever wrote it.
#[derive(Debug, Default)]
pub struct Prior {
    pub checkpoint: Checkpoint,
    pub(crate) author: Author,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Author {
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

impl Prior {
    pub fn read(entry: &Value, notes: &[Note]) -> Self {
        let details = &entry["details"];
        let known = match details.text("kind") {
            KIND => Some(Checkpoint::parse(details).map(|checkpoint| (checkpoint, Author::Forefold))),
            predecessor::KIND => Some(predecessor::parse(details)),
            _ => None,
        };
        let (mut checkpoint, author) = known.clone().flatten().unwrap_or_else(|| {
            let text = entry.text("summary").trim();
            let narrative = (!text.is_empty()).then(|| Narrative { text: text.into(), ..Narrative::default() });
            let unreadable = known.is_some().then(|| details.clone());
            let author = if unreadable.is_some() { Author::Unreadable } else { Author::Plain };
            (Checkpoint { narrative, unreadable, ..Checkpoint::default() }, author)
        });
        for note in notes {
            checkpoint.reasoning_before = checkpoint.reasoning_before.max(note.reasoning_before);
            let refusal = note.refused.as_ref().and_then(|refusal| refusal.split_once(':'));
            for opaque in &mut checkpoint.opaque {
                opaque.refused.extend(refusal.filter(|(item, _)| *item == opaque.sha256).map(|(_, by)| by.into()));
            }
        }
        Self { checkpoint, author }
    }

    pub(crate) fn opaque_for(&self, reader: &Reader) -> Option<&Opaque> {
        self.checkpoint.opaque.iter().rev().find(|opaque| opaque.is_for(reader))
    }

    /// What a `Note` holds to say that this reader's item was refused.
    pub(crate) fn refusal(&self, reader: &Reader) -> Option<String> {
        self.opaque_for(reader).map(|opaque| format!("{}:{}", opaque.sha256, reader.account_hash(&opaque.sha256)))
    }
}
