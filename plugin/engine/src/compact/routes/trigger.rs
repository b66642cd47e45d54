//! The ordinary Responses request with a `compaction_trigger` item at its end.

use crate::compact::operation::{Item, Operation, Piece};
use crate::reasons::Failure;
use serde_json::json;

/// With a trigger, a lower limit is refused.
const MIN_OUTPUT_TOKENS: u64 = 20_000;
const FEATURE: &str = "remote_compaction_v2";

pub async fn compact(operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    let mut endpoint = operation.endpoint("/responses").await?;
    if operation.model.api == "openai-codex-responses" {
        let features = endpoint.headers.entry("x-codex-beta-features".into());
        features.and_modify(|others| *others += &format!(",{FEATURE}")).or_insert(FEATURE.into());
    }
    let mut input = operation.values(request);
    input.push(json!({ "type": "compaction_trigger" }));
    let mut payload = operation.witness.payload(input);
    if let Some(limit) = payload["max_output_tokens"].as_u64() {
        payload["max_output_tokens"] = limit.max(MIN_OUTPUT_TOKENS).into();
    }
    Piece::of_output(operation.respond(endpoint, payload).await?)
}
