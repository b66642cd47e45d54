//! The sessions that a fork or an export came from. Their files are only read: Pi's own reader would rewrite an old
//! one, and cannot open the very large ones that exports are made from.

use crate::session_file::SessionFile;
use foldhash::HashMap;
use forefold_abi::asks::Ask;
use forefold_abi::entries::{Id, Outline};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

struct Ancestor {
    file: SessionFile,
    positions: HashMap<Id, usize>,
}

#[derive(Default)]
pub struct Ancestors {
    /// The file that the asking session names.
    parent: PathBuf,
    /// The parent first.
    opened: Vec<Ancestor>,
    /// The file of the generation after those, if there is one.
    next: Option<PathBuf>,
}

impl Ancestors {
    /// The answer to an `outline` or `entries` ask about that generation, of which `parent` is the first.
    pub fn answer(&mut self, parent: &Path, generation: usize, ask: &Ask) -> Value {
        if self.parent != parent {
            *self = Self { parent: parent.into(), opened: Vec::new(), next: Some(parent.into()) };
        }
        while self.opened.len() < generation {
            let Some(path) = &self.next else { return Value::Null };
            let Some(file) = path.is_file().then(|| SessionFile::open(path, drop).ok()).flatten() else {
                return json!([]);
            };
            self.next = file.header["parentSession"].as_str().map(Into::into);
            let positions = file.branch.iter().enumerate().map(|(at, entry)| (entry.id.clone(), at)).collect();
            self.opened.push(Ancestor { file, positions });
        }
        match (generation.checked_sub(1).map(|at| &self.opened[at]), ask) {
            (Some(ancestor), Ask::Outline { leaf, until, limit }) => {
                json!(ancestor.outline(leaf.as_deref(), until.as_deref(), *limit))
            }
            (Some(ancestor), Ask::Entries { ids, .. }) => ids.iter().map(|id| ancestor.entry(id)).collect(),
            _ => Value::Null,
        }
    }
}

impl Ancestor {
    fn outline(&self, leaf: Option<&str>, until: Option<&str>, limit: usize) -> Option<Vec<&Outline>> {
        let end = leaf.map_or(Some(self.file.branch.len()), |leaf| Some(self.positions.get(leaf)? + 1))?;
        let page = self.file.branch[..end].iter().rev().take(limit);
        let last = page.clone().position(|entry| entry.kind == "compaction" || Some(&*entry.id) == until);
        Some(page.take(last.map_or(limit, |last| last + 1)).collect())
    }

    /// Without images and tool details, which can outweigh the text many times.
    fn entry(&self, id: &str) -> Value {
        let mut entry = self.file.entry(id).unwrap_or_default();
        if let Some(Value::Object(message)) = entry.get_mut("message") {
            message.remove("details");
            if let Some(Value::Array(blocks)) = message.get_mut("content") {
                blocks.retain(|block| block["type"] == "text" || block["type"] == "toolCall");
            }
        }
        entry
    }
}
