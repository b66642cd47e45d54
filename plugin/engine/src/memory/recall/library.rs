//! The documents of a session and its ancestors in one row, and how each is shown.

use super::document::{self, Document, Role};
use super::index::Index;
use crate::memory::excerpt::brief;
use crate::text::printable;
use crate::transcript::branch::Branch;
use std::ops::Range;

const SUBJECT_BYTES: usize = 140;

pub struct Library<'a> {
    /// The oldest ancestor's first.
    pub documents: Vec<&'a Document>,
    index: &'a Index,
    lineage: &'a [&'a dyn Branch],
}

impl<'a> Library<'a> {
    pub fn new(index: &'a Index, lineage: &'a [&'a dyn Branch]) -> Self {
        Self { documents: index.shelves.iter().rev().flat_map(|shelf| &shelf.documents).collect(), index, lineage }
    }

    /// 0 for the session's own document, 1 for its parent's.
    fn generation(&self, at: usize) -> usize {
        let mut start = self.documents.len();
        let holds = |shelf: &super::index::Shelf| {
            start -= shelf.documents.len();
            start <= at
        };
        self.index.shelves.iter().position(holds).unwrap_or_default()
    }

    /// The texts of these documents in their own case.
    pub async fn originals(&self, places: &[usize]) -> Option<Vec<String>> {
        let mut texts = Vec::new();
        for run in places.chunk_by(|a, b| self.generation(*a) == self.generation(*b)) {
            let documents: Vec<_> = run.iter().map(|at| self.documents[*at]).collect();
            texts.extend(document::originals(self.lineage[self.generation(run[0])], &documents).await?);
        }
        Some(texts)
    }

    /// The entry's id, and who said it.
    pub fn source(&self, at: usize) -> String {
        let document = self.documents[at];
        let used = document.uses.first().map(|used| {
            let (tool, subject) = (brief(&used.tool, 60), brief(&used.subject, SUBJECT_BYTES));
            if subject.is_empty() { tool } else { format!("{tool} `{subject}`") }
        });
        let speaker = match (document.role, used) {
            (Role::User, _) => "user".into(),
            (Role::Shell, _) => "user's shell command".into(),
            (Role::Assistant, None) => "assistant".into(),
            (Role::Assistant, Some(used)) => format!("assistant, calling {used}"),
            (Role::Tool, used) => {
                format!("{} of {}", if document.failed { "failure" } else { "output" }, used.unwrap_or_default())
            }
        };
        format!("[{}] {speaker}", brief(document.id(), 80))
    }

    /// That, and when.
    pub fn heading(&self, at: usize) -> String {
        let document = self.documents[at];
        let age = match (self.generation(at), self.index.shelves[0].prompts.saturating_sub(document.prompt)) {
            (0, 0) => "since the latest prompt".into(),
            (0, 1) => "1 prompt ago".into(),
            (0, prompts) => format!("{prompts} prompts ago"),
            _ => "in a session that this one came from".into(),
        };
        let time = match document.time.split_once('T') {
            Some((day, minute)) => format!(", {} UTC", brief(&format!("{day} {minute}"), 20)),
            None => String::new(),
        };
        format!("{} · {age}{time}", self.source(at))
    }
}

/// Where a range of the lower-case text lies in the original, whose letters may take a different number of bytes.
pub fn in_original(document: &Document, original: &str, range: Range<usize>) -> Range<usize> {
    let place = |mut before: usize| {
        if original.len() == document.lowered.len() {
            return original.floor_char_boundary(before);
        }
        let reached = |(_, c): &(usize, char)| {
            let length = c.to_lowercase().map(char::len_utf8).sum();
            before.checked_sub(length).map(|left| before = left).is_none()
        };
        original.char_indices().find(reached).map_or(original.len(), |(at, _)| at)
    };
    place(range.start)..place(range.end)
}

/// Indented, so that no line of it can pass for a heading.
pub fn excerpt(text: &str, range: Range<usize>) -> String {
    let ellipsis = |cut: &str| if cut.trim().is_empty() { "" } else { "…" };
    let body = printable(text[range.clone()].trim());
    let lines: Vec<_> = body.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    format!("  {}{}{}", ellipsis(&text[..range.start]), lines.join("\n  "), ellipsis(&text[range.end..]))
}
