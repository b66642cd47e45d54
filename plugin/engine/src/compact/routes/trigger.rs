//! The ordinary Responses request with a `compaction_trigger` item at its end.

use crate::compact::operation::{Item, Operation, Piece};
use crate::reasons::{Advice, Failure};
use forefold_abi::events::Model;
use serde_json::json;

/// With a trigger, a lower limit is refused.
const MIN_OUTPUT_TOKENS: u64 = 20_000;
const FEATURE: &str = "remote_compaction_v2";

/// Whether the endpoint serves OpenAI's models, but is not known to take the trigger.
pub fn is_a_guess(model: &Model) -> bool {
    let is_proxy = !matches!(model.provider.as_str(), "openai" | "github-copilot") && model.id.starts_with("gpt-");
    model.api == "azure-openai-responses" || (model.api == "openai-responses" && is_proxy)
}

/// The request was accepted without the trigger, so that is what such an endpoint objects to, however it words it.
fn blame_trigger(failure: Failure, model: &Model) -> Failure {
    let is_refused = failure.advice == Advice::GiveUp && matches!(failure.status, Some(400 | 422));
    let is_lacking = is_a_guess(model) && (is_refused || failure.advice == Advice::Ignored);
    if is_lacking { failure.with(Advice::Unsupported) } else { failure }
}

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
    let piece = operation.respond(endpoint, payload).await.and_then(Piece::of_output);
    piece.map_err(|failure| blame_trigger(failure, operation.model))
}
