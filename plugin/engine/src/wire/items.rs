//! The little that must be known about conversation items, in any provider's wire format.

use crate::text::clip;
use forefold_abi::entries::{BYTES_PER_TOKEN, IMAGE_TOKENS};
use forefold_abi::json::Loose;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The system prompt or tool declarations. No compaction holds them.
    Pinned,
    /// A change of thinking effort.
    Setting,
    Input,
    Reply,
    ToolResult,
}

pub fn kind(item: &Value) -> Kind {
    let is_result = |block: &Value| {
        block["type"] == "tool_result" || block.get("toolResult").or(block.get("functionResponse")).is_some()
    };
    match (item.text("type"), item.text("role")) {
        ("configuration_update", _) => Kind::Setting,
        (_, "system") if item["content"] == json!([]) => Kind::Setting,
        ("tool_search_call" | "tool_search_output", _) | (_, "system" | "developer") => Kind::Pinned,
        (_, "tool" | "toolResult") => Kind::ToolResult,
        (kind, _) if kind.ends_with("_output") && kind != "model_output" || kind == "function_result" => {
            Kind::ToolResult
        }
        (_, "user") if item.list("content").iter().chain(item.list("parts")).any(is_result) => Kind::ToolResult,
        ("user_input", _) | (_, "user") => Kind::Input,
        _ => Kind::Reply,
    }
}

pub fn is_conversation(item: &Value) -> bool {
    !matches!(kind(item), Kind::Pinned | Kind::Setting)
}

/// A Responses compaction item.
pub fn is_opaque(item: &Value) -> bool {
    matches!(item.text("type"), "compaction" | "compaction_summary") && !item.text("encrypted_content").is_empty()
}

/// A Responses user message.
pub fn user_message(text: &str) -> Value {
    json!({ "role": "user", "content": [{ "type": "input_text", "text": text }] })
}

/// If this block is an image, a text block of the same format to put in its place.
fn image_placeholder(block: &Value) -> Option<Value> {
    const TEXT: &str = "[image omitted: the request was too large]";
    match block.text("type") {
        "input_image" => Some(json!({ "type": "input_text", "text": TEXT })),
        "image" | "image_url" => Some(json!({ "type": "text", "text": TEXT })),
        "" if block["inlineData"].is_object() || block["image"]["source"].is_object() => Some(json!({ "text": TEXT })),
        _ => None,
    }
}

pub fn is_image(block: &Value) -> bool {
    image_placeholder(block).is_some()
}

pub fn has_images(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_images),
        Value::Object(fields) => is_image(value) || fields.values().any(has_images),
        _ => false,
    }
}

pub fn remove_images(value: &mut Value) {
    match (image_placeholder(value), value) {
        (Some(placeholder), value) => *value = placeholder,
        (None, Value::Array(items)) => items.iter_mut().for_each(remove_images),
        (None, Value::Object(fields)) => fields.values_mut().for_each(remove_images),
        _ => {}
    }
}

/// `item` with the cache mark of `marked`, on APIs that look for a cached prefix only at a mark.
pub fn with_cache_mark_of(item: &Value, marked: &Value) -> Option<Value> {
    let mark = marked.list("content").iter().find_map(|block| block.get("cache_control"))?;
    let mut item = item.clone();
    item["content"].as_array_mut()?.last_mut()?.as_object_mut()?.insert("cache_control".into(), mark.clone());
    Some(item)
}

/// Estimated tokens, before calibration.
pub fn weigh(value: &Value) -> u64 {
    match value {
        Value::String(text) => (text.len() as u64).div_ceil(BYTES_PER_TOKEN),
        Value::Array(items) => items.iter().map(weigh).sum(),
        Value::Object(_) if is_image(value) => IMAGE_TOKENS,
        Value::Object(fields) => fields.values().map(weigh).sum(),
        _ => 0,
    }
}

pub fn weigh_all<'a>(items: impl IntoIterator<Item = &'a Value>) -> u64 {
    items.into_iter().map(weigh).sum()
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

pub fn mentions(value: &Value, needle: &str) -> bool {
    let mut found = false;
    each_leaf(value, &mut |text| found = found || text.contains(needle));
    found
}

/// Cuts every text to `max` bytes, apart from signed or encrypted ones, which must stay whole.
pub fn shorten(value: &mut Value, max: usize) {
    match value {
        Value::String(text) if text.len() > max => *text = clip(text, max).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, max)),
        Value::Object(fields) if !fields.contains_key("signature") && !fields.contains_key("encrypted_content") => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| !key.ends_with("Signature")) {
                match field.as_str().filter(|text| key == "arguments" && text.len() > max) {
                    Some(arguments) => *field = json!({ "shortened": clip(arguments, max) }).to_string().into(),
                    None => shorten(field, max),
                }
            }
        }
        _ => {}
    }
}

/// The ends of the closed groups of `items`: no call is parted from its result, nor reasoning from its reply.
pub fn group_ends(items: &[Value]) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut previous: Option<(usize, Kind)> = None;
    for (at, item) in items.iter().enumerate().filter(|(_, item)| is_conversation(item)) {
        match (previous, kind(item)) {
            (Some((before, _)), Kind::Input) | (Some((before, Kind::Input | Kind::ToolResult)), Kind::Reply) => {
                ends.push(before + 1);
            }
            _ => {}
        }
        previous = Some((at, kind(item)));
    }
    // A request holds one opaque item at most, so an earlier one goes into the first piece.
    let opaque = items.iter().position(is_opaque);
    ends.retain(|end| Some(*end) > opaque);
    ends.push(items.len());
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_closed_in_every_format() {
        let formats = json!([
            [{ "role": "user" }, { "type": "function_call" }, { "type": "function_call_output" }, { "type": "reasoning" }],
            [{ "role": "user" }, { "role": "assistant" }, { "role": "tool" }, { "role": "assistant" }],
            [{ "role": "user" }, { "role": "assistant" }, { "role": "user", "content": [{ "type": "tool_result" }] }, {}],
            [{ "role": "user" }, { "role": "assistant" }, { "role": "user", "content": [{ "toolResult": {} }] }, {}],
            [{ "role": "user" }, { "role": "model" }, { "role": "user", "parts": [{ "functionResponse": {} }] }, {}],
            [{ "type": "user_input" }, { "type": "model_output" }, { "type": "function_result" }, {}],
        ]);
        for items in formats.as_array().unwrap() {
            assert_eq!(group_ends(items.as_array().unwrap()), [1, 3, 4], "{items}");
        }
    }

    #[test]
    fn shortening_keeps_arguments_valid_and_ciphertext_whole() {
        let long = "x".repeat(1000);
        let mut items = json!([{ "arguments": json!({ "a": long }).to_string() }, { "encrypted_content": long }]);
        shorten(&mut items, 200);
        let arguments: Value = serde_json::from_str(items[0].text("arguments")).unwrap();
        assert!(arguments.text("shortened").len() <= 200);
        assert_eq!(items[1]["encrypted_content"], long);
    }
}
