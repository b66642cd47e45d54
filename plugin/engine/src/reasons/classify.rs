//! The one place where a provider's error or a host's failure becomes a reason.
//!
//! Codes count first, then the status, and wording last: a throttle may well say "too many tokens".

use super::{Advice, Code, Failure};
use forefold_abi::asks::Cannot;
use forefold_abi::events::ProviderError;
use serde_json::Value;
use std::time::{Duration, UNIX_EPOCH};

const TOO_LONG_CODES: &[&str] =
    &["context_length_exceeded", "context_window_exceeded", "request_too_large", "exceed_context_size"];
const TOO_LONG_WORDS: &[&str] = &["prompt is too long", "maximum prompt length", "maximum context length"];
const OUT_OF_QUOTA: &[&str] = &["usage_limit", "usage_not_included", "insufficient_quota"];
const PASSING: &[&str] =
    &["server_error", "rate_limit", "overloaded_error", "api_error", "compaction_unavailable", "throttling"];
const BUSY_WORDS: &[&str] =
    &["context size has been exceeded", "memory slot", "kv cache", "out of memory", "busy", "concurren", "no slot"];
const NO_SUCH_ROUTE: &[&str] = &[
    "unsupported_capability",
    "hardened_oauth_rule_missing",
    "compaction_trigger",
    "context_management",
    "compact-2026",
    "compaction:",
    "unknown_parameter",
    "unsupported_parameter",
];
const BAD_ITEM_CODES: &[&str] = &[
    "invalid_encrypted_content",
    "invalid_compaction",
    "compaction_signature_invalid",
    "compaction_block_",
    "compaction_content_mismatch",
    "compaction_tool_changes_mismatch",
];
/// Wording proves an item bad only if it names both the item and a fault of its content.
const ITEM_WORDS: &[&str] = &["encrypted content", "encrypted_content", "compaction blob", "compaction item"];
const BAD_CONTENT_WORDS: &[&str] = &["verif", "decode", "decrypt", "invalid", "parse", "expired", "not supported"];
const BAD_THINKING_WORDS: &[&str] = &["signature", "different conversation", "cannot be modified"];
/// A reset further off than this is more likely a clock or unit error.
const LONGEST_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);

/// An error taken apart. Hosts' SDKs often give only a text such as `429 {"error":…}`.
struct Parts {
    status: Option<u16>,
    json: Value,
    /// In lower case, as is `words`.
    codes: String,
    words: String,
}

impl Parts {
    fn of(error: &ProviderError) -> Self {
        let leading = error.body.split([' ', ':']).next().and_then(|word| word.parse().ok());
        let status = error.status.into_iter().chain(leading).find(|status| (300..600).contains(status));
        let first_value = |at| serde_json::Deserializer::from_str(&error.body[at..]).into_iter().next()?.ok();
        let json: Value = error.body.find('{').and_then(first_value).unwrap_or_default();
        let holders = [&json, &json["error"], &json["error"]["details"]];
        let codes = holders.map(|holder| ["code", "type", "error_code"].map(|key| holder[key].as_str()));
        let codes = codes.into_iter().flatten().flatten().collect::<Vec<_>>().join(" ").to_lowercase();
        Self { status, json, codes, words: error.body.to_lowercase() }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.codes.contains(code))
    }

    fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.words.contains(sign))
    }

    fn advice(&self, host_sees_overflow: bool) -> Advice {
        let bad_item = self.says(BAD_ITEM_CODES) || (self.says(ITEM_WORDS) && self.says(BAD_CONTENT_WORDS));
        match self.status {
            Some(413) => Advice::Shrink,
            _ if self.has_code(OUT_OF_QUOTA) => Advice::OutOfQuota,
            Some(409 | 423 | 429) if !self.says(OUT_OF_QUOTA) => Advice::Busy,
            Some(408) => Advice::Retry,
            _ if self.has_code(TOO_LONG_CODES) => Advice::Shrink,
            Some(404 | 405 | 501) => Advice::Unsupported,
            _ if self.says(BUSY_WORDS) => Advice::Busy,
            Some(500..) => Advice::Retry,
            None if self.has_code(PASSING) => Advice::Retry,
            _ if self.says(OUT_OF_QUOTA) => Advice::OutOfQuota,
            Some(400 | 422) | None if bad_item && self.says(&[" rs_"]) => Advice::DropReasoning,
            Some(400 | 422) | None if bad_item => Advice::DropItem,
            Some(400) | None if self.says(&["thinking"]) && self.says(BAD_THINKING_WORDS) => Advice::DropReasoning,
            _ if host_sees_overflow || self.says(TOO_LONG_CODES) || self.says(TOO_LONG_WORDS) => Advice::Shrink,
            Some(_) if self.says(NO_SUCH_ROUTE) => Advice::Unsupported,
            None if self.says(PASSING) => Advice::Retry,
            _ => Advice::GiveUp,
        }
    }

    fn retry_after(&self, error: &ProviderError, now_ms: u64) -> Option<Duration> {
        let now = Duration::from_millis(now_ms);
        let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
        let header = |name: &str| error.headers.get(name).map(String::as_str);
        let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok();
        let reset = || self.json["error"]["resets_at"].as_u64().map(Duration::from_secs);
        let in_message = || {
            let amount = self.words.split_once("try again in ")?.1.split_once('s')?.0;
            amount.strip_suffix('m').map_or_else(|| seconds(amount), |millis| Some(seconds(millis)? / 1000))
        };
        (header("retry-after-ms").and_then(seconds).map(|millis| millis / 1000))
            .or_else(|| header("retry-after").and_then(seconds))
            .or_else(|| header("retry-after").and_then(date).or_else(reset).map(|at| at.saturating_sub(now)))
            .or_else(in_message)
            .map(|wait| wait.min(LONGEST_WAIT))
    }
}

