//! Reads a Pi session file of version 1, 2 or 3. Only outlines are kept in memory; entries are read again on demand.

mod line;

use forefold_abi::entries::{self, Outline};
use forefold_abi::json::{self, Loose};
use line::Line;
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

pub const VERSION: u64 = 3;
/// Half the ABI's limit on a message, so that any entry can cross it.
const MAX_LINE_BYTES: u64 = 64 * 1024 * 1024;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a Pi session: it does not begin with a session header in UTF-8")]
    NoHeader,
    #[error("it has session version {0}; the newest that can be read is {VERSION}")]
    TooNew(u64),
    #[error("line {0} is longer than 64 MiB")]
    LineTooLong(usize),
}

struct Place {
    line: usize,
    offset: u64,
    length: usize,
}

pub struct SessionFile {
    pub header: Value,
    /// The active branch, oldest first.
    pub branch: Vec<Outline>,
    /// What was skipped, and why.
    pub problems: Vec<String>,
    places: HashMap<String, Place>,
    file: File,
}

/// Pi reads invalid UTF-8 and lone surrogates without complaint.
fn repaired(line: &[u8]) -> Vec<u8> {
    json::without_lone_surrogates(String::from_utf8_lossy(line).as_bytes()).into_owned()
}

fn version(header: &Value) -> u64 {
    header["version"].as_u64().unwrap_or(1)
}

/// Version 1 has no ids: entries follow one another, and are referred to by position.
fn outline(line: &[u8], version: u64, position: u64) -> Option<Outline> {
    let line: Line = serde_json::from_str(str::from_utf8(line).ok().filter(|text| text.starts_with('{'))?).ok()?;
    let kind = match line.r#type.get::<String>().unwrap_or_default() {
        kind if kind == "message" => line.message.found.first().and_then(|message| message.role.get()).unwrap_or(kind),
        kind => kind,
    };
    let numbered = |position: u64| format!("{position:08x}");
    let (id, parent_id, kept) = match version {
        ..=1 => (
            numbered(position),
            (position > 1).then(|| numbered(position - 1)),
            line.first_kept_entry_index.get().map(numbered),
        ),
        _ => (line.id.get()?, line.parent_id.get(), line.first_kept_entry_id.get()),
    };
    let kind = if kind == "hookMessage" { "custom".into() } else { kind };
    Some(Outline { id, parent_id, kind, size: line.size(), target: kept.or(line.target_id.get()) })
}

impl SessionFile {
    /// `progress` is told how many bytes have been read.
    pub fn open(path: &Path, mut progress: impl FnMut(u64)) -> Result<Self, ReadError> {
        let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
        let mut offset = if reader.fill_buf()?.starts_with(BOM) { BOM.len() as u64 } else { 0 };
        reader.consume(offset as usize);
        let (mut header, mut problems, mut buffer) = (None, Vec::new(), Vec::new());
        let (mut all, mut leaf, mut position) = (HashMap::new(), None, 1);
        for line in 1.. {
            buffer.clear();
            let length = reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut buffer)?;
            let (place, text) = (Place { line, offset, length }, buffer.trim_ascii());
            offset += length as u64;
            progress(offset);
            match (&header, length as u64) {
                (_, 0) => break,
                (_, length) if length > MAX_LINE_BYTES => return Err(ReadError::LineTooLong(line)),
                _ if text.is_empty() => {}
                (None, _) => match json::parse::<Value>(&repaired(text)) {
                    Ok(found) if found["type"] != "session" || !found["id"].is_string() => {
                        return Err(ReadError::NoHeader);
                    }
                    Ok(found) if version(&found) > VERSION => return Err(ReadError::TooNew(version(&found))),
                    Ok(found) => header = Some(found),
                    Err(_) => problems.push(format!("line {line} is not a valid entry; skipped")),
                },
                (Some(header), _) => {
                    let read = |text: &[u8]| outline(text, version(header), position);
                    match read(text).or_else(|| read(&repaired(text))) {
                        Some(entry) if entry.kind == "session" => {
                            problems.push(format!("line {line} is a second header; skipped"))
                        }
                        Some(entry) => {
                            (leaf, position) = (Some(entry.id.clone()), position + 1);
                            all.insert(entry.id.clone(), (entry, place));
                        }
                        None => problems.push(format!("line {line} is not a valid entry; skipped")),
                    }
                }
            }
        }
        let header = header.ok_or(ReadError::NoHeader)?;
        let mut session =
            Self { header, branch: Vec::new(), problems, places: HashMap::new(), file: reader.into_inner() };
        while let Some((entry, place)) = leaf.and_then(|id| all.remove(&id)) {
            leaf = entry.parent_id.clone();
            session.places.insert(entry.id.clone(), place);
            session.branch.push(entry);
        }
        session.branch.reverse();
        if let Some(root) = session.branch.first_mut().filter(|root| root.parent_id.is_some()) {
            root.parent_id = None;
            let line = session.places[&root.id].line;
            session
                .problems
                .push(format!("line {line} follows an entry that is missing, so the history starts there, as in Pi"));
        }
        Ok(session)
    }

    /// An entry of the branch as JSON text, or `null`.
    pub fn entry_json(&self, id: &str) -> io::Result<Vec<u8>> {
        let Some(place) = self.places.get(id) else { return Ok(b"null".into()) };
        let mut line = vec![0; place.length];
        (&self.file).seek(SeekFrom::Start(place.offset))?;
        (&self.file).read_exact(&mut line)?;
        let mut line = String::from_utf8_lossy(&line).into_owned().into_bytes();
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
        let mut reader = BufReader::new(&self.file);
        reader.rewind()?;
        let mark = if reader.fill_buf()?.starts_with(BOM) { BOM.len() } else { 0 };
        reader.consume(mark);
        io::copy(&mut reader, target).map(drop)
    }
}
