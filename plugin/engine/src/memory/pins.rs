//! Pins: text that the user wants in every request. Each pin and unpin is a message of the session, so pins follow the
//! branch and pass every filter.

use super::excerpt::brief;
use crate::text::{grouped, printable};
use crate::transcript::branch::{self, Branch};
use crate::transcript::message::{Message, PinMessage, Speaker};
use forefold_abi::entries::Slot;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;

/// For all pins together. They never give way, so they must leave room in the smallest window.
const MAX_BYTES: usize = 8000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pin {
    pub key: String,
    pub text: String,
}

/// Carries out a pin or an unpin. Any other message changes nothing.
pub fn apply(pins: &mut Vec<Pin>, message: &Message) {
    let Speaker::Pin { key, withdrawn } = &message.speaker else { return };
    let known = pins.iter().position(|pin| pin.key == *key);
    match (known, withdrawn) {
        (Some(at), true) => drop(pins.remove(at)),
        (_, false) if message.text.trim().is_empty() => {}
        (Some(at), false) => pins[at].text.clone_from(&message.text),
        (None, false) => pins.push(Pin { key: key.clone(), text: message.text.clone() }),
        (None, true) => {}
    }
}

/// The pins of a branch, oldest first.
#[derive(Default)]
pub struct Pins {
    pub in_force: Vec<Pin>,
    /// Those that the model is still sent. Another author's compaction drops the rest.
    in_context: Vec<Pin>,
}

/// What a command comes to.
#[derive(Debug, PartialEq)]
pub struct Change {
    /// To be added to the session.
    pub messages: Vec<PinMessage>,
    pub notice: String,
}

impl Pins {
    /// Reads back as far as Forefold's latest checkpoint, which holds all the pins before it.
    pub async fn read(session: &dyn Branch) -> Option<Self> {
        let (mut contexts, mut stored, mut leaf) = (Vec::new(), None, None);
        let mut visited = HashSet::new();
        loop {
            let slots = branch::context(session, leaf).await?;
            let may_be_pin =
                |slot: &&Slot| slot.entry.kind == "custom_message" && (slot.entry.size.bytes as usize) < 2 * MAX_BYTES;
            let compaction = slots.first().filter(|slot| slot.entry.kind == "compaction");
            let wanted: Vec<_> = compaction.into_iter().chain(slots.iter().filter(may_be_pin)).collect();
            let mut messages = Vec::new();
            let visit = |_: &Slot, entry: Value| match entry["type"] == "compaction" {
                true if entry["details"]["kind"] == "forefold" => {
                    stored = Some(Vec::deserialize(&entry["details"]["pins"]).unwrap_or_default());
                }
                _ => messages.extend(Message::of(entry)),
            };
            branch::read(session, &wanted, false, visit).await?;
            contexts.push(messages);
            leaf = compaction.and_then(|slot| slot.entry.parent_id.as_deref()).map(String::from);
            if stored.is_some() || leaf.clone().is_none_or(|leaf| !visited.insert(leaf)) {
                break;
            }
        }
        let after = |mut pins: Vec<Pin>, messages: &Vec<Message>| {
            messages.iter().for_each(|message| apply(&mut pins, message));
            pins
        };
        let in_force = contexts.iter().rev().fold(stored.unwrap_or_default(), after);
        let in_context = if contexts.len() == 1 { in_force.clone() } else { after(Vec::new(), &contexts[0]) };
        Some(Self { in_force, in_context })
    }

    /// The messages that put dropped pins back.
    pub fn restated(&self) -> Vec<PinMessage> {
        let dropped = self.in_force.iter().filter(|pin| !self.in_context.iter().any(|sent| sent.key == pin.key));
        dropped.map(|pin| PinMessage::new(&pin.key, &pin.text, false)).collect()
    }

    pub fn list(&self) -> String {
        let line = |(at, pin): (usize, &Pin)| format!("\n{}. {}", at + 1, pin.text.replace('\n', "\n   "));
        match self.in_force.iter().enumerate().map(line).collect::<String>() {
            lines if lines.is_empty() => "Nothing is pinned on this branch. Add a pin with /forefold pin TEXT.".into(),
            lines => format!("Pinned on this branch:{lines}"),
        }
    }

    pub fn pin(&self, text: &str) -> Result<Change, String> {
        let text = printable(text.trim());
        let used: usize = self.in_force.iter().map(|pin| pin.text.len()).sum();
        if text.is_empty() {
            return Err("say what to pin, as in /forefold pin Never touch the billing table.".into());
        } else if let Some(at) = self.in_force.iter().position(|pin| pin.text == text) {
            return Err(format!("that is already pin {}.", at + 1));
        } else if used + text.len() > MAX_BYTES {
            let (most, all) = (grouped(MAX_BYTES as u64), grouped((used + text.len()) as u64));
            return Err(format!(
                "pins may have {most} bytes together, and this would make {all}. Shorten or unpin one."
            ));
        }
        let notice = "Pinned. It stays through every compaction, until /forefold unpin.".into();
        Ok(Change {
            messages: vec![PinMessage::new(&uuid::Uuid::new_v4().simple().to_string()[..8], &text, false)],
            notice,
        })
    }

    /// `which` is a number from the list, a pin's text, or `all`. It may be empty if there is only one pin.
    pub fn unpin(&self, which: &str) -> Result<Change, String> {
        let which = which.trim();
        let is_meant = |(at, pin): &(usize, &Pin)| match which.parse::<usize>() {
            Ok(number) => number == at + 1,
            Err(_) => which == "all" || which == pin.text || (which.is_empty() && self.in_force.len() == 1),
        };
        let meant: Vec<_> = self.in_force.iter().enumerate().filter(is_meant).map(|(_, pin)| pin).collect();
        let notice = match meant[..] {
            [] if self.in_force.is_empty() => return Err("nothing is pinned on this branch.".into()),
            [] => {
                return Err(format!("use /forefold unpin with a number from this list, or with all.\n{}", self.list()));
            }
            [only] => format!("Unpinned: {}", brief(&only.text, 200)),
            _ => format!("Unpinned all {}.", meant.len()),
        };
        Ok(Change { messages: meant.iter().map(|pin| PinMessage::new(&pin.key, &pin.text, true)).collect(), notice })
    }
}
