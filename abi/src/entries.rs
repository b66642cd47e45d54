//! Session entries, and which of them make up the model's context.

use crate::json::Loose;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;

/// What a provider charges for a typical screenshot.
pub const IMAGE_TOKENS: u64 = 1200;
pub const BYTES_PER_TOKEN: u64 = 4;

/// Stored inline, since a large session has hundreds of thousands.
pub type Id = CompactString;

/// How much a message holds. UTF-8 bytes track tokens across scripts better than characters do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct Size {
    pub bytes: u32,
    pub images: u32,
}

impl Size {
    /// An estimate, before calibration against reported usage.
    pub fn tokens(self) -> u64 {
        u64::from(self.bytes).div_ceil(BYTES_PER_TOKEN) + u64::from(self.images) * IMAGE_TOKENS
    }
}

/// An entry without its content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase", default)]
pub struct Outline {
    #[cfg_attr(test, ts(as = "String"))]
    pub id: Id,
    #[cfg_attr(test, ts(as = "Option<String>"))]
    pub parent_id: Option<Id>,
    /// The role for a message, otherwise the entry's type.
    #[cfg_attr(test, ts(as = "String"))]
    pub kind: CompactString,
    pub size: Size,
    /// A compaction's first kept entry, or a context edit's target.
    #[cfg_attr(test, ts(as = "Option<String>"))]
    pub target: Option<Id>,
}

impl Outline {
    /// True if the entry says something to the model, apart from the system prompt.
    pub fn is_message(&self) -> bool {
        self.is_input() || matches!(self.kind.as_str(), "assistant" | "toolResult")
    }

    /// True if the provider sees the entry as a user message.
    pub fn is_input(&self) -> bool {
        match self.kind.as_str() {
            "user" | "custom_message" | "bashExecution" | "branch_summary" => true,
            // Both a message role and a type of entry that has no content.
            "custom" => self.size.tokens() > 0,
            _ => false,
        }
    }
}

/// An entry in context, with the context edit that applies to it.
#[derive(Clone, Debug)]
pub struct Slot {
    pub entry: Outline,
    pub edit: Option<Id>,
}

/// Pairs entries with their latest edits.
pub fn with_edits(entries: Vec<Outline>) -> Vec<Slot> {
    let edits = entries.iter().filter(|entry| entry.kind == "context_edit");
    let mut edits: HashMap<_, _> = edits.filter_map(|edit| Some((edit.target.clone()?, edit.id.clone()))).collect();
    entries.into_iter().map(|entry| Slot { edit: edits.remove(&entry.id), entry }).collect()
}

/// The context of a branch, oldest first: its latest compaction, what that kept, and all that followed.
pub fn context(mut branch: Vec<Outline>) -> Vec<Slot> {
    if let Some(at) = branch.iter().rposition(|entry| entry.kind == "compaction") {
        let mut later = branch.split_off(at);
        let kept = branch.iter().position(|entry| Some(&entry.id) == later[0].target.as_ref()).unwrap_or(at);
        let kept = branch.drain(kept..).filter(|entry| !matches!(entry.kind.as_str(), "system" | "compaction"));
        later.splice(1..1, kept);
        return with_edits(later);
    }
    with_edits(branch)
}

/// Applies a context edit to an entry. `None` if the edit omits it.
pub fn edited(mut entry: Value, edit: Option<&Value>) -> Option<Value> {
    let Some(edit) = edit else { return Some(entry) };
    let content = edit["replacement"].as_object()?.get("content").cloned().unwrap_or_default();
    match (entry.text("type"), entry["message"].text("role")) {
        ("custom_message", _) => entry["content"] = content,
        ("message", "assistant" | "toolResult") if content.is_string() => {
            entry["message"]["content"] = json!([{ "type": "text", "text": content }]);
        }
        ("message", "user" | "assistant" | "toolResult" | "custom") => entry["message"]["content"] = content,
        _ => {}
    }
    Some(entry)
}

/// An entry's time in milliseconds since 1970.
pub fn millis(entry: &Value) -> Option<i64> {
    entry.text("timestamp").parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond)
}

/// The messages that an entry contributes, in the form that Pi's session context has them.
pub fn messages(mut entry: Value) -> Vec<Value> {
    let timestamp = millis(&entry);
    let message = |role: &str, keys: &[&str]| {
        let mut message = json!({ "role": role, "timestamp": timestamp });
        keys.iter()
            .filter_map(|key| Some((key, entry.get(key)?)))
            .for_each(|(key, value)| message[key] = value.clone());
        message
    };
    let mut message = match entry.text("type") {
        "message" if entry["message"].is_object() => entry["message"].take(),
        "custom_message" => message("custom", &["customType", "content", "display", "details"]),
        "branch_summary" if !entry.text("summary").is_empty() => message("branchSummary", &["summary", "fromId"]),
        "compaction" => message("compactionSummary", &["summary", "tokensBefore"]),
        _ => return Vec::new(),
    };
    if message["content"].is_null() {
        match message.text("role") {
            "system" => message["content"] = json!(""),
            "user" | "assistant" | "toolResult" | "custom" => message["content"] = json!([]),
            _ => {}
        }
    }
    entry.get_mut("systemMessage").map(Value::take).filter(Value::is_object).into_iter().chain([message]).collect()
}
