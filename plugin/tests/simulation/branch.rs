//! A session in memory, and how Pi renders it behind a filter that may hide the secret.

use crate::provider::{SECRET, Sender, WINDOW};
use forefold_abi::entries::{self, Outline, Size};
use forefold_abi::events::*;
use forefold_abi::json::Loose;
use serde_json::{Value, json};
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Filter {
    #[default]
    Everywhere,
    CloudOnly,
    Off,
}

pub struct Request {
    pub items: Vec<Value>,
    pub displaced_summary: Option<String>,
    pub sender: Sender,
}

/// Provider, API, model and account. The first two share their items.
pub const READERS: [[&str; 4]; 5] = [
    ["openai-codex", "openai-codex-responses", "gpt-6-sol", "a"],
    ["openai-codex", "openai-codex-responses", "gpt-6-luna", "a"],
    ["openai-codex", "openai-codex-responses", "gpt-6-sol", "b"],
    ["openai", "openai-responses", "gpt-5.5", "a"],
    ["local", "openai-completions", "qwen", "a"],
];

#[derive(Default)]
pub struct Branch {
    pub entries: Vec<(Outline, Value)>,
    pub reader: usize,
    pub filter: Filter,
    pub witness: Option<(WitnessRef, Arc<Request>)>,
    ids: u32,
}

pub fn user_item(text: &str) -> Value {
    json!({ "role": "user", "content": [{ "type": "input_text", "text": text }] })
}

impl Branch {
    pub fn append(&mut self, entry: Value, target: Option<String>) -> String {
        self.ids += 1;
        let (id, parent_id) = (format!("e{}", self.ids), self.entries.last().map(|(last, _)| last.id.clone()));
        let kind = entry["message"]["role"].as_str().unwrap_or(entry.text("type")).into();
        let bytes = entry["message"]["content"][0].text("text").len() + entry.text("summary").len();
        let size = Size { bytes: (bytes + entry["message"].list("content").len()) as u32, images: 0 };
        self.entries.push((Outline { id: (&id).into(), parent_id, kind, size, target: target.map(Into::into) }, entry));
        id
    }

    pub fn commit(&mut self, Compaction { summary, details, first_kept_entry_id, .. }: Compaction) {
        self.append(json!({ "type": "compaction", "summary": summary, "details": details }), first_kept_entry_id);
    }

    pub fn entry(&self, id: &str) -> Value {
        self.entries.iter().rfind(|(outline, _)| outline.id == id).map(|(_, entry)| entry.clone()).unwrap_or_default()
    }

    /// The wire items of the context, filtered.
    pub fn render(&self) -> Vec<Value> {
        let slots = entries::context(self.entries.iter().map(|(outline, _)| outline.clone()).collect());
        let edited = slots.iter().filter_map(|slot| {
            entries::edited(self.entry(&slot.entry.id), slot.edit.as_ref().map(|id| self.entry(id)).as_ref())
        });
        let shown = if self.sender().filtered { "[hidden]" } else { SECRET };
        let items = edited.flat_map(entries::messages).filter_map(|message| {
            let text = message["content"][0]["text"].as_str().unwrap_or(message.text("summary")).replace(SECRET, shown);
            Some(match message.text("role") {
                "assistant" if message["stopReason"] == "error" => return None,
                "assistant" if message["stopReason"] == "toolUse" => json!({ "type": "function_call" }),
                "assistant" => json!({ "type": "message", "role": "assistant", "content": text }),
                "toolResult" => json!({ "type": "function_call_output", "output": text }),
                _ => user_item(&text),
            })
        });
        [json!({ "role": "developer", "content": "The prompt." })].into_iter().chain(items).collect()
    }

    pub fn sender(&self) -> Sender {
        let filtered = self.filter == Filter::Everywhere
            || (self.filter == Filter::CloudOnly && READERS[self.reader][0] != "local");
        Sender { owner: self.reader.max(1).to_string(), filtered }
    }

    pub fn credential(&self) -> Option<String> {
        // A token whose subject is the account.
        Some(if READERS[self.reader][3] == "a" { "e30.eyJzdWIiOiJhIn0.x" } else { "e30.eyJzdWIiOiJiIn0.x" }.into())
    }

    pub fn model(&self) -> Model {
        let [provider, api, id, _] = READERS[self.reader].map(String::from);
        Model { provider, api, id, context_window: WINDOW, max_tokens: 1000, ..Model::default() }
    }
}
