//! In-stream `context_management`, forced by a threshold that the request is sure to exceed.

use crate::compact::operation::{Item, Operation, Piece};
use crate::reasons::Failure;
use crate::wire::items;
use serde_json::json;

const LOWEST_THRESHOLD: u64 = 1000;

pub async fn compact(operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    let endpoint = operation.endpoint("/responses").await?;
    let input = operation.values(request);
    // As high as is safe, so that the reply that follows does not set off a second compaction.
    let threshold = (items::weigh_all(&input) / 4).max(LOWEST_THRESHOLD);
    let mut payload = operation.witness.payload(input);
    payload["context_management"] = json!([{ "type": "compaction", "compact_threshold": threshold }]);
    let output = operation.respond(endpoint, payload).await?;
    // The model goes on to reply. That is thrown away, so only an item that comes before it covers just the input.
    Piece::of_output(output.map(|output| output.into_iter().take_while(items::is_opaque).collect()))
}
