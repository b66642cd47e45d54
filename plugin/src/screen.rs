//! Lets through only the lines that the provider was really sent. Persisted entries come before every filter, so
//! all text taken from them passes here first.

use crate::message::{Message, Speaker, each_leaf};
use crate::remote::wire::{self, Kind};
use crate::remote::witness::Witness;
use serde_json::Value;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

#[derive(Default)]
pub struct Screen {
    hasher: RandomState,
    lines: HashSet<u64>,
    /// Lines sent as user input, where a redacted form of the user's words can be found.
    input_lines: Vec<String>,
}

impl Screen {
    pub fn of(witness: &Witness) -> Self {
        let mut screen = Self::default();
        screen.admit(&witness.fields);
        // Without a known conversation in the payload, the items are from before the payload filters.
        if witness.pointer.is_none() && !witness.fields.is_null() {
            return screen;
        }
        for item in &witness.items {
            screen.admit(item);
            if wire::kind(item) == Kind::Input {
                each_leaf(item, &mut |text| screen.input_lines.extend(text.lines().map(unquoted).map(Into::into)));
            }
        }
        screen
    }

    fn admit(&mut self, value: &Value) {
        each_leaf(value, &mut |text| {
            let lines = text.lines().flat_map(|line| [line, unquoted(line)]);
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

    pub fn text(&self, text: &str) -> String {
        text.lines().filter(|line| self.holds(line)).collect::<Vec<_>>().join("\n")
    }

    /// Removes what the provider did not see. Returns true if that is nothing.
    pub fn message(&self, message: &mut Message) -> bool {
        let mut unaltered = message.text.lines().all(|line| self.holds(line));
        if !unaltered {
            message.text = match message.speaker {
                Speaker::User => self.as_sent(&message.text),
                _ => self.text(&message.text),
            };
        }
        message.calls.retain(|call| {
            let mut held = true;
            each_leaf(&call.arguments, &mut |text| held &= text.lines().all(|line| self.holds(line)));
            unaltered &= held;
            held
        });
        unaltered
    }

    /// A request with one secret redacted is still the request, so look for each altered line as it was sent.
    pub fn as_sent(&self, text: &str) -> String {
        const MOST_LINES_SOUGHT: usize = 20;
        let mut sought = 0;
        let lines = text.lines().filter_map(|line| {
            if self.holds(line) {
                return Some(line);
            }
            sought += 1;
            let candidates = self.input_lines.iter().filter(|_| sought <= MOST_LINES_SOUGHT);
            let (shared, sent) = candidates.map(|sent| (shared_ends(line, sent), sent)).max()?;
            (2 * shared >= line.len().max(sent.len())).then_some(sent.as_str())
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// A summary quotes the user's words.
fn unquoted(line: &str) -> &str {
    line.strip_prefix("> ").unwrap_or(line)
}

fn shared_ends(left: &str, right: &str) -> usize {
    let prefix = left.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count();
    prefix + left.bytes().rev().zip(right.bytes().rev()).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Call;
    use serde_json::json;

    fn screen(items: Vec<Value>) -> Screen {
        Screen::of(&Witness { items, pointer: Some("/input".into()), ..Witness::default() })
    }

    #[test]
    fn a_redacted_request_is_quoted_as_it_was_sent() {
        let screen = screen(vec![json!({ "role": "user", "content": "Deploy with key [x] to staging only" })]);
        let text = "Deploy with key hunter2 to staging only\nA line that was dropped".into();
        let mut message = Message { speaker: Speaker::User, text, calls: vec![] };
        assert!(!screen.message(&mut message));
        assert_eq!(message.text, "Deploy with key [x] to staging only");
    }

    #[test]
    fn a_call_survives_only_if_all_its_arguments_were_sent() {
        let screen = screen(vec![json!({ "type": "function_call", "arguments": r#"{"path":"a.rs","pin":0}"# })]);
        let call = |pin: u32| Call { id: "c".into(), name: "read".into(), arguments: json!({"path":"a.rs","pin":pin}) };
        let mut message =
            Message { speaker: Speaker::Assistant, text: String::new(), calls: vec![call(0), call(1234)] };
        assert!(!screen.message(&mut message));
        assert_eq!(message.calls, [call(0)]);
    }
}
