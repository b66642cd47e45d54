//! The compacted entries that may be recalled, in lower case. Built on the first search, and extended after that.

use crate::text::line;
use crate::transcript::branch::{self, Branch};
use crate::transcript::message::{Message, Speaker};
use crate::wire::items::each_leaf;
use foldhash::{HashMap, HashSet};
use forefold_abi::entries::{self, Id, Outline, Slot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const TOOL: &str = "recall_history";

/// Entries `first` to `last` of the branch reached the provider unaltered, apart from the `hidden` ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    pub first: String,
    pub last: String,
    pub hidden: Vec<String>,
}

impl Seen {
    fn recorded_in(details: &Value) -> Option<Self> {
        Self::deserialize(&details["seen"]).ok().filter(|_| details["kind"] == "forefold")
    }
}

pub struct Document {
    pub slot: Slot,
    pub source: String,
    pub lowered: String,
}

#[derive(Default)]
pub struct Index {
    /// Oldest first.
    pub documents: Vec<Document>,
    /// Some history was left out for want of consent.
    pub withheld: bool,
    branch: Vec<Outline>,
    consented: bool,
    /// What each compaction entry recorded.
    records: HashMap<Id, Option<Seen>>,
}

/// Who said it, and what. `None` for what is never recalled.
fn recallable(entry: Value) -> Option<(String, String)> {
    let Message { speaker, mut text, calls } = Message::of(entry)?;
    for call in calls.iter().filter(|call| call.name != TOOL) {
        text += &format!("\n{}:", call.name);
        each_leaf(&call.arguments, &mut |argument| text.extend([" ", argument]));
    }
    let source = match speaker {
        Speaker::User => "user".into(),
        Speaker::Assistant => "assistant".into(),
        Speaker::Shell => "user's shell command".into(),
        Speaker::Tool { name, .. } if name != TOOL => format!("output of {}", line(&name, 60)),
        Speaker::Tool { .. } | Speaker::Other => return None,
    };
    Some((source, text))
}

/// `to_lowercase` is many times slower from the first character that is not ASCII, and few of those have a case.
fn lowered(mut text: String) -> String {
    text.make_ascii_lowercase();
    let has_capitals = |line: &str| !line.is_ascii() && line.chars().any(|c| c.to_lowercase().ne([c]));
    if !text.is_ascii() && text.lines().any(has_capitals) { text.to_lowercase() } else { text }
}

pub async fn originals(session: &dyn Branch, documents: &[&Document]) -> Option<Vec<String>> {
    let slots: Vec<_> = documents.iter().map(|document| &document.slot).collect();
    let mut texts = Vec::new();
    branch::read(session, &slots, false, |_, entry| texts.push(recallable(entry).unwrap_or_default().1)).await?;
    Some(texts)
}

impl Index {
    /// A refresh that fails or is cancelled leaves an empty index, which the next one builds again.
    pub async fn refresh(&mut self, session: &dyn Branch, consented: bool) -> Option<()> {
        let mut index = std::mem::take(self);
        index.extend(session, consented).await?;
        *self = index;
        Some(())
    }

    async fn extend(&mut self, session: &dyn Branch, consented: bool) -> Option<()> {
        let known_leaf = self.branch.last().map(|entry| entry.id.clone());
        let walked = branch::walk(session, None, known_leaf.as_deref(), |_| false).await?;
        let extends = known_leaf.is_some() && walked.first().map(|entry| &entry.id) == known_leaf.as_ref();
        let reshaped = walked.iter().skip(1).any(|entry| matches!(entry.kind.as_str(), "compaction" | "context_edit"));
        self.branch.truncate(if extends { self.branch.len() - 1 } else { 0 });
        self.branch.extend(walked);
        if extends && !reshaped && consented == self.consented {
            return Some(());
        }
        self.consented = consented;
        let slots = entries::with_edits(self.branch.clone());
        let unread = |slot: &&Slot| slot.entry.kind == "compaction" && !self.records.contains_key(&slot.entry.id);
        let compactions: Vec<_> = slots.iter().filter(unread).collect();
        let record = |slot: &Slot, entry: Value| {
            self.records.insert(slot.entry.id.clone(), Seen::recorded_in(&entry["details"]));
        };
        branch::read(session, &compactions, false, record).await?;
        let allowed = self.allowed(&slots);

        let key = |slot: &Slot| (slot.entry.id.clone(), slot.edit.clone());
        let mut known: HashMap<_, _> =
            self.documents.drain(..).map(|document| (key(&document.slot), document)).collect();
        let missing: Vec<_> = allowed.iter().copied().filter(|slot| !known.contains_key(&key(slot))).collect();
        let add = |slot: &Slot, entry| {
            let document =
                |(source, text): (_, String)| Document { slot: slot.clone(), source, lowered: lowered(text) };
            known.extend(recallable(entry).map(|found| (key(slot), document(found))));
        };
        branch::read(session, &missing, false, add).await?;
        self.documents = allowed.iter().filter_map(|slot| known.remove(&key(slot))).collect();
        Some(())
    }

    /// The messages before the context that the provider saw unaltered; with consent, also those without a record.
    fn allowed<'a>(&mut self, slots: &'a [Slot]) -> Vec<&'a Slot> {
        let position: HashMap<_, _> = slots.iter().enumerate().map(|(at, slot)| (slot.entry.id.as_str(), at)).collect();
        let (mut recorded, mut hidden, mut context_start) = (vec![false; slots.len()], HashSet::default(), 0);
        for (at, Slot { entry, .. }) in slots.iter().enumerate().filter(|(_, slot)| slot.entry.kind == "compaction") {
            context_start =
                entry.target.as_deref().and_then(|kept| position.get(kept)).map_or(at, |kept| at.min(*kept));
            if let Some(Some(seen)) = self.records.get(&entry.id)
                && let (Some(first), Some(last)) = (position.get(&*seen.first), position.get(&*seen.last))
            {
                (*first..=*last).for_each(|covered| recorded[covered] = true);
                hidden.extend(seen.hidden.iter().map(String::as_str));
            }
        }
        let compacted = slots[..context_start].iter().zip(recorded);
        let candidates: Vec<_> =
            compacted.filter(|(slot, _)| slot.entry.is_message() && !hidden.contains(&*slot.entry.id)).collect();
        self.withheld = !self.consented && candidates.iter().any(|(_, recorded)| !recorded);
        candidates.into_iter().filter(|(_, recorded)| *recorded || self.consented).map(|(slot, _)| slot).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_lower_case_agrees_with_the_slow_one() {
        for text in ["Plain", "§1§ Marked\n数据 X", "Plain\nÜBER ΟΔΟΣ", "ǅ"] {
            assert_eq!(super::lowered(text.into()), text.to_lowercase());
        }
    }
}
