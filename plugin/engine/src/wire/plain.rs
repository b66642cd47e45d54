//! A request's conversation as plain text, whatever its wire format.

use super::items::{self, Kind};
use super::witness::Witness;
use forefold_abi::json::Loose;
use serde_json::Value;
use std::ops::Range;

/// Of each tool result. Pi's own summary reads the same start; a command tends to end with its outcome.
const RESULT_START_CHARS: usize = 2000;
const RESULT_END_BYTES: usize = 300;
const THINKING: [&str; 6] =
    ["thinking", "redacted_thinking", "reasoning", "thought", "thought_summary", "reasoning.text"];

/// Fields that say nothing to a reader.
fn is_plumbing(key: &str) -> bool {
    let key = key.to_lowercase();
    matches!(
        &*key,
        "id" | "type" | "role" | "status" | "phase" | "cache_control" | "cachepoint" | "timestamp" | "usage"
    ) || matches!(&*key, "api" | "provider" | "model" | "stopreason" | "details")
        || ["_id", "callid", "useid", "responseid", "signature"].iter().any(|ending| key.ends_with(ending))
        || ["reasoning", "encrypted"].iter().any(|beginning| key.starts_with(beginning))
}

fn gather(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.trim().is_empty() => texts.push(text.clone()),
        Value::Array(parts) => parts.iter().for_each(|part| gather(part, texts)),
        Value::Object(_) if items::is_image(value) => texts.push("[image]".into()),
        Value::Object(_) if THINKING.contains(&value.text("type")) || value["thought"] == true => {}
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, _)| !is_plumbing(key)) {
                match (key.as_str(), field) {
                    ("arguments" | "input" | "args", Value::Object(_)) => texts.push(field.to_string()),
                    _ => gather(field, texts),
                }
            }
        }
        _ => {}
    }
}

fn shortened(result: &str) -> String {
    let start = result.char_indices().nth(RESULT_START_CHARS).map_or(result.len(), |(at, _)| at);
    match result.ceil_char_boundary(result.len().saturating_sub(RESULT_END_BYTES)) {
        end if end > start => format!("{} […{} bytes left out…] {}", &result[..start], end - start, &result[end..]),
        _ => result.into(),
    }
}

fn passage(item: &Value) -> Option<String> {
    let mut texts = Vec::new();
    gather(item, &mut texts);
    let (label, texts) = match items::kind(item) {
        Kind::Pinned | Kind::Setting => return None,
        Kind::Input => ("User", texts),
        Kind::Reply => ("Assistant", texts),
        Kind::ToolResult => ("Tool result", texts.iter().map(|text| shortened(text)).collect()),
    };
    (!texts.is_empty()).then(|| format!("[{label}]: {}", texts.join("\n")))
}

impl Witness {
    /// These items with no tools, images or thinking: one user message of plain text for each that says something.
    pub fn as_plain_text(&self, range: Range<usize>) -> Self {
        let items = self.items[range].iter().filter_map(passage).map(|text| items::user_message(&text));
        Self { items: items.collect(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_format_gives_its_words_and_no_more() {
        let arguments = json!({ "id": 7 });
        let cases = [
            (json!({ "role": "developer", "content": "Prompt" }), None),
            (json!({ "type": "reasoning", "summary": [{ "text": "Hmm" }], "encrypted_content": "x" }), None),
            (json!({ "type": "compaction", "id": "cmp_1", "encrypted_content": "x" }), None),
            (
                json!({ "role": "user", "content": [{ "type": "text", "text": "Look" }, { "type": "image", "source": {} }] }),
                Some("[User]: Look\n[image]"),
            ),
            (
                json!({ "role": "assistant", "reasoning_content": "Hmm", "tool_calls": [{ "id": "c", "function": { "name": "ls" } }] }),
                Some("[Assistant]: ls"),
            ),
            (
                json!({ "role": "model", "parts": [{ "thought": true, "text": "Hmm" }, { "functionCall": { "name": "ls", "args": arguments } }] }),
                Some("[Assistant]: ls\n{\"id\":7}"),
            ),
            (
                json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": "Done" }] }),
                Some("[Tool result]: Done"),
            ),
        ];
        for (item, expected) in cases {
            assert_eq!(passage(&item).as_deref(), expected);
        }
        let long = shortened(&format!("{}{}end", "é".repeat(2000), "x".repeat(5000)));
        assert!(long.starts_with(&"é".repeat(2000)) && long.ends_with("xend") && long.len() < 4400);
    }
}
