//! A message reduced to what the standing words, the digest and recall use.

use crate::wire::items::text_of;
use forefold_abi::json::Loose;
use serde::Serialize;
use serde_json::{Value, json};

const PIN_TYPE: &str = "forefold-pin";
/// The first line of a pin's message. The pin's text follows.
const PINNED: &str = "[Forefold] The user pinned this. It holds until they unpin it:";
const UNPINNED: &str = "[Forefold] The user unpinned this. It no longer holds:";

/// What `/forefold pin` and `unpin` add to the session, in the form of Pi's custom messages.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PinMessage {
    pub custom_type: &'static str,
    pub content: String,
    pub details: Value,
}

impl PinMessage {
    pub fn new(key: &str, text: &str, withdrawn: bool) -> Self {
        let content = format!("{}\n{text}", if withdrawn { UNPINNED } else { PINNED });
        Self { custom_type: PIN_TYPE, content, details: json!({ "key": key, "withdrawn": withdrawn }) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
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
    /// `key` names the pin, whatever a filter makes of its text.
    Pin {
        key: String,
        withdrawn: bool,
    },
    /// An extension's message or a branch summary.
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Call {
    pub fn path(&self) -> Option<&str> {
        ["path", "file_path"].iter().find_map(|key| self.arguments[key].as_str())
    }

    pub fn command(&self) -> Option<&str> {
        self.arguments["command"].as_str()
    }

    pub fn changes_a_file(&self) -> bool {
        ["edit", "write", "multiedit"].iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }
}

/// Pi has no such tool of its own, and extensions name theirs along these lines.
pub fn is_question_tool(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    name == "ask" || ["question", "askuser", "userinput", "interview", "clarif"].iter().any(|part| name.contains(part))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// The id of its entry, by which recall finds it.
    pub entry: String,
    pub speaker: Speaker,
    pub text: String,
    pub calls: Vec<Call>,
}

impl Message {
    /// `None` for an entry that Pi never sends to a provider.
    pub fn of(mut entry: Value) -> Option<Self> {
        let id = entry.text("id").into();
        // Recall reads every entry of a session, so the usual kind is neither converted nor copied.
        let mut message = match entry.text("type") {
            "message" => entry["message"].take(),
            _ => forefold_abi::entries::messages(entry).pop()?,
        };
        let (speaker, text) = match message.text("role") {
            "user" => (Speaker::User, text_of(&message["content"])),
            "assistant" if !matches!(message.text("stopReason"), "error" | "aborted") => {
                (Speaker::Assistant, text_of(&message["content"]))
            }
            "toolResult" => {
                let (name, call_id) = (message.text("toolName").into(), message.text("toolCallId").into());
                (
                    Speaker::Tool { name, call_id, failed: message["isError"] == true },
                    take_text(&mut message["content"]),
                )
            }
            "bashExecution" if message["excludeFromContext"] != true => {
                (Speaker::Shell, format!("Ran `{}`\n{}", message.text("command"), message.text("output")))
            }
            "custom" if message["customType"] == PIN_TYPE => pin(&text_of(&message["content"]), &message["details"]),
            "custom" => (Speaker::Other, text_of(&message["content"])),
            "branchSummary" => (Speaker::Other, message.text("summary").into()),
            _ => return None,
        };
        let blocks = message["content"].as_array_mut().into_iter().flatten();
        let calls = blocks.filter(|block| block["type"] == "toolCall").map(|block| Call {
            id: block.text("id").into(),
            name: block.text("name").into(),
            arguments: block["arguments"].take(),
        });
        Some(Self { entry: id, speaker, text, calls: calls.collect() })
    }
}

fn take_text(content: &mut Value) -> String {
    if let Some([only]) = content.as_array_mut().map(Vec::as_mut_slice)
        && let Some(Value::String(text)) = only.get_mut("text")
    {
        return std::mem::take(text);
    }
    text_of(content)
}

fn pin(content: &str, details: &Value) -> (Speaker, String) {
    let speaker = Speaker::Pin { key: details.text("key").into(), withdrawn: details["withdrawn"] == true };
    (speaker, content.split_once('\n').map_or(content, |(_label, text)| text).into())
}
