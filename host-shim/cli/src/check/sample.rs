//! A small built-in session, and a host's answers about it. Its model is made up, and nothing is ever sent.

use forefold_abi::asks::Ask;
use forefold_abi::events::Usage;
use forefold_abi::json::Loose;
use serde_json::{Value, json};
use std::sync::LazyLock;

const STEPS: usize = 4;
const PROMPT: &str = "You are a coding agent.";

/// Pi messages, oldest first. Each is also its own wire item, and its position is its entry's id.
static MESSAGES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let step = |number| {
        let report = format!("The parser's case {number} passes, and its input was read to the end. ").repeat(60);
        [message("user", &format!("Run case {number}, and never edit the fixtures.")), message("assistant", &report)]
    };
    (1..=STEPS).flat_map(step).collect()
});

fn message(role: &str, text: &str) -> Value {
    let mut message = json!({ "role": role, "content": [{ "type": "text", "text": text }] });
    if role == "assistant" {
        (message["stopReason"], message["usage"]) = ("stop".into(), json!(Usage::default()));
    }
    message
}

fn wire_item(message: &Value) -> Value {
    json!({ "role": message["role"], "content": message["content"] })
}

fn position(id: &str) -> Option<usize> {
    id.parse().ok().filter(|at| *at < MESSAGES.len())
}

pub fn has_entry(id: &str) -> bool {
    position(id).is_some()
}

/// The last request ended on the last user message, and has been answered.
pub fn facts(id: &str) -> Value {
    let model = json!({
        "provider": "sample", "api": "openai-completions", "id": "model", "contextWindow": 8000, "maxTokens": 2000,
    });
    let witness = json!({ "leafId": (MESSAGES.len() - 2).to_string(), "model": "sample/model" });
    let settings = json!({ "compaction": { "keepRecentTokens": 1000 } });
    json!({ "id": id, "mode": "rpc", "model": model, "witness": witness, "settings": settings })
}

fn outline(at: usize) -> Value {
    let bytes = MESSAGES[at]["content"][0].text("text").len();
    let parent = at.checked_sub(1).map(|parent| parent.to_string());
    json!({ "id": at.to_string(), "parentId": parent, "kind": MESSAGES[at]["role"], "size": { "bytes": bytes } })
}

fn entry(id: &str) -> Option<Value> {
    let at = position(id)?;
    Some(json!({ "type": "message", "id": id, "parentId": outline(at)["parentId"], "message": MESSAGES[at] }))
}

/// `None` is "cannot": there is no endpoint, no user and no file.
pub fn answer(ask: Ask) -> Option<Value> {
    Some(match ask {
        Ask::Outline { leaf, until, limit } => {
            let last = leaf.map_or(Some(MESSAGES.len() - 1), |leaf| position(&leaf))?;
            let first = until.and_then(|until| position(&until)).filter(|first| *first <= last).unwrap_or(0);
            (first..=last).rev().take(limit).map(outline).collect()
        }
        Ask::Entries { ids, .. } => ids.iter().map(|id| entry(id).unwrap_or_default()).collect(),
        Ask::Witness { from } => {
            let sent = MESSAGES[..MESSAGES.len() - 1].iter().map(wire_item);
            let items: Value =
                [json!({ "role": "system", "content": PROMPT })].into_iter().chain(sent).skip(from).collect();
            json!({ "fields": { "model": "model", "messages": [] }, "pointer": "/messages", "items": items })
        }
        Ask::Loadout => json!({ "recordedPrompt": PROMPT, "recordedTools": [], "prompt": PROMPT, "tools": [] }),
        Ask::Render { messages } => messages.iter().map(wire_item).collect(),
        Ask::Carry { .. } => {
            let done: String = (1..STEPS).map(|number| format!("- Case {number} was run, and it passes.\n")).collect();
            let summary =
                format!("Goal: run each of the parser's cases.\nRule: never edit the fixtures.\nDone:\n{done}");
            json!({ "message": message("assistant", &summary) })
        }
        Ask::Compact { .. } => "undefined".into(),
        _ => return None,
    })
}
