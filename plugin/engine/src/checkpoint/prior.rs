//! The compaction that a branch has already, and the context that follows it.

use super::binding::Reader;
use super::{Author, Checkpoint, KIND, Narrative, Opaque, predecessor};
use crate::transcript::branch::{self, Branch};
use forefold_abi::entries::{self, Slot};
use forefold_abi::events::{Boundary, Note};
use forefold_abi::json::Loose;
use serde_json::Value;

/// The latest compaction on a branch, whoever wrote it.
#[derive(Clone, Debug, Default)]
pub struct Prior {
    pub checkpoint: Checkpoint,
    pub author: Author,
    pub summary: String,
    /// When it was committed, in milliseconds since 1970.
    pub time: u64,
}

impl Prior {
    /// `None` if the host cannot give the entry.
    pub async fn load(session: &dyn Branch, boundary: Option<&Boundary>, notes: &[Note]) -> Option<Self> {
        let entry = match boundary {
            Some(boundary) => branch::entry(session, &boundary.entry_id).await?,
            None => Value::Null,
        };
        Some(Self::read(&entry, notes))
    }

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
        Self {
            checkpoint,
            author,
            summary: entry.text("summary").into(),
            time: entries::millis(entry).unwrap_or(0).unsigned_abs(),
        }
    }

    pub fn opaque_for(&self, reader: &Reader) -> Option<&Opaque> {
        self.checkpoint.opaque.iter().rev().find(|opaque| opaque.is_for(reader))
    }

    /// What a `Note` holds to say that this reader's item was refused.
    pub fn refusal(&self, reader: &Reader) -> Option<String> {
        self.opaque_for(reader).map(|opaque| format!("{}:{}", opaque.sha256, reader.account_hash(&opaque.sha256)))
    }
}

/// The messages of a context, and the compaction that they follow.
#[derive(Default)]
pub struct Context {
    pub slots: Vec<Slot>,
    pub prior: Prior,
    /// No cut may fall before this slot, since the prior item already holds those.
    pub first_cut: usize,
    /// Estimated tokens of the prior summary.
    pub summary_tokens: u64,
}

impl Context {
    pub async fn load(session: &dyn Branch, leaf: Option<String>, notes: &[Note]) -> Option<Self> {
        let mut slots = branch::context(session, leaf).await?;
        if slots.first().is_none_or(|slot| slot.entry.kind != "compaction") {
            return Some(Self { slots, ..Self::default() });
        }
        let compaction = slots.remove(0).entry;
        let prior = Prior::read(&branch::entry(session, &compaction.id).await?, notes);
        let kept = slots.iter().take_while(|slot| slot.entry.parent_id.as_ref() != Some(&compaction.id)).count();
        let first_cut = if prior.author == (Author::Predecessor { holds_kept: true }) { kept } else { 0 };
        Some(Self { slots, prior, first_cut, summary_tokens: compaction.size.tokens() })
    }

    pub fn cut_keeping(&self, tokens: u64) -> usize {
        self.first_cut + branch::cut_keeping(&self.slots[self.first_cut..], tokens)
    }
}
