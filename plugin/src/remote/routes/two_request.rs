//! For `gpt-*` on chat completions, by choice: `/responses/compact` must accept the history, then a summary is kept.

use super::{Piece, compact_endpoint, summary};
use crate::message::text_of;
use crate::remote::{failure::Failure, operation::Operation, stream, wire, witness::Item};
use forefold_abi::json::Loose;
use serde_json::Value;

pub async fn compact(operation: &Operation<'_>, items: &[Item]) -> Result<Piece, Failure> {
    let render = |message: &Value| {
        let calls: String = message.list("tool_calls").iter().map(|call| format!("\n{}", call["function"])).collect();
        format!("[{}]\n{}{calls}\n\n", message.text("role"), text_of(&message["content"]))
    };
    let messages = items.iter().map(|item| operation.witness.value(item)).filter(|item| wire::is_conversation(item));
    let input = vec![wire::user_message(&messages.map(render).collect::<String>())];
    stream::only_opaque_item(&compact_endpoint::post(operation, "/chat/completions", input).await?)?;
    summary::compact(operation, items).await
}
