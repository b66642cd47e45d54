//! The files that were read and changed, and what was done to each.

use crate::transcript::sent::Sent;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_FILES: usize = 150;
/// Fewer files than this prove nothing about rereading.
const MIN_REREAD_FILES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// It was written whole.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub written: bool,
    pub edits: u32,
    /// A command has since removed or moved it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    /// What the assistant last said as it changed the file.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub purpose: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

/// Newest first. No path is in both lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Files {
    pub changed: Vec<String>,
    pub read: Vec<String>,
    #[serde(rename = "files")]
    pub details: BTreeMap<String, Detail>,
    /// Compactions in a row between which the agent mostly reread files and changed none.
    reread_streak: u32,
}

/// True if `short` is `long` as seen from a folder that it is in.
fn ends_in(long: &str, short: &str) -> bool {
    long.strip_suffix(short.trim_start_matches("./")).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

impl Files {
    pub fn is_cycling(&self) -> bool {
        self.reread_streak >= 2
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.changed.iter().chain(&self.read)
    }

    pub fn keep_sent(&mut self, sent: &Sent) {
        self.read.retain(|path| sent.shows(path) && !self.changed.contains(path));
        self.changed.retain(|path| sent.shows(path));
        self.forget_unlisted();
        for detail in self.details.values_mut() {
            detail.names.retain(|name| sent.shows(name));
            if !sent.shows(&detail.purpose) {
                detail.purpose.clear();
            }
        }
    }

    pub fn forget_unlisted(&mut self) {
        let listed: HashSet<_> = self.changed.iter().chain(&self.read).collect();
        self.details.retain(|path, _| listed.contains(path));
    }

    /// Moves the file to the front of its list.
    pub fn touch(&mut self, path: &str, changes: bool) -> &mut Detail {
        let changed = changes || self.changed.iter().any(|known| known == path);
        self.read.retain(|known| known != path);
        let list = if changed { &mut self.changed } else { &mut self.read };
        list.retain(|known| known != path);
        list.insert(0, path.into());
        for oldest in list.split_off(list.len().min(MAX_FILES)) {
            self.details.remove(&oldest);
        }
        let detail = self.details.entry(path.into()).or_default();
        detail.gone = false;
        detail
    }

    /// A command's paths are relative to a folder that is not known, so only a sole match counts.
    pub fn remove(&mut self, path: &str) {
        let matching: Vec<_> = self.paths().filter(|known| ends_in(known, path) || ends_in(path, known)).collect();
        if let [only] = matching[..] {
            self.details.entry(only.clone()).or_default().gone = true;
        }
    }

    /// Ends a stretch between two compactions.
    pub fn count_rereading(&mut self, earlier: &HashSet<String>, read: &HashSet<String>, changed_any: bool) {
        let reread = read.intersection(earlier).count();
        let cycling = !changed_any && reread >= MIN_REREAD_FILES && 2 * reread > read.len();
        self.reread_streak = if cycling { self.reread_streak.saturating_add(1) } else { 0 };
    }
}
