//! The text that a request held once every filter had run, and which lines of other text are in it.

use super::message::{Message, Speaker};
use crate::text::printable;
use crate::wire::items::{self, Kind, each_leaf};
use crate::wire::witness::Witness;
use serde_json::Value;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

#[derive(Default)]
pub struct Sent {
    hasher: RandomState,
    lines: HashSet<u64>,
    /// All that was sent as user input, which includes the summary.
    input: String,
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
            if items::kind(item) == Kind::Input {
                each_leaf(item, &mut |text| self.input.extend([text, "\n"]));
            }
        }
    }

    fn admit(&mut self, value: &Value) {
        each_leaf(value, &mut |text| {
            let lines = text.lines().flat_map(|line| [line].into_iter().chain(unquoted(line)));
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
        memchr::memmem::find(self.input.as_bytes(), fragment.as_bytes()).is_some()
    }

    /// Removes what the provider did not see. Returns true if that is nothing.
    pub(super) fn keep_sent(&self, message: &mut Message) -> bool {
        let mut unaltered = self.holds_all(&message.text);
        if !unaltered {
            message.text = match message.speaker {
                Speaker::User => self.words(&message.text),
                _ => message.text.lines().filter(|line| self.holds(line)).collect::<Vec<_>>().join("\n"),
            };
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
        const MOST_LINES_SOUGHT: usize = 200;
        if self.holds_all(text) {
            return text.into();
        }
        let mut sought = 0;
        let lines = text.lines().filter_map(|line| {
            // A summary shows control characters defused.
            if self.holds(line) || self.holds_all(&printable(line)) {
                return Some(line);
            }
            sought += 1;
            let candidates = self.input.lines().take_while(|_| sought <= MOST_LINES_SOUGHT);
            let candidates = candidates.map(|sent| unquoted(sent).unwrap_or(sent));
            let (shared, sent) = candidates.map(|sent| (shared_ends(line, sent), sent)).max()?;
            (2 * shared >= line.len().max(sent.len())).then_some(sent)
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// A summary quotes the user's words.
fn unquoted(line: &str) -> Option<&str> {
    line.strip_prefix("> ")
}

fn shared_ends(left: &str, right: &str) -> usize {
    let prefix = left.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count();
    prefix + left.bytes().rev().zip(right.bytes().rev()).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::message::Call;
    use serde_json::json;

    #[test]
    fn a_redacted_request_is_quoted_as_it_was_sent() {
        for sent in ["Deploy with key [x] to staging only", "### Past requests\n> Deploy with key [x] to staging only"]
        {
            let typed = "Deploy with key hunter2 to staging only\nA line that was dropped";
            assert_eq!(Sent::of_input(sent).words(typed), "Deploy with key [x] to staging only");
        }
    }

    #[test]
    fn a_call_survives_only_if_all_its_arguments_were_sent() {
        let sent = Sent::of_items(&[json!({ "type": "function_call", "arguments": r#"{"path":"a.rs","pin":0}"# })]);
        let call = |pin: u32| Call { id: "c".into(), name: "read".into(), arguments: json!({"path":"a.rs","pin":pin}) };
        let mut message =
            Message { speaker: Speaker::Assistant, text: String::new(), calls: vec![call(0), call(1234)] };
        assert!(!sent.keep_sent(&mut message));
        assert_eq!(message.calls, [call(0)]);
    }
}
