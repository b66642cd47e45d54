//! Some Claude models drop all earlier thinking once user text follows a tool result. That changes the prefix, so a
//! request for a summary would miss the cache. It reaches them as one more tool result instead.

use crate::compact::operation::Operation;
use serde_json::Value;

const KEEP_ONLY_THE_TURN: [&str; 6] = ["claude-3-7", "haiku-4", "sonnet-4-5", "sonnet-4-2", "opus-4-1", "opus-4-2"];

/// A 4.0 model is named by its date, by a zero or by nothing, so all are spelled as the start of a date.
fn drops_thinking(model_id: &str) -> bool {
    let id = format!("{}-2", model_id.replace(['.', '@'], "-").replace("-4-0", "-4"));
    id.contains("claude") && KEEP_ONLY_THE_TURN.iter().any(|name| id.contains(name))
}

fn has_thinking(item: &Value) -> bool {
    let blocks = item["content"].as_array().into_iter().flatten();
    let is_thinking = |block: &Value| block["type"] == "thinking" || block.get("reasoningContent").is_some();
    item.get("reasoning_details").is_some() || { blocks }.any(is_thinking)
}

pub fn is_at_stake(operation: &Operation) -> bool {
    drops_thinking(&operation.model.id) && operation.witness.items.iter().any(has_thinking)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_older_models_are_known_by_every_spelling() {
        let dropping = [
            "claude-haiku-4-5-20251001",
            "anthropic/claude-sonnet-4.5",
            "us.anthropic.claude-opus-4-1-20250805-v1:0",
            "claude-opus-4-20250514",
            "claude-sonnet-4@20250514",
            "claude-sonnet-4-0",
            "claude-sonnet-4",
        ];
        let keeping = ["claude-opus-4-5", "claude-sonnet-4.6", "claude-haiku-5-5", "claude-fable-5", "qwen"];
        assert_eq!(dropping.map(drops_thinking), [true; 7]);
        assert_eq!(keeping.map(drops_thinking), [false; 5]);
    }
}
