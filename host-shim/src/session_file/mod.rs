//! Reads a Pi session file of version 1, 2 or 3. Only outlines are kept in memory; entries are read again on demand.

mod line;
mod scan;

use foldhash::HashMap;
use forefold_abi::entries::{self, Id, Outline};
use forefold_abi::json::{self, Loose};
pub use scan::ReadError;
use scan::{Place, Scan, after_bom, scan, version};
use serde_json::Value;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub const VERSION: u64 = 3;

pub struct SessionFile {
    pub header: Value,
    /// The active branch, oldest first.
    pub branch: Vec<Outline>,
    /// What was skipped, and why.
    pub problems: Vec<String>,
    places: HashMap<Id, Place>,
    file: File,
}

impl SessionFile {
    /// `progress` is told how many bytes have been read.
    pub fn open(path: &Path, progress: impl FnMut(u64)) -> Result<Self, ReadError> {
        let file = File::open(path)?;
        let Scan { header, entries, mut problems } = scan(&file, progress)?;
        let mut positions: HashMap<_, _> =
            entries.iter().enumerate().map(|(at, (entry, _))| (entry.id.as_str(), at)).collect();
        let leaf = entries.last().and_then(|(entry, _)| positions.remove(entry.id.as_str()));
        // Each is taken once, so that a cycle ends.
        let parent = |at: &usize| positions.remove(entries[*at].0.parent_id.as_deref()?);
        let lineage: Vec<usize> = std::iter::successors(leaf, parent).collect();

        let mut entries: Vec<_> = entries.into_iter().map(Some).collect();
        let (mut branch, places): (Vec<_>, Vec<_>) = lineage.iter().rev().filter_map(|at| entries[*at].take()).unzip();
        if branch.first_mut().and_then(|root| root.parent_id.take()).is_some() {
            let line = places[0].line;
            problems
                .push(format!("line {line} follows an entry that is missing, so the history starts there, as in Pi"));
        }
        let places = branch.iter().map(|entry| entry.id.clone()).zip(places).collect();
        Ok(Self { header, branch, problems, places, file })
    }

    /// An entry of the branch as JSON text, or `null`.
    pub fn entry_json(&self, id: &str) -> io::Result<Vec<u8>> {
        let Some(place) = self.places.get(id) else { return Ok(b"null".into()) };
        let mut line = vec![0; place.length];
        (&self.file).seek(SeekFrom::Start(place.offset))?;
        (&self.file).read_exact(&mut line)?;
        if str::from_utf8(&line).is_err() {
            line = String::from_utf8_lossy(&line).into_owned().into_bytes();
        }
        if version(&self.header) < VERSION && memchr::memmem::find(&line, b"hookMessage").is_some() {
            let mut entry: Value = json::parse(&line)?;
            if entry["message"].text("role") == "hookMessage" {
                entry["message"]["role"] = "custom".into();
            }
            line = entry.to_string().into_bytes();
        }
        Ok(line)
    }

    pub fn entry(&self, id: &str) -> io::Result<Value> {
        json::parse(&self.entry_json(id)?).map_err(|_| {
            io::Error::other(format!(
                "line {} is nested deeper than 128 levels",
                self.places.get(id).map_or(0, |place| place.line)
            ))
        })
    }

    /// The newest entry of one of these kinds.
    pub fn last(&self, kinds: &[&str]) -> io::Result<Value> {
        let found = self.branch.iter().rfind(|entry| kinds.contains(&entry.kind.as_str()));
        found.map_or(Ok(Value::Null), |entry| self.entry(&entry.id))
    }

    /// The messages that Pi would resume with.
    pub fn context(&self) -> impl Iterator<Item = io::Result<Vec<Value>>> {
        entries::context(self.branch.clone()).into_iter().map(|slot| {
            let edit = slot.edit.map(|id| self.entry(&id)).transpose()?;
            Ok(entries::edited(self.entry(&slot.entry.id)?, edit.as_ref()).map(entries::messages).unwrap_or_default())
        })
    }

    /// The file's bytes, without a byte-order mark, which Pi cannot read.
    pub fn copy_to(&self, target: &mut impl io::Write) -> io::Result<()> {
        io::copy(&mut after_bom(&self.file)?, target).map(drop)
    }
}
