//! The one pass over a session file: its header, and each entry's outline and place.

use super::VERSION;
use super::line::Line;
use forefold_abi::entries::{Id, Outline};
use forefold_abi::json;
use rayon::prelude::*;
use serde_json::Value;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

/// Half the ABI's limit on a message, so that any entry can cross it.
const MAX_LINE_BYTES: u64 = 64 * 1024 * 1024;
/// Lines are parsed on all cores, this much at a time.
const BATCH_BYTES: usize = 1024 * 1024;
const INVALID: &str = "not a valid entry";
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a Pi session: that has one JSON object on each line, in UTF-8, and the first is its header")]
    NoHeader,
    #[error("it has session version {0}; the newest that can be read is {VERSION}")]
    TooNew(u64),
    #[error("line {0} is longer than 64 MiB")]
    LineTooLong(usize),
}

#[derive(Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub offset: u64,
    pub length: usize,
}

pub struct Scan {
    pub header: Value,
    pub entries: Vec<(Outline, Place)>,
    /// Each line that was skipped, and what it is.
    pub skipped: Vec<(usize, &'static str)>,
}

/// Pi reads invalid UTF-8 and lone surrogates without complaint.
fn repaired(line: &[u8]) -> Vec<u8> {
    json::without_lone_surrogates(String::from_utf8_lossy(line).as_bytes()).into_owned()
}

/// Pi also takes `3.0` and `"3"`. Mistaking those for version 1 would join every branch into one.
pub fn version(header: &Value) -> u64 {
    header["version"].to_string().trim_matches('"').parse().map_or(1, |version: f64| version as u64)
}

pub fn after_bom(file: &File) -> io::Result<BufReader<&File>> {
    let mut reader = BufReader::with_capacity(1 << 18, file);
    reader.rewind()?;
    let mark = if reader.fill_buf()?.starts_with(BOM) { BOM.len() } else { 0 };
    reader.consume(mark);
    Ok(reader)
}

/// Version 1 has no ids: entries follow one another, and are referred to by position.
fn numbered(position: usize) -> Id {
    format!("{position:08x}").into()
}

fn outline(line: &[u8], version: u64) -> Option<Outline> {
    let text = simdutf8::basic::from_utf8(line).ok().filter(|text| text.starts_with('{'))?;
    let line: Line = serde_json::from_str(text).ok()?;
    let kind = match line.r#type.get::<Id>().unwrap_or_default() {
        kind if kind == "message" => line.message.found.first().and_then(|message| message.role.get()).unwrap_or(kind),
        kind => kind,
    };
    let (id, parent_id, kept) = match version {
        ..=1 => (Id::default(), None, line.first_kept_entry_index.get().map(numbered)),
        _ => (line.id.get()?, line.parent_id.get(), line.first_kept_entry_id.get()),
    };
    let kind = if kind == "hookMessage" { "custom".into() } else { kind };
    Some(Outline { id, parent_id, kind, size: line.size(), target: kept.or(line.target_id.get()) })
}

struct Lines<'a> {
    reader: BufReader<&'a File>,
    line: usize,
    offset: u64,
}

/// Some lines that are not blank, each with where it starts in `bytes`.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    lines: Vec<(usize, Place)>,
}

impl Batch {
    fn text(&self, (start, place): &(usize, Place)) -> &[u8] {
        self.bytes[*start..][..place.length].trim_ascii()
    }
}

impl Lines<'_> {
    /// Leaves the batch without lines only at the end of the file.
    fn fill(&mut self, batch: &mut Batch, bytes: usize) -> Result<(), ReadError> {
        batch.bytes.clear();
        batch.lines.clear();
        while batch.bytes.len() < bytes {
            let start = batch.bytes.len();
            let length = self.reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut batch.bytes)?;
            let place = Place { line: self.line + 1, offset: self.offset, length };
            (self.line, self.offset) = (place.line, self.offset + length as u64);
            match length as u64 {
                0 => break,
                length if length > MAX_LINE_BYTES => return Err(ReadError::LineTooLong(place.line)),
                _ if batch.bytes[start..].trim_ascii().is_empty() => batch.bytes.truncate(start),
                _ => batch.lines.push((start, place)),
            }
        }
        Ok(())
    }

    fn header(&mut self, skipped: &mut Vec<(usize, &'static str)>) -> Result<Value, ReadError> {
        let mut batch = Batch::default();
        loop {
            self.fill(&mut batch, 1)?;
            match json::parse::<Value>(&repaired(batch.text(batch.lines.first().ok_or(ReadError::NoHeader)?))) {
                Ok(found) if found["type"] != "session" || !found["id"].is_string() => return Err(ReadError::NoHeader),
                Ok(found) if version(&found) > VERSION => return Err(ReadError::TooNew(version(&found))),
                Ok(found) => return Ok(found),
                Err(_) => skipped.push((self.line, INVALID)),
            }
        }
    }
}

pub fn scan(file: &File, mut progress: impl FnMut(u64)) -> Result<Scan, ReadError> {
    let mut reader = after_bom(file)?;
    let mut lines = Lines { offset: reader.stream_position()?, reader, line: 0 };
    let (mut entries, mut skipped) = (Vec::new(), Vec::new());
    let header = lines.header(&mut skipped)?;
    let version = version(&header);
    let (mut batch, mut following) = (Batch::default(), Batch::default());
    lines.fill(&mut batch, BATCH_BYTES)?;
    while !batch.lines.is_empty() {
        let parse = |line| outline(batch.text(line), version).or_else(|| outline(&repaired(batch.text(line)), version));
        let (filled, outlines): (_, Vec<_>) =
            rayon::join(|| lines.fill(&mut following, BATCH_BYTES), || batch.lines.par_iter().map(parse).collect());
        filled?;
        progress(lines.offset);
        for (outline, (_, place)) in outlines.into_iter().zip(&batch.lines) {
            match (outline, entries.len()) {
                (None, _) => skipped.push((place.line, INVALID)),
                (Some(entry), _) if entry.kind == "session" => skipped.push((place.line, "a second header")),
                (Some(entry), before) if version <= 1 => {
                    let (id, parent_id) = (numbered(before + 1), (before > 0).then(|| numbered(before)));
                    entries.push((Outline { id, parent_id, ..entry }, *place));
                }
                (Some(entry), _) => entries.push((entry, *place)),
            }
        }
        std::mem::swap(&mut batch, &mut following);
    }
    Ok(Scan { header, entries, skipped })
}
