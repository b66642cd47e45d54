//! The ways of having a provider compact, one file each, and which to try for a model.

mod anthropic;
mod compact_endpoint;
mod in_stream;
pub(super) mod summary;
mod thinking;
mod transcript;
mod trigger;
mod two_request;

use super::operation::{Item, Operation, Piece};
use crate::reasons::Failure;
use crate::route::Route;
use crate::wire::items;
use forefold_abi::events::Model;
use serde_json::Value;

pub(super) async fn compact(route: Route, operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    match route {
        Route::CompactionTrigger => trigger::compact(operation, request).await,
        Route::ResponsesCompact => compact_endpoint::compact(operation, request).await,
        Route::ContextManagement => in_stream::compact(operation, request).await,
        Route::Anthropic => anthropic::compact(operation, request).await,
        Route::TwoRequest => two_request::compact(operation, request).await,
        Route::Transcript => transcript::compact(operation, request).await,
        Route::Summary | Route::Host => summary::compact(operation, request).await,
    }
}

/// The wire items that stand for a piece in the request for the next.
pub(super) async fn carry(route: Route, operation: &Operation<'_>, piece: Piece) -> Result<Vec<Value>, Failure> {
    match piece {
        Piece { item: Some(item), .. } => Ok(vec![item.into_inner()]),
        Piece { text, .. } => {
            let text = format!("An earlier summary of this conversation:\n\n{}", *text.unwrap_or_default());
            match route {
                Route::Transcript => Ok(vec![items::user_message(&text)]),
                _ => summary::user_items(operation, &text, false).await,
            }
        }
    }
}

/// The same test as Pi's own.
fn is_sign_in_with_chatgpt(model: &Model, credential: Option<&str>) -> bool {
    model.base_url == "https://api.openai.com/v1" && credential.is_some_and(|key| !key.starts_with("sk-"))
}

pub fn native(model: &Model, credential: Option<&str>) -> &'static [Route] {
    use Route::*;
    match (model.provider.as_str(), model.api.as_str()) {
        (_, "openai-codex-responses") | ("github-copilot", "openai-responses") => &[CompactionTrigger],
        ("openai", "openai-responses") if is_sign_in_with_chatgpt(model, credential) => &[ContextManagement],
        ("openai", "openai-responses") => &[CompactionTrigger, ResponsesCompact],
        _ if trigger::is_a_guess(model) => &[CompactionTrigger, ResponsesCompact],
        ("anthropic", "anthropic-messages") if anthropic::offers_compaction(&model.id) => &[Anthropic],
        _ => &[],
    }
}

/// In order of preference. The two forms of summary come last.
pub fn candidates(model: &Model, credential: Option<&str>, chosen: Option<Route>) -> Vec<Route> {
    let mut routes = match chosen {
        None => native(model, credential).to_vec(),
        Some(Route::Transcript) => return vec![Route::Transcript],
        Some(Route::Summary | Route::Host) => Vec::new(),
        Some(route) => vec![route],
    };
    routes.extend([Route::Summary, Route::Transcript]);
    routes
}

#[cfg(test)]
mod tests {
    use super::*;
    use Route::*;

    #[test]
    fn the_route_follows_endpoint_and_credential() {
        const OPENAI: &str = "https://api.openai.com/v1";
        let cases = [
            ("openai-codex openai-codex-responses gpt-6.2-sol", "", "a.b.c", CompactionTrigger),
            ("openai openai-responses gpt-6.2-sol", OPENAI, "sk-1", CompactionTrigger),
            ("openai openai-responses gpt-6.2-sol", OPENAI, "a.b.c", ContextManagement),
            ("openai openai-responses gpt-6.2-sol", "http://127.0.0.1/v1", "a.b.c", CompactionTrigger),
            ("github-copilot openai-responses gpt-6-sol", "", "", CompactionTrigger),
            ("github-copilot anthropic-messages claude-opus-5", "", "", Summary),
            ("azure azure-openai-responses gpt-6-sol", "", "", CompactionTrigger),
            ("xai openai-responses grok-4.7", "", "", Summary),
            ("proxy openai-responses gpt-5.5", "", "", CompactionTrigger),
            ("proxy openai-responses qwen", "", "", Summary),
            ("proxy openai-completions gpt-5.5", "", "", Summary),
            ("anthropic anthropic-messages claude-sonnet-4-6", "", "", Anthropic),
            ("anthropic anthropic-messages claude-fable-5", "", "", Anthropic),
            ("anthropic anthropic-messages claude-haiku-5-5", "", "", Anthropic),
            ("anthropic anthropic-messages claude-haiku-4-5", "", "", Summary),
            ("anthropic anthropic-messages claude-opus-4-5-20251101", "", "", Summary),
            ("anthropic anthropic-messages claude-opus-4-20250514", "", "", Summary),
        ];
        for (name, base_url, credential, expected) in cases {
            let [provider, api, id] = name.split(' ').map(String::from).collect::<Vec<_>>().try_into().unwrap();
            let model = Model { provider, api, id, base_url: base_url.into(), ..Model::default() };
            assert_eq!(candidates(&model, Some(credential), None)[0], expected, "{name}");
        }
    }
}
