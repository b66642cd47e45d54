//! Reads a provider's answer, strictly and within bounds.

use super::Answer;
use crate::reasons::{Advice, Code, Failure};
use forefold_abi::events::ProviderError;
use forefold_abi::json::Loose;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::{Map, Value};
use std::time::Duration;

pub const MAX_BODY_BYTES: usize = 8 * 1024 * 1024;
const MAX_ITEM_BYTES: usize = 2 * 1024 * 1024;

pub type Body<'a> = BoxStream<'a, Result<bytes::Bytes, Failure>>;

/// Ends a body with an error once it is silent for too long, or too large.
pub fn bounded<'a>(body: Body<'a>, silence: Duration, mut count: impl FnMut(usize) + Send + 'a) -> Body<'a> {
    let mut total = 0;
    let timed = futures_util::stream::try_unfold(body, move |mut body| async move {
        let chunk = tokio::time::timeout(silence, body.try_next()).await.map_err(|_| Code::RemoteTimeout)??;
        Ok::<_, Failure>(chunk.map(|chunk| (chunk, body)))
    });
    let measure = move |chunk: Result<bytes::Bytes, Failure>| {
        let chunk = chunk?;
        total += chunk.len();
        count(chunk.len());
        if total > MAX_BODY_BYTES { Err(Code::RemoteResponseInvalid.into()) } else { Ok(chunk) }
    };
    timed.map(measure).boxed()
}

pub async fn collect(body: Body<'_>) -> Result<Vec<u8>, Failure> {
    body.map_ok(Vec::from).try_concat().await
}

pub async fn json(body: Body<'_>) -> Result<Answer<Value>, Failure> {
    parse(&collect(body).await?).map(Answer)
}

fn parse(json: &[u8]) -> Result<Value, Failure> {
    forefold_abi::json::parse(json).map_err(|_| Code::RemoteResponseInvalid.into())
}

/// Feeds each event to `inspect` until it gives a result. Does not wait for the server to close.
async fn events<T>(body: Body<'_>, mut inspect: impl FnMut(Value) -> Option<Result<T, Failure>>) -> Result<T, Failure> {
    let mut events = sse_stream::SseByteStream::new(body);
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or(Code::RemoteTransportError.into(), |cause| *cause)
            }
            _ => Failure::from(Code::RemoteResponseInvalid),
        })?;
        let data = event.data.filter(|data| !matches!(data.trim(), "" | "[DONE]"));
        if let Some(result) = data.map(|data| parse(data.as_bytes())).transpose()?.and_then(&mut inspect) {
            return result;
        }
    }
    Err(Code::RemoteTransportError.into())
}

fn failure_in(error: &Value, now: u64) -> Failure {
    Failure::of_provider(&ProviderError { body: error.to_string(), ..ProviderError::default() }, now)
}

/// Reads a Responses stream to its successful end, and returns its output items. `finished` is given the final
/// `response` object even on failure, since that is billed too.
pub async fn responses(
    body: Body<'_>,
    now: u64,
    mut finished: impl FnMut(&Value),
) -> Result<Answer<Vec<Value>>, Failure> {
    let mut output = Vec::new();
    events(body, |mut event| {
        let response = &event["response"];
        let status = match event.text("type") {
            "response.output_item.done" => {
                output.push(event["item"].take());
                return None;
            }
            "error" => return Some(Err(failure_in(&event, now))),
            "response.completed" | "response.done" => response["status"].as_str().unwrap_or("completed"),
            "response.failed" | "response.incomplete" | "response.cancelled" => "failed",
            _ => return None,
        };
        finished(response);
        Some(match status {
            "completed" => Ok(Answer(output.drain(..).chain(response.list("output").iter().cloned()).collect())),
            "failed" | "incomplete" | "cancelled" => Err(failure_in(&response["error"], now)),
            _ => Err(Code::RemoteResponseInvalid.into()),
        })
    })
    .await
}

