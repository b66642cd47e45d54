//! The text that a request held once every filter had run, and which lines of other text are in it.

mod haystack;

use super::message::{Message, Speaker, is_question_tool};
use crate::text::printable;
use crate::wire::items::{self, Kind, each_leaf};
use crate::wire::witness::Witness;
use haystack::Haystack;
use serde_json::Value;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

/// What a summary sets before each line of the user's words.
pub const USER_MARK: &str = "> ";
/// And before each line of any other text that it repeats.
pub const OTHER_MARK: &str = "| ";
const LONGEST_EDGE: usize = 2000;
/// After this many lines in a row that were not sent, the rest of a paste is not searched for.
const MOST_MISSES: usize = 200;

/// As a summary shows it: unable to move a cursor, or to close the host's summary tag.
pub fn defused(text: &str) -> String {
    printable(text).replace("</summary>", "<\\/summary>")
}

#[derive(Default)]
pub struct Sent {
    hasher: RandomState,
    lines: HashSet<u64>,
    /// All that was sent as user input, which includes the summary.
    input: Haystack,
    /// The first and last line of every other text, which is where decorations go.
    edges: Haystack,
}

impl Sent {
    pub fn of(witness: &Witness) -> Self {
        let mut sent = witness.displaced_summary.as_deref().map(Self::of_input).unwrap_or_default();
        sent.admit(&witness.fields);
        // Without a known conversation in the payload, the items are from before the payload filters.
        if witness.pointer.is_some() || witness.fields.is_null() {
            sent.admit_items(&witness.items);
        }
        sent
    }

    pub fn of_items(items: &[Value]) -> Self {
        let mut sent = Self::default();
        sent.admit_items(items);
        sent
    }

    pub fn of_input(text: &str) -> Self {
        Self::of_items(&[items::user_message(text)])
    }

    fn admit_items(&mut self, conversation: &[Value]) {
        for item in conversation {
            self.admit(item);
            match items::kind(item) {
                Kind::Input => each_text(item, &mut |text| self.input.add(text)),
                Kind::Reply | Kind::ToolResult => each_text(item, &mut |text| {
                    let mut lines = text.lines();
                    let edges = [lines.next(), lines.next_back()].into_iter().flatten();
                    edges.filter(|edge| edge.len() <= LONGEST_EDGE).for_each(|edge| self.edges.add(edge));
                }),
                Kind::Pinned | Kind::Setting => {}
            }
        }
    }

    fn admit(&mut self, value: &Value) {
        each_leaf(value, &mut |text| {
            let lines = text.lines().flat_map(|line| [line].into_iter().chain(unmarked(line)));
            self.lines.extend(lines.map(|line| self.hasher.hash_one(line.trim())));
            // Most wire formats hold a call's arguments as JSON text.
            if let Some(Ok(arguments)) = text.starts_with('{').then(|| forefold_abi::json::parse(text.as_bytes())) {
                self.admit(&arguments);
            }
        });
    }

    fn holds(&self, line: &str) -> bool {
        line.trim().is_empty() || self.lines.contains(&self.hasher.hash_one(line.trim()))
    }

    pub fn holds_all(&self, text: &str) -> bool {
        text.lines().all(|line| self.holds(line))
    }

    /// True if some input held this part of a line, as a summary holds each fact of its digest.
    pub fn shows(&self, fragment: &str) -> bool {
        self.input.contains(fragment) || self.input.contains(&defused(fragment))
    }

    /// Removes what the provider did not see. Returns true if that is nothing.
    pub(super) fn keep_sent(&self, message: &mut Message) -> bool {
        let mut unaltered = true;
        if !self.holds_all(&message.text) {
            let kept = match &message.speaker {
                Speaker::User | Speaker::Pin { .. } => self.words(&message.text),
                Speaker::Tool { name, .. } => self.output(&message.text, is_question_tool(name)),
                _ => self.output(&message.text, false),
            };
            unaltered = kept.lines().eq(message.text.trim_end_matches(['\r', '\n']).lines());
            message.text = kept;
        }
        message.calls.retain(|call| {
            let mut held = true;
            each_leaf(&call.arguments, &mut |text| held &= self.holds_all(text));
            unaltered &= held;
            held
        });
        unaltered
    }

    /// Text that was sent as input. A request with one secret redacted is still the request, so each altered line is
    /// sought as it was sent.
    pub fn words(&self, text: &str) -> String {
        if self.holds_all(text) {
            return text.into();
        }
        let mut misses = 0;
        let lines = text.trim_end_matches(['\r', '\n']).lines().filter_map(|line| {
            if line.trim().is_empty() {
                return Some(line);
            }
            let found = match self.holds(line) {
                true => Some(line),
                false if misses < MOST_MISSES => self.as_sent(line),
                false => None,
            };
            misses = if found.is_some() { 0 } else { misses + 1 };
            found
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    fn as_sent<'a>(&'a self, line: &'a str) -> Option<&'a str> {
        // The summary's own escapes, and those of a wrapper in XML or JSON.
        let bare = line.trim();
        let xml = bare.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let json = Value::from(bare).to_string();
        let mut forms = vec![bare.into(), defused(bare), json[1..json.len() - 1].into()];
        forms.extend([xml.replace('"', "&quot;"), xml]);
        forms.sort_unstable();
        forms.dedup();
        if forms.iter().any(|form| self.holds_all(form)) || forms.iter().any(|form| self.input.surrounds(form)) {
            return Some(line);
        }
        let sent = self.input.nearest(bare)?;
        let marked_alike = unmarked(line).is_some() && sent.get(..2) == line.get(..2);
        let inner = unmarked(sent).filter(|inner| !marked_alike || unmarked(inner).is_some());
        Some(inner.unwrap_or(sent))
    }

    /// Any other text. Results resemble each other too much to be sought by likeness, unless they are `answers`.
    fn output(&self, text: &str, answers: bool) -> String {
        let text = text.trim_end_matches(['\r', '\n']);
        let last = text.lines().count().saturating_sub(1);
        let lines = text.lines().enumerate().filter_map(|(at, line)| {
            let is_edge = at == 0 || at == last;
            if self.holds(line) || (is_edge && self.edges.surrounds(line.trim())) {
                return Some(line);
            }
            (answers && is_edge).then(|| self.edges.nearest(line))?
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// The strings of an item that a person or a model wrote: no image, id or ciphertext.
fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    const TEXTS: [&str; 4] = ["text", "content", "output", "result"];
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| match field {
            Value::String(text) if TEXTS.contains(&key.as_str()) => visit(text),
            _ => each_text(field, visit),
        }),
        _ => {}
    }
}

fn unmarked(line: &str) -> Option<&str> {
    line.strip_prefix(USER_MARK).or_else(|| line.strip_prefix(OTHER_MARK))
}

#[cfg(test)]
mod tests;
