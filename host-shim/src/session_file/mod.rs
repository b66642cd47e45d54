//! Reads a Pi session file of version 1, 2 or 3. Only outlines are kept in memory; entries are read again on demand.

mod deep;
mod line;
mod resumable;
mod scan;

use deep::DeepValues;
use foldhash::HashMap;
use forefold_abi::entries::{self, Id, Outline};
use forefold_abi::json::{self, Loose};
pub use scan::ReadError;
use scan::{Place, Scan, scan, version};
use serde_json::Value;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub const VERSION: u64 = 3;

pub struct SessionFile {
    pub header: Value,
    version: u64,
    /// The active branch, oldest first.
    pub branch: Vec<Outline>,
    /// What was skipped, and why.
    pub problems: Vec<String>,
    /// The numbers of the skipped lines, in order.
    skipped: Vec<usize>,
    /// The branch's first entry, if the file gives it a parent.
    made_root: Option<Id>,
    places: HashMap<Id, Place>,
    deep: DeepValues,
    file: File,
}

impl SessionFile {
    /// `progress` is told how many bytes have been read.
    pub fn open(path: &Path, progress: impl FnMut(u64)) -> Result<Self, ReadError> {
        let file = File::open(path)?;
        let Scan { header, entries, skipped } = scan(&file, progress)?;
        let mut problems: Vec<_> =
            skipped.iter().map(|(line, what)| format!("line {line} is {what}; skipped")).collect();
        let mut positions: HashMap<_, _> =
            entries.iter().enumerate().map(|(at, (entry, _))| (entry.id.as_str(), at)).collect();
        let leaf = entries.last().and_then(|(entry, _)| positions.remove(entry.id.as_str()));
        // Each is taken once, so that a cycle ends.
        let parent = |at: &usize| positions.remove(entries[*at].0.parent_id.as_deref()?);
        let lineage: Vec<usize> = std::iter::successors(leaf, parent).collect();

        let mut entries: Vec<_> = entries.into_iter().map(Some).collect();
        let (mut branch, places): (Vec<_>, Vec<_>) = lineage.iter().rev().filter_map(|at| entries[*at].take()).unzip();
        let places: HashMap<_, _> = branch.iter().map(|entry| entry.id.clone()).zip(places).collect();
        let made_root = branch.first_mut().and_then(|root| {
            let why = match places.contains_key(&root.parent_id.take()?) {
                true => "an entry that follows it, so the history starts there",
                false => "an entry that is missing, so the history starts there, as in Pi",
            };
            problems.push(format!("line {} follows {why}", places[&root.id].line));
            Some(root.id.clone())
        });
        let skipped = skipped.into_iter().map(|(line, _)| line).collect();
        Ok(Self {
            version: version(&header),
            header,
            branch,
            problems,
            skipped,
            made_root,
            places,
            deep: DeepValues::default(),
            file,
        })
    }

    fn read(&self, place: &Place) -> io::Result<Vec<u8>> {
        let mut line = vec![0; place.length];
        (&self.file).seek(SeekFrom::Start(place.offset))?;
        (&self.file).read_exact(&mut line)?;
        if simdutf8::basic::from_utf8(&line).is_err() {
            line = String::from_utf8_lossy(&line).into_owned().into_bytes();
        }
        Ok(line)
    }

    /// An entry of the branch as JSON text, or `null`. Its deepest values are placeholders until `whole` is called.
    pub fn entry_json(&self, id: &str) -> io::Result<Vec<u8>> {
        let Some(place) = self.places.get(id) else { return Ok(b"null".into()) };
        let mut line = self.deep.set_aside(self.read(place)?);
        if self.version < VERSION && memchr::memmem::find(&line, b"hookMessage").is_some() {
            let mut entry: Value = json::parse(&line)?;
            if entry["message"].text("role") == "hookMessage" {
                entry["message"]["role"] = "custom".into();
            }
            line = entry.to_string().into_bytes();
        }
        Ok(line)
    }

    pub fn entry(&self, id: &str) -> io::Result<Value> {
        json::parse(&self.entry_json(id)?).map_err(|error| {
            io::Error::other(format!("line {} cannot be parsed ({error} of the entry)", self.places[id].line))
        })
    }

    /// JSON that was made from entries, with their deepest values back in place.
    pub fn whole<'a>(&self, json: &'a str) -> Cow<'a, str> {
        self.deep.put_back(json)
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
}
