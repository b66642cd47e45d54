//! For `gpt-*` on chat completions, by choice: `/responses/compact` must accept the history, then a summary is kept.

use super::{compact_endpoint, summary};
use crate::compact::operation::{Item, Operation, Piece};
use crate::reasons::Failure;
use crate::wire::items::{self, text_of};
use forefold_abi::json::Loose;
use serde_json::Value;

pub async fn compact(operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    let render = |message: &Value| {
        let calls: String = message.list("tool_calls").iter().map(|call| format!("\n{}", call["function"])).collect();
        format!("[{}]\n{}{calls}\n\n", message.text("role"), text_of(&message["content"]))
    };
    let messages = request.iter().map(|item| operation.value(item)).filter(|item| items::is_conversation(item));
    let input = vec![items::user_message(&messages.map(render).collect::<String>())];
    compact_endpoint::post(operation, "/chat/completions", input).await?;
    summary::compact(operation, request).await
}