impl Failure {
    /// Classifies an HTTP error, or an error event of a stream.
    pub fn of_provider(error: &ProviderError, now_ms: u64) -> Self {
        let parts = Parts::of(error);
        let advice = parts.advice(error.overflow);
        let code = match (advice, parts.status) {
            (Advice::Shrink, _) => Code::RemoteContextWindowExceeded,
            (_, Some(_)) => Code::RemoteHttpError,
            (_, None) => Code::RemoteProviderError,
        };
        Self { code, status: parts.status, advice, retry_after: parts.retry_after(error, now_ms) }
    }

    /// Classifies an ask that the host did not answer.
    pub fn of_host(cannot: Option<Cannot>) -> Self {
        match cannot {
            Some(Cannot::Credentials) => Code::AuthenticationFailed,
            Some(Cannot::NoCredentials) => Code::CredentialsUnavailable,
            Some(Cannot::NoProvider) => Code::ProviderUnavailable,
            Some(Cannot::Other) | None => Code::HostFailed,
        }
        .into()
    }
}

#[cfg(test)]
mod tests {
    use super::{Advice::*, *};

    #[test]
    fn codes_and_status_count_before_wording() {
        let cases = [
            (Some(413), "<html>", Shrink),
            (None, r#"{"code":"context_length_exceeded"}"#, Shrink),
            (Some(500), r#"{"error":{"code":"context_length_exceeded"}}"#, Shrink),
            (None, r#"400 {"error":{"message":"prompt is too long"}}"#, Shrink),
            (Some(429), "Too many tokens: prompt is too long for this minute", Busy),
            (None, r#"{"type":"server_error","message":"Context size has been exceeded."}"#, Busy),
            (Some(503), "could not decrypt the encrypted content: the key service is down", Retry),
            (None, r#"529 {"error":{"details":{"error_code":"compaction_unavailable"}}}"#, Retry),
            (None, r#"{"type":"error","error":{"type":"overloaded_error","message":"prompt is too long"}}"#, Retry),
            (None, r#"{"code":"server_is_overloaded"}"#, GiveUp),
            (Some(429), r#"{"error":{"type":"usage_limit_reached"}}"#, OutOfQuota),
            (Some(400), r#"{"error":{"code":"invalid_encrypted_content","message":"item cmp_1"}}"#, DropItem),
            (Some(400), r#"{"error":{"code":"invalid_encrypted_content","message":"item rs_1"}}"#, DropReasoning),
            (Some(400), "Could not decode the compaction blob", DropItem),
            (Some(400), "The thinking block is bound to a different conversation", DropReasoning),
            (Some(401), "invalid key for encrypted content", GiveUp),
            (Some(401), "hardened_oauth_rule_missing", Unsupported),
            (Some(404), "", Unsupported),
        ];
        for (status, body, advice) in cases {
            let error = ProviderError { status, body: body.into(), ..ProviderError::default() };
            assert_eq!(Failure::of_provider(&error, 0).advice, advice, "{body}");
        }
    }

    #[test]
    fn a_wait_is_read_in_each_form() {
        let cases = [
            ("", "rate_limit_exceeded: try again in 1.5s", Some(1500)),
            ("", "rate_limit_exceeded: try again in 20ms", Some(20)),
            ("2", "", Some(2000)),
            ("Thu, 01 Jan 1970 00:01:00 GMT", "", Some(50_000)),
            ("", r#"{"error":{"type":"usage_limit_reached","resets_at":70}}"#, Some(60_000)),
            ("soon", "", None),
        ];
        for (header, body, wait) in cases {
            let headers = [("retry-after".into(), header.into())].into();
            let error = ProviderError { status: Some(429), headers, body: body.into(), overflow: false };
            assert_eq!(Failure::of_provider(&error, 10_000).retry_after, wait.map(Duration::from_millis), "{body}");
        }
    }
}
