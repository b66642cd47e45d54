//! What may go into a new session. Pi does not validate a file, but crashes or hangs on it.

use super::scan::after_bom;
use super::{SessionFile, deep};
use forefold_abi::entries;
use forefold_abi::json::Loose;
use serde_json::Value;
use std::io::{self, BufRead};

fn defect(entry: &Value) -> Option<&'static str> {
    let message = match entry.text("type") {
        "message" => &entry["message"],
        "custom_message" => entry,
        _ => return None,
    };
    let (role, content) = (message.text("role"), &message["content"]);
    let takes_text = !matches!(role, "assistant" | "toolResult");
    let is_blocks = content.as_array().is_some_and(|blocks| blocks.iter().all(Value::is_object));
    if !message.is_object() {
        Some("no message")
    } else if !(is_blocks || content.is_null() || (takes_text && content.is_string())) {
        Some("content that is not a list of blocks")
    } else {
        (role == "assistant" && !message["usage"].is_object()).then_some("a reply without usage")
    }
}

impl SessionFile {
    /// Fails, with the entry's line, if Pi could not resume a session that holds it.
    pub fn check_resumable(&self, id: &str) -> io::Result<()> {
        let Some(place) = self.places.get(id) else { return Ok(()) };
        deep::check_for_pi(&self.read(place)?, place.line)?;
        defect(&self.entry(id)?).map_or(Ok(()), |defect| {
            Err(io::Error::other(format!("line {} has {defect}, which Pi cannot resume; correct it", place.line)))
        })
    }

    /// An entry's line number, and its text without a parent.
    fn without_parent(&self, id: &str) -> io::Result<(usize, String)> {
        let mut entry = self.entry(id)?;
        entry["parentId"] = Value::Null;
        Ok((self.places[id].line, self.whole(&entry.to_string()).into()))
    }

    /// The file as it was read: without a byte-order mark or the lines that were skipped, and with a root.
    pub fn copy_to(&self, target: &mut impl io::Write) -> io::Result<()> {
        let in_context = entries::context(self.branch.clone()).into_iter().map(|slot| slot.entry.id);
        // Pi looks at the role of every message on the branch.
        let without_role = self.branch.iter().filter(|entry| entry.kind == "message").map(|entry| entry.id.clone());
        in_context.chain(without_role).try_for_each(|id| self.check_resumable(&id))?;
        // Read first, since the loop below needs the file's position to itself.
        let root = self.made_root.as_ref().map(|id| self.without_parent(id)).transpose()?;
        for (number, line) in (1..).zip(after_bom(&self.file)?.split(b'\n')) {
            let mut line = line?;
            if self.skipped.binary_search(&number).is_ok() {
                continue;
            }
            deep::check_for_pi(&line, number)?;
            if let Some((_, root)) = root.as_ref().filter(|(line, _)| *line == number) {
                line = root.as_bytes().into();
            }
            line.push(b'\n');
            target.write_all(&line)?;
        }
        Ok(())
    }
}
