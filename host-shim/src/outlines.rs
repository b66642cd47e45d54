//! A branch without its content, as `outline` asks read it.

use foldhash::HashMap;
use forefold_abi::entries::{Id, Outline};

#[derive(Default)]
pub struct Outlines {
    /// Oldest first.
    entries: Vec<Outline>,
    positions: HashMap<Id, usize>,
}

impl Outlines {
    pub fn leaf(&self) -> Option<Id> {
        self.entries.last().map(|entry| entry.id.clone())
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// Makes the entry a child of the leaf.
    pub fn append(&mut self, entry: Outline) {
        self.positions.insert(entry.id.clone(), self.entries.len());
        self.entries.push(Outline { parent_id: self.leaf(), ..entry });
    }

    /// The answer to an `outline` ask, as JSON.
    pub fn page(&self, leaf: Option<&str>, until: Option<&str>, limit: usize) -> Option<String> {
        let end = leaf.map_or(Some(self.entries.len()), |leaf| Some(self.position(leaf)? + 1))?;
        let page = self.entries[..end].iter().rev().take(limit);
        let last = page.clone().position(|entry| entry.kind == "compaction" || Some(&*entry.id) == until);
        serde_json::to_string(&page.take(last.map_or(limit, |last| last + 1)).collect::<Vec<_>>()).ok()
    }
}
