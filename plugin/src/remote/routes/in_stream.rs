//! In-stream `context_management`, forced by a threshold that the request is sure to exceed.

use super::Piece;
use crate::remote::failure::Failure;
use crate::remote::{operation::Operation, stream, wire, witness::Item};
use serde_json::json;

const LOWEST_THRESHOLD: u64 = 1000;

pub async fn compact(operation: &Operation<'_>, items: &[Item]) -> Result<Piece, Failure> {
    let endpoint = operation.endpoint("/responses").await?;
    let input = operation.witness.values(items);
    // As high as is safe, so that the reply that follows does not set off a second compaction.
    let threshold = (wire::weigh_all(&input) / 4).max(LOWEST_THRESHOLD);
    let mut payload = operation.witness.payload(input);
    payload["context_management"] = json!([{ "type": "compaction", "compact_threshold": threshold }]);
    let output = operation.respond(endpoint, payload).await?;
    // The model goes on to reply. That is thrown away, so only an item that comes before it covers just the input.
    let before_reply = output.iter().take_while(|item| wire::is_opaque(item)).count();
    Ok(Piece { carry: vec![stream::only_opaque_item(&output[..before_reply])?], text: None })
}
