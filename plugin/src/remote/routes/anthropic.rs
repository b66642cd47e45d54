//! Anthropic's on-demand compaction. Its block is signed but readable, so it is the summary too.

use super::{Piece, summary};
use crate::remote::failure::{Advice, Code, Failure};
use crate::remote::{cost, operation::Operation, stream, wire, witness::Item};
use forefold_abi::json::Loose;
use serde_json::{Map, Value, json};

pub const BETA: &str = "compact-2026-09-04";
/// `betas` travels as a header; the rest are refused beside `compaction`.
const NOT_IN_BODY: [&str; 4] = ["betas", "context_management", "stop_sequences", "thread"];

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

fn request(operation: &Operation, items: &[Item]) -> Value {
    let mut payload = operation.witness.payload(operation.witness.values(items));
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
    // Instructions replace the server's own prompt, so they are given only when there is something to add.
    if operation.focus.is_some() {
        payload["compaction"]["instructions"] = summary::prompt(operation.focus, None).into();
    }
    payload
}

pub async fn compact(operation: &Operation<'_>, items: &[Item]) -> Result<Piece, Failure> {
    let mut endpoint = operation.endpoint("/messages").await?;
    let betas = endpoint.headers.entry("anthropic-beta".into()).or_default();
    if !betas.contains(BETA) {
        *betas = format!("{betas},{BETA}").trim_start_matches(',').into();
    }
    let body = operation.post(endpoint, request(operation, items)).await?;
    let (mut blocks, mut usage, mut stop_reason) = (Vec::new(), Map::new(), String::new());
    let finished = stream::events(body, |mut event| {
        let reported = [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        usage.extend(reported.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())));
        match event.text("type") {
            "content_block_start" => blocks.push(event["content_block"].take()),
            "message_delta" => stop_reason = event["delta"].text("stop_reason").into(),
            "message_stop" => return Some(Ok(())),
            "error" => return Some(Err(stream::failure_in(&event, operation.cx.now()))),
            _ => {}
        }
        None
    })
    .await;
    operation.spend(cost::of_anthropic(operation.model(), &usage.into()));
    finished?;
    let invalid = Failure::from(Code::RemoteResponseInvalid);
    match (stop_reason.as_str(), blocks.as_slice()) {
        ("compaction", [block]) if block["type"] == "compaction" => {
            let input = wire::weigh_all(items.iter().map(|item| operation.witness.value(item)));
            let text = Some(summary::plausible(block.text("content"), input)?);
            Ok(Piece { carry: vec![json!({ "role": "assistant", "content": [block] })], text })
        }
        ("model_context_window_exceeded", _) => {
            Err(Failure::from(Code::RemoteContextWindowExceeded).with(Advice::Shrink))
        }
        ("end_turn" | "tool_use", [_, ..]) => Err(invalid.with(Advice::Ignored)),
        _ => Err(invalid),
    }
}