/// Reads an Anthropic stream to its end, and returns its stop reason and its blocks as they began. `finished` is given
/// the usage even on failure.
pub async fn anthropic(
    body: Body<'_>,
    now: u64,
    finished: impl FnOnce(&Value),
) -> Result<(String, Answer<Vec<Value>>), Failure> {
    let (mut blocks, mut usage, mut stop_reason) = (Vec::new(), Map::new(), String::new());
    let ended = events(body, |mut event| {
        let reported = [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object).flatten();
        usage.extend(reported.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())));
        match event.text("type") {
            "content_block_start" => blocks.push(event["content_block"].take()),
            "message_delta" => stop_reason = event["delta"].text("stop_reason").into(),
            "message_stop" => return Some(Ok(())),
            "error" => return Some(Err(failure_in(&event, now))),
            _ => {}
        }
        None
    })
    .await;
    finished(&usage.into());
    ended.map(|()| (stop_reason, Answer(blocks)))
}

/// The one opaque item of some output, which may be repeated, reduced to the fields that are valid as input.
pub fn only_opaque_item(output: &[Value]) -> Result<Value, Failure> {
    let invalid = Failure::from(Code::RemoteResponseInvalid);
    let mut items = output.iter().filter(|item| matches!(item.text("type"), "compaction" | "compaction_summary"));
    let first = items.next().ok_or(invalid.with(Advice::Ignored))?;
    let content = first.text("encrypted_content");
    let repeats_first = |item: &Value| item["encrypted_content"] == content && item["id"] == first["id"];
    if content.is_empty() || content.len() > MAX_ITEM_BYTES || !items.all(repeats_first) {
        return Err(invalid);
    }
    let id = first["id"].as_str().map(|id| ("id", id));
    Ok([("type", "compaction")].into_iter().chain(id).chain([("encrypted_content", content)]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    async fn inspect(text: &str, chunk: usize, then_hang: bool) -> Result<Value, Code> {
        let chunks: Vec<_> = text.as_bytes().chunks(chunk).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let rest = futures_util::stream::pending().take(usize::from(then_hang));
        let body = bounded(futures_util::stream::iter(chunks).chain(rest).boxed(), Duration::from_secs(300), |_| {});
        responses(body, 0, |_| {}).await.and_then(|output| only_opaque_item(&output.0)).map_err(|failure| failure.code)
    }

    fn item(content: &str) -> String {
        let item =
            json!({ "type": "compaction_summary", "id": "cmp_1", "encrypted_content": content, "status": "done" });
        format!("data: {}\r\n\r\n", json!({ "type": "response.output_item.done", "item": item }))
    }

    const DONE: &str = ": keepalive\n\ndata: {\"type\":\"response.done\",\"response\":{}}\n\n";

    #[tokio::test(start_paused = true)]
    async fn accepts_one_item_however_it_is_split() {
        for chunk in 1..40 {
            let found = inspect(&(item("é") + &item("é") + DONE), chunk, true).await;
            assert_eq!(found, Ok(json!({ "type": "compaction", "id": "cmp_1", "encrypted_content": "é" })));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn refuses_anything_doubtful() {
        let incomplete = "data: {\"type\":\"response.completed\",\"response\":{\"status\":\"incomplete\"}}\n\n";
        let cases = [
            (DONE.into(), true, Code::RemoteResponseInvalid),
            (item("a") + &item("b") + DONE, true, Code::RemoteResponseInvalid),
            (item("") + DONE, true, Code::RemoteResponseInvalid),
            (item(&"a".repeat(MAX_ITEM_BYTES + 1)) + DONE, true, Code::RemoteResponseInvalid),
            ("x".repeat(MAX_BODY_BYTES + 1), true, Code::RemoteResponseInvalid),
            ("data: {\n\n".into(), true, Code::RemoteResponseInvalid),
            (item("a") + incomplete, true, Code::RemoteProviderError),
            (item("a"), false, Code::RemoteTransportError),
            (item("a"), true, Code::RemoteTimeout),
        ];
        for (text, then_hang, code) in cases {
            assert_eq!(inspect(&text, 4096, then_hang).await, Err(code));
        }
    }
}
