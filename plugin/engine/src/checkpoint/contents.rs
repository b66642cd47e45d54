//! What a reader is sent of a context, part by part.

use super::binding::Reader;
use super::prior::Prior;
use crate::memory::digest::inert;
use crate::transcript::branch::{self, Branch};
use crate::wire::items::{self, Kind};
use forefold_abi::entries::{BYTES_PER_TOKEN, Slot};
use serde_json::Value;

const ENCRYPTED: &str = "The provider's encrypted checkpoint";
const SUMMARY: &str = "The summary";
const LOCAL: &str = "Your words and the digest";

#[derive(Debug)]
pub struct Part {
    pub name: String,
    /// Estimated.
    pub tokens: u64,
    /// What can be read of it here.
    pub text: Option<String>,
    pub is_sent: bool,
}

impl Part {
    fn sized(name: &str, tokens: u64) -> Self {
        Self { name: name.into(), tokens, text: None, is_sent: true }
    }

    fn readable(name: &str, text: &str) -> Self {
        Self { text: Some(text.trim().into()), ..Self::sized(name, text.len() as u64 / BYTES_PER_TOKEN) }
    }
}

pub fn sent_tokens(parts: &[Part]) -> u64 {
    parts.iter().filter(|part| part.is_sent).map(|part| part.tokens).sum()
}

/// The system prompt and tools of a context, as the session recorded them.
pub async fn prompt(session: &dyn Branch, slots: &[Slot]) -> Option<Part> {
    let holders = slots.iter().filter(|slot| matches!(slot.entry.kind.as_str(), "system" | "compaction"));
    let mut tokens = 0;
    let weigh =
        |_: &Slot, entry: Value| tokens += items::weigh(&entry["message"]) + items::weigh(&entry["systemMessage"]);
    branch::read(session, &holders.collect::<Vec<_>>(), true, weigh).await?;
    Some(Part::sized("System prompt and tools", tokens))
}

pub fn messages(slots: &[Slot]) -> Part {
    let count = slots.iter().filter(|slot| slot.entry.is_message()).count();
    Part::sized(&format!("Recent messages, word for word ({count})"), branch::weigh(slots))
}

/// The parts of a checkpoint, in the order in which replay puts them.
pub fn checkpoint(prior: &Prior, reader: &Reader) -> Vec<Part> {
    let own = prior.opaque_for(reader);
    let mut parts = Vec::new();
    if let Some(opaque) = own {
        let (inputs, results): (Vec<_>, Vec<_>) =
            opaque.history().iter().partition(|item| items::kind(item) == Kind::Input);
        let words: Vec<_> = inputs.iter().map(|item| items::text_of(&item["content"])).collect();
        if opaque.is_encrypted() {
            parts.push(Part::readable("Your own words", &words.join("\n\n")));
            parts.push(Part::sized(ENCRYPTED, items::weigh_all(results)));
        } else {
            let text = prior.checkpoint.narrative.as_ref().map(|narrative| narrative.text.clone());
            parts.push(Part { text, ..Part::sized(SUMMARY, items::weigh_all(results)) });
            parts.push(Part::readable(LOCAL, &words.join("\n\n")));
        }
    }
    if own.is_none_or(|opaque| opaque.is_encrypted()) {
        let is_sent = own.is_none_or(|opaque| !opaque.complete);
        parts.extend(summary(prior).into_iter().map(|part| Part { is_sent, ..part }));
    }
    let foreign = prior.checkpoint.opaque.iter().filter(|opaque| opaque.is_encrypted() && !opaque.is_for(reader));
    let unsent = |tokens| Part { is_sent: false, ..Part::sized("Another model's encrypted checkpoint", tokens) };
    parts.extend(foreign.map(|opaque| unsent(items::weigh_all(opaque.result()))));
    parts.retain(|part| part.tokens > 0);
    parts
}

fn summary(prior: &Prior) -> Vec<Part> {
    if prior.checkpoint.method == super::amend::EDIT {
        return vec![Part::readable("The summary, as you edited it", &prior.summary)];
    }
    let Some(narrative) = &prior.checkpoint.narrative else { return vec![Part::readable(LOCAL, &prior.summary)] };
    let text = inert(&narrative.text);
    let (written, local) =
        prior.summary.split_at(prior.summary.find(&text).map_or(prior.summary.len(), |at| at + text.len()));
    vec![Part::readable(SUMMARY, written), Part::readable(LOCAL, local)]
}
