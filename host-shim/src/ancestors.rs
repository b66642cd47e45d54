//! The sessions that a fork or an export came from. Their files are only read: Pi's own reader would rewrite an old
//! one, and cannot open the very large ones that exports are made from.

use crate::Outlines;
use crate::session_file::SessionFile;
use forefold_abi::asks::Ask;
use serde_json::Value;
use std::path::{Path, PathBuf};

struct Ancestor {
    file: SessionFile,
    branch: Outlines,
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
    /// The answer to an `outline` or `entries` ask about that generation, of which `parent` is the first, as JSON.
    pub fn answer(&mut self, parent: &Path, generation: usize, ask: &Ask) -> Option<String> {
        if self.parent != parent {
            *self = Self { parent: parent.into(), opened: Vec::new(), next: Some(parent.into()) };
        }
        while self.opened.len() < generation {
            let path = self.next.as_ref()?;
            let Some(file) = path.is_file().then(|| SessionFile::open(path, drop).ok()).flatten() else {
                return Some("[]".into());
            };
            self.next = file.header["parentSession"].as_str().map(Into::into);
            let mut branch = Outlines::default();
            file.branch.iter().for_each(|entry| branch.append(entry.clone()));
            self.opened.push(Ancestor { file, branch });
        }
        let ancestor = &self.opened[generation.checked_sub(1)?];
        match ask {
            Ask::Outline { leaf, until, limit } => ancestor.branch.page(leaf.as_deref(), until.as_deref(), *limit),
            Ask::Entries { ids, .. } => Some(Value::from_iter(ids.iter().map(|id| ancestor.entry(id))).to_string()),
            _ => None,
        }
    }
}

impl Ancestor {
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
