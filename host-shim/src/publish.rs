//! Writes a new session file: whole or not at all, readable, on disk, and never over an existing file.

use crate::session_file::{self, SessionFile};
use forefold_abi::events::Export;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// What a new session is made from.
pub struct Origin<'a> {
    pub file: &'a Path,
    pub cwd: &'a str,
    /// The reader that the entries came from, if it was ours.
    pub reader: Option<&'a SessionFile>,
}

/// `write` fills a staged file, which takes the name `path` only once `valid` has accepted it.
fn publish(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    valid: impl FnOnce(&SessionFile) -> bool,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    let staged = tempfile::NamedTempFile::new_in(directory)?;
    let mut writer = BufWriter::new(staged.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    if !SessionFile::open(staged.path(), drop).is_ok_and(|session| valid(&session)) {
        return Err(io::Error::other("the new session did not read back as it was written"));
    }
    staged.persist_noclobber(&path)?;
    // Makes the name durable too. Windows cannot, and the file is complete either way.
    File::open(directory).and_then(|directory| directory.sync_all()).ok();
    Ok(())
}

pub fn copy(session: &SessionFile, path: &Path) -> io::Result<()> {
    publish(
        path,
        |writer| session.copy_to(writer),
        |copy| copy.problems.is_empty() && copy.branch.len() == session.branch.len(),
    )
}

pub fn new_session_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// As JavaScript's `toISOString` gives it.
pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

pub fn export(export: &Export, origin: &Origin, id: &str, path: &Path) -> io::Result<()> {
    let now = now();
    let write = |writer: &mut BufWriter<&File>| {
        let parent = std::path::absolute(origin.file)?;
        let header = json!({
            "type": "session", "version": session_file::VERSION, "id": id, "timestamp": now, "cwd": origin.cwd,
            "parentSession": parent.to_string_lossy(),
        });
        writeln!(writer, "{header}")?;
        let mut parent = Value::Null;
        for entry in &export.entries {
            let mut entry = entry.as_object().cloned().ok_or(io::Error::other("an exported entry is not an object"))?;
            // A kept entry keeps its id, by which recall knows it for a copy of the parent's.
            let new_id = || uuid::Uuid::new_v4().simple().to_string()[..8].into();
            let id = entry.get("id").filter(|id| id.is_string()).cloned().unwrap_or_else(new_id);
            if entry.get("type").is_some_and(|kind| kind == "compaction") {
                entry.insert("firstKeptEntryId".into(), id.clone());
            }
            entry.extend([("id".into(), id.clone()), ("parentId".into(), std::mem::replace(&mut parent, id))]);
            entry.entry("timestamp").or_insert(now.as_str().into());
            let line = Value::Object(entry).to_string();
            writeln!(writer, "{}", origin.reader.map_or(line.as_str().into(), |reader| reader.whole(&line)))?;
        }
        Ok(())
    };
    publish(path, write, |session| {
        session.problems.is_empty()
            && session.branch.len() == export.entries.len()
            && session.context().all(|found| found.is_ok())
    })
}
