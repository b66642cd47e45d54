//! A small made-up conversation with one planted fact, to try a provider's compaction and replay with.

use super::operation::Operation;
use super::order::Terms;
use super::ports::{Ports, Progress};
use crate::reasons::{Code, Failure};
use crate::transcript::branch::Branch;
use crate::wire::{items::text_of, witness::Witness};
use forefold_abi::entries::{Outline, Size};
use forefold_abi::events::{Model, Usage};
use futures_util::future::{BoxFuture, FutureExt, ready};
use serde::Deserialize;
use serde_json::{Value, json};

const CODE_WORDS: [&str; 8] = ["marigold", "obsidian", "juniper", "albatross", "saffron", "tundra", "walrus", "quince"];
/// About 5,000 tokens, since some providers cache nothing under 4,096.
const SHELVES: usize = 400;
const PROMPT: &str = "You keep the records of a warehouse.";
const REQUEST: &str = "List the shelves, and the vault's code word. I will ask for the code word later.";
const QUESTION: &str = "What is the vault's code word? Answer with that word alone.";

pub struct Sample {
    code_word: &'static str,
    messages: Vec<Value>,
}

fn message(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": [{ "type": "text", "text": text }], "timestamp": 0 })
}

fn after_prompt(messages: impl IntoIterator<Item = Value>) -> Vec<Value> {
    [json!({ "role": "system", "content": PROMPT, "timestamp": 0 })].into_iter().chain(messages).collect()
}

impl Sample {
    pub fn new(model: &Model, seed: u64) -> Self {
        let code_word = CODE_WORDS[seed as usize % CODE_WORDS.len()];
        let shelf = |number| format!("Shelf {number} holds {} crates, as counted this morning.", number * 7 % 90);
        let mut lines: Vec<_> = (1..=SHELVES).map(shelf).collect();
        // In the middle of a reply, where neither the user's words nor the digest can carry it.
        lines.insert(SHELVES / 2, format!("The vault's code word is {code_word}."));
        let reply = json!({
            "role": "assistant", "content": [{ "type": "text", "text": lines.join("\n") }], "timestamp": 0,
            "api": model.api, "provider": model.provider, "model": model.id, "stopReason": "stop",
            "usage": Usage::default(),
        });
        Self { code_word, messages: vec![message("user", REQUEST), reply, message("user", "Reply with the word OK.")] }
    }

    /// As Pi messages.
    pub fn conversation(&self) -> Vec<Value> {
        after_prompt(self.messages.clone())
    }

    pub fn leaf(&self) -> String {
        (self.messages.len() - 1).to_string()
    }

    /// The conversation once it is compacted to this summary, with the question about the planted fact.
    pub fn question(summary: &str) -> Vec<Value> {
        let summary = json!({ "role": "compactionSummary", "summary": summary, "tokensBefore": 0, "timestamp": 0 });
        after_prompt([summary, message("user", QUESTION)])
    }

    pub fn is_answered_by(&self, reply: &str) -> bool {
        reply.to_lowercase().contains(self.code_word)
    }
}

impl Branch for Sample {
    fn outline(&self, _: Option<String>, _: Option<String>, _: usize) -> BoxFuture<'_, Option<Vec<Outline>>> {
        let outline = |(at, message): (usize, &Value)| Outline {
            id: at.to_string().into(),
            parent_id: at.checked_sub(1).map(|parent| parent.to_string().into()),
            kind: message["role"].as_str().unwrap_or_default().into(),
            size: Size { bytes: text_of(&message["content"]).len() as u32, images: 0 },
            ..Outline::default()
        };
        ready(Some(self.messages.iter().enumerate().rev().map(outline).collect())).boxed()
    }

    fn entries(&self, ids: Vec<String>, _: bool) -> BoxFuture<'_, Vec<u8>> {
        let message = |id: &String| self.messages.get(id.parse::<usize>().ok()?);
        let entries = ids.iter().map(|id| json!({ "type": "message", "id": id, "message": message(id) }));
        ready(Value::from_iter(entries).to_string().into_bytes()).boxed()
    }
}

/// Sends the witness as an ordinary turn, and gives the reply's text.
pub async fn turn(witness: &Witness, terms: &Terms, ports: Ports<'_>) -> Result<String, Failure> {
    let operation = Operation::plain(witness, terms, ports.provider, ports.observer);
    ports.observer.note(Progress::Requesting);
    let items = (0..witness.items.len()).map(Into::into).collect();
    let carried = ports.provider.carry(items, Default::default(), operation.sending()).await?;
    operation.spend(Usage::deserialize(&carried.message["usage"]).unwrap_or_default());
    match carried.error {
        _ if carried.timed_out => Err(Code::RemoteTimeout.into()),
        Some(error) => Err(Failure::of_provider(&error, ports.provider.now())),
        None => Ok(text_of(&carried.message["content"])),
    }
}
