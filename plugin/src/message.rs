//! A message reduced to what the digest and recall use.

use forefold_abi::json::Loose;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Speaker {
    User,
    Assistant,
    Tool {
        name: String,
        call_id: String,
        failed: bool,
    },
    /// The user's `!` command, on the first line, and its output.
    Shell,
    /// An extension's message or a branch summary.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub speaker: Speaker,
    pub text: String,
    pub calls: Vec<Call>,
}

impl Message {
    /// `None` for an entry that Pi never sends to a provider.
    pub fn of(entry: Value) -> Option<Self> {
        let message = forefold_abi::entries::messages(entry).pop()?;
        let (speaker, text) = match message.text("role") {
            "user" => (Speaker::User, text_of(&message["content"])),
            "assistant" if !matches!(message.text("stopReason"), "error" | "aborted") => {
                (Speaker::Assistant, text_of(&message["content"]))
            }
            "toolResult" => {
                let (name, call_id) = (message.text("toolName").into(), message.text("toolCallId").into());
                (Speaker::Tool { name, call_id, failed: message["isError"] == true }, text_of(&message["content"]))
            }
            "bashExecution" if message["excludeFromContext"] != true => {
                (Speaker::Shell, format!("Ran `{}`\n{}", message.text("command"), message.text("output")))
            }
            "custom" => (Speaker::Other, text_of(&message["content"])),
            "branchSummary" => (Speaker::Other, message.text("summary").into()),
            _ => return None,
        };
        let calls = message.list("content").iter().filter(|block| block["type"] == "toolCall").map(|block| Call {
            id: block.text("id").into(),
            name: block.text("name").into(),
            arguments: block["arguments"].clone(),
        });
        Some(Self { speaker, text, calls: calls.collect() })
    }
}

/// The text of a string or a list of content blocks.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        _ => String::new(),
    }
}

/// Every string and number in a value, as text.
pub fn each_leaf(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| each_leaf(item, visit)),
        Value::Object(fields) => fields.values().for_each(|field| each_leaf(field, visit)),
        Value::Null | Value::Bool(_) => {}
    }
}
