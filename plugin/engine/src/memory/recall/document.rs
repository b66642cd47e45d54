//! One entry as recall knows it.

use crate::memory::excerpt::brief;
use crate::transcript::branch::{self, Branch};
use crate::transcript::message::{Message, Speaker, is_question_tool};
use crate::wire::items::each_leaf;
use compact_str::CompactString;
use forefold_abi::entries::Slot;
use forefold_abi::json::Loose;
use serde_json::Value;

const TOOL: &str = "recall_history";
const SUBJECT_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    User,
    Assistant,
    Tool,
    /// The user's `!` command.
    Shell,
}

/// A call that an entry makes, or that it is the result of.
#[derive(Clone, Debug)]
pub struct Use {
    pub call_id: String,
    pub tool: CompactString,
    /// Its path or command.
    pub subject: String,
}

#[derive(Debug)]
pub struct Document {
    pub slot: Slot,
    pub role: Role,
    pub uses: Vec<Use>,
    pub failed: bool,
    pub time: CompactString,
    /// The user's messages on the branch up to here.
    pub prompt: usize,
    pub lowered: String,
    /// Where in `lowered` an assistant's own words end, and its calls begin.
    pub prose_end: usize,
}

/// `to_lowercase` is many times slower from the first character that is not ASCII, and few of those have a case.
fn lowered(mut text: String) -> String {
    text.make_ascii_lowercase();
    const CHUNK: usize = 128;
    let has_capitals = |(nth, chunk): (usize, &[u8])| {
        let letters =
            || text[text.floor_char_boundary(nth * CHUNK)..text.ceil_char_boundary(nth * CHUNK + chunk.len())].chars();
        !chunk.is_ascii() && letters().any(|c| !c.is_ascii() && c.to_lowercase().ne([c]))
    };
    if text.as_bytes().chunks(CHUNK).enumerate().any(has_capitals) { text.to_lowercase() } else { text }
}

fn calls_as_text(message: &Message) -> String {
    let mut text = String::new();
    for call in message.calls.iter().filter(|call| call.name != TOOL) {
        text.extend(["\n", &call.name, ":"]);
        each_leaf(&call.arguments, &mut |argument| text.extend([" ", argument]));
    }
    text
}

impl Document {
    /// `None` for what is never recalled.
    pub fn of(slot: &Slot, entry: Value) -> Option<Self> {
        let time = entry.text("timestamp").get(..16).unwrap_or_default().into();
        let message = Message::of(entry)?;
        let calls = lowered(calls_as_text(&message));
        let made = message.calls.iter().filter(|call| call.name != TOOL).map(|call| Use {
            call_id: call.id.clone(),
            tool: call.name.as_str().into(),
            subject: call.command().or(call.path()).map(|text| brief(text, SUBJECT_BYTES)).unwrap_or_default(),
        });
        let (role, uses, failed) = match message.speaker {
            Speaker::User => (Role::User, Vec::new(), false),
            Speaker::Assistant => (Role::Assistant, made.collect(), false),
            Speaker::Shell => (Role::Shell, Vec::new(), false),
            Speaker::Tool { name, call_id, failed } if name != TOOL => {
                (Role::Tool, vec![Use { call_id, tool: name.into(), subject: String::new() }], failed)
            }
            Speaker::Tool { .. } | Speaker::Pin { .. } | Speaker::Other => return None,
        };
        let prose = lowered(message.text);
        let (prose_end, lowered) = (prose.len(), prose + &calls);
        let document = Self { slot: slot.clone(), role, uses, failed, time, prompt: 0, lowered, prose_end };
        (!document.lowered.trim().is_empty()).then_some(document)
    }

    pub fn id(&self) -> &str {
        &self.slot.entry.id
    }

    /// What the user typed, or chose in a question tool.
    pub fn is_from_user(&self) -> bool {
        self.role == Role::User
            || (self.role == Role::Tool && self.uses.iter().any(|used| is_question_tool(&used.tool)))
    }

    pub fn is_speech(&self) -> bool {
        self.role == Role::User || self.is_closing_reply()
    }

    /// A reply without calls.
    pub fn is_closing_reply(&self) -> bool {
        self.role == Role::Assistant && self.uses.is_empty()
    }
}

/// The text of these documents in its own case.
pub async fn originals(session: &dyn Branch, documents: &[&Document]) -> Option<Vec<String>> {
    let slots: Vec<_> = documents.iter().map(|document| &document.slot).collect();
    let mut texts = Vec::new();
    let text = |message: Message| {
        let calls = calls_as_text(&message);
        message.text + &calls
    };
    branch::read(session, &slots, false, |_, entry| texts.push(Message::of(entry).map(text).unwrap_or_default()))
        .await?;
    (texts.len() == documents.len()).then_some(texts)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_lower_case_agrees_with_the_slow_one() {
        for text in ["Plain", "§1§ Marked\n数据 X", "Plain\nÜBER ΟΔΟΣ", "ǅ", &format!("{}Ü", "x".repeat(127))]
        {
            assert_eq!(super::lowered(text.into()), text.to_lowercase());
        }
    }
}
