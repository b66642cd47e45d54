//! The entries that may be recalled, in lower case. Built on the first search, and extended after that.

use super::document::{Document, Role};
use crate::transcript::branch::{self, Branch};
use foldhash::{HashMap, HashSet};
use forefold_abi::entries::{self, Id, Outline, Slot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// What may be recalled of one session.
#[derive(Default)]
pub struct Shelf {
    /// Oldest first.
    pub documents: Vec<Document>,
    /// The messages that were left out for want of consent.
    pub withheld: usize,
    /// The user's messages on the whole branch.
    pub prompts: usize,
    branch: Vec<Outline>,
    consented: bool,
    /// What each compaction entry recorded.
    records: HashMap<Id, Option<Seen>>,
}

#[derive(Default)]
pub struct Index {
    /// The session's own, then its parent's, and so on.
    pub(super) shelves: Vec<Shelf>,
    /// The session has an ancestor whose file could not be read.
    pub(super) lacks_a_parent: bool,
}

impl Index {
    /// A refresh that fails or is cancelled leaves an empty index, which the next one builds again.
    pub(super) async fn refresh(&mut self, lineage: &[&dyn Branch], consented: bool) -> Option<()> {
        let mut known = std::mem::take(self).shelves.into_iter();
        let mut index = Self::default();
        let mut changed = false;
        for session in lineage {
            let mut shelf = known.next().unwrap_or_default();
            // Only the session itself must be there.
            let Some(reshaped) = shelf.follow(*session).await else { break };
            if shelf.branch.is_empty() && !index.shelves.is_empty() {
                index.lacks_a_parent = true;
                break;
            }
            changed |= reshaped || consented != shelf.consented;
            if changed {
                shelf.fill(*session, consented, &index.shelves).await?;
            }
            index.shelves.push(shelf);
        }
        *self = index;
        (!self.shelves.is_empty()).then_some(())
    }
}

impl Shelf {
    /// Catches up with the branch. Returns true if that may change what can be recalled.
    async fn follow(&mut self, session: &dyn Branch) -> Option<bool> {
        let known_leaf = self.branch.last().map(|entry| entry.id.clone());
        let walked = branch::walk(session, None, known_leaf.as_deref(), |_| false).await?;
        let extends = known_leaf.is_some() && walked.first().map(|entry| &entry.id) == known_leaf.as_ref();
        let new = &walked[usize::from(extends)..];
        let reshaped = new.iter().any(|entry| matches!(entry.kind.as_str(), "compaction" | "context_edit"));
        self.prompts = if extends { self.prompts } else { 0 } + new.iter().filter(|entry| entry.kind == "user").count();
        self.branch.truncate(if extends { self.branch.len() - 1 } else { 0 });
        self.branch.extend(walked);
        Some(reshaped || !extends)
    }

    async fn fill(&mut self, session: &dyn Branch, consented: bool, descendants: &[Shelf]) -> Option<()> {
        self.consented = consented;
        let slots = entries::with_edits(self.branch.clone());
        let unread = |slot: &&Slot| slot.entry.kind == "compaction" && !self.records.contains_key(&slot.entry.id);
        let compactions: Vec<_> = slots.iter().filter(unread).collect();
        let record = |slot: &Slot, entry: Value| {
            self.records.insert(slot.entry.id.clone(), Seen::recorded_in(&entry["details"]));
        };
        branch::read(session, &compactions, false, record).await?;
        let allowed = self.allowed(&slots, descendants);

        let key = |slot: &Slot| (slot.entry.id.clone(), slot.edit.clone());
        let mut known: HashMap<_, _> =
            self.documents.drain(..).map(|document| (key(&document.slot), document)).collect();
        let missing: Vec<_> =
            allowed.iter().map(|at| &slots[*at]).filter(|slot| !known.contains_key(&key(slot))).collect();
        let add = |slot: &Slot, entry| known.extend(Document::of(slot, entry).map(|document| (key(slot), document)));
        branch::read(session, &missing, false, add).await?;

        let count = |prompts: &mut usize, slot: &Slot| {
            *prompts += usize::from(slot.entry.kind == "user");
            Some(*prompts)
        };
        let prompts: Vec<usize> = slots.iter().scan(0, count).collect();
        let placed = |at: &usize| Some(Document { prompt: prompts[*at], ..known.remove(&key(&slots[*at]))? });
        self.documents = allowed.iter().filter_map(placed).collect();
        self.name_results();
        Some(())
    }

    /// Gives each result the path or command of its call, where that may be recalled too.
    fn name_results(&mut self) {
        let mut calls = Vec::new();
        for document in &mut self.documents {
            match (document.role, document.uses.as_mut_slice()) {
                (Role::Assistant, uses) => calls = uses.to_vec(),
                (Role::Tool, [result]) => {
                    let call = calls.iter().find(|call| call.call_id == result.call_id);
                    result.subject = call.map(|call| call.subject.clone()).unwrap_or_default();
                }
                _ => {}
            }
        }
    }

    /// The places of the messages out of context that the provider saw unaltered; with consent, also of those without
    /// a record. All of an ancestor is out of context, but what was copied from it is judged in the copy.
    fn allowed(&mut self, slots: &[Slot], descendants: &[Shelf]) -> Vec<usize> {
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
        let copied: HashSet<_> = descendants.iter().flat_map(|shelf| &shelf.branch).map(|entry| &entry.id).collect();
        let end = if descendants.is_empty() { context_start } else { slots.len() };
        let is_candidate = |at: &usize| {
            let entry = &slots[*at].entry;
            entry.is_message() && !hidden.contains(&*entry.id) && !copied.contains(&entry.id)
        };
        let (allowed, withheld): (Vec<_>, Vec<_>) =
            (0..end).filter(is_candidate).partition(|at| recorded[*at] || self.consented);
        self.withheld = withheld.len();
        allowed
    }
}
