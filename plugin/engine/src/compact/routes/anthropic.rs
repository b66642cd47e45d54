//! Anthropic's on-demand compaction. Its block is signed but readable, so it is the summary too.

use super::summary;
use crate::checkpoint::replay::ANTHROPIC_BETA as BETA;
use crate::compact::operation::{Item, Operation, Piece};
use crate::prices;
use crate::reasons::{Advice, Code, Failure};
use crate::transcript::screen::Screened;
use crate::wire::stream;
use forefold_abi::json::Loose;
use serde_json::{Value, json};

/// `betas` travels as a header; the rest are refused beside `compaction`.
const NOT_IN_BODY: [&str; 4] = ["betas", "context_management", "stop_sequences", "thread"];

/// Ours replaces the server's, so it is used only for a focus, or for a model that carried on with its work instead.
#[derive(Clone, Copy, PartialEq)]
enum Prompt {
    Servers,
    Ours,
}

pub fn offers_compaction(model_id: &str) -> bool {
    let mut parts = model_id.split('-').skip(1);
    let family = parts.next();
    let mut version = parts.map_while(|part| part.parse::<u8>().ok());
    let version = (version.next().unwrap_or(0), version.next().unwrap_or(0));
    match family {
        Some("opus" | "sonnet") => version >= (4, 6),
        Some("haiku") => version >= (5, 5),
        family => matches!(family, Some("fable" | "mythos")),
    }
}

fn payload(operation: &Operation, request: &[Item], prompt: Prompt) -> Value {
    let mut payload = operation.witness.payload(operation.values(request));
    for (pointer, tokens) in summary::output_room(operation) {
        payload.pointer_mut(&pointer).into_iter().for_each(|limit| *limit = tokens.into());
    }
    let forces_tool = matches!(payload["tool_choice"].text("type"), "any" | "tool");
    if let Some(fields) = payload.as_object_mut() {
        fields.retain(|key, _| !(NOT_IN_BODY.contains(&key.as_str()) || forces_tool && key == "tool_choice"));
    }
    for (parent, key) in [("/output_config", "format"), ("/output_config/task_budget", "remaining")] {
        payload.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(key));
    }
    payload["compaction"] = json!({ "type": "summarize" });
    if prompt == Prompt::Ours {
        payload["compaction"]["instructions"] =
            summary::prompt(&Operation { unseen_summary: None, ..*operation }).into();
    }
    payload
}

pub async fn compact(operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    if operation.focus.is_none()
        && let Some(piece) = send(operation, request, Prompt::Servers).await?
    {
        return Ok(piece);
    }
    send(operation, request, Prompt::Ours).await?.ok_or(Code::RemoteResponseInvalid.into())
}

/// `None` if the model answered with no block.
async fn send(operation: &Operation<'_>, request: &[Item], prompt: Prompt) -> Result<Option<Piece>, Failure> {
    let mut endpoint = operation.endpoint("/messages").await?;
    let betas = endpoint.headers.entry("anthropic-beta".into()).or_default();
    if !betas.contains(BETA) {
        *betas = format!("{betas},{BETA}").trim_start_matches(',').into();
    }
    let body = operation.post(endpoint, payload(operation, request, prompt)).await?;
    let bill = |usage: &Value| operation.spend(prices::of_anthropic(operation.model, usage));
    let (stop_reason, blocks) = stream::anthropic(body, operation.provider.now(), bill).await?;
    let blocks = Screened::answered(blocks);
    let invalid = Failure::from(Code::RemoteResponseInvalid);
    match (stop_reason.as_str(), blocks.as_slice()) {
        ("compaction", [block]) if block["type"] == "compaction" => {
            let text = blocks.as_ref().map(|blocks| blocks[0].text("content").trim().to_owned());
            summary::check_plausible(&text, operation.weigh(request))?;
            let item = blocks.map(|blocks| json!({ "role": "assistant", "content": blocks }));
            Ok(Some(Piece { item: Some(item), text: Some(text) }))
        }
        ("model_context_window_exceeded", _) => Err(Code::RemoteContextWindowExceeded.into()),
        ("end_turn" | "tool_use", []) => Ok(None),
        ("end_turn" | "tool_use", _) => Err(invalid.with(Advice::Ignored)),
        _ => Err(invalid),
    }
}
