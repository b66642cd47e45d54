//! A message reduced to what the digest and recall use.

use crate::wire::items::text_of;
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
