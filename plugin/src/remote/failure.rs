//! Why something failed, as a closed set of codes. No text from a provider or the history gets past this file.

use forefold_abi::events::ProviderError;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    AuthenticationFailed,
    AuthenticationTimeout,
    CanonicalConsentDenied,
    CanonicalConsentRequired,
    CheckpointIncompatible,
    CheckpointMalformed,
    CheckpointProjectionFailed,
    LoadoutMismatch,
    LocalCompactionFailed,
    NothingToFree,
    PayloadRejected,
    PreparationBranchChanged,
    RemoteAttemptBudgetExhausted,
    RemoteContextWindowExceeded,
    RemoteHttpError,
    RemoteProviderError,
    RemoteResponseInvalid,
    RemoteTimeout,
    RemoteTransportError,
    SegmentationUnsupported,
    StateDivergence,
}

/// What to do about a failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    GiveUp,
    Retry,
    /// The request was too large.
    Shrink,
    /// The endpoint does not have this route.
    Unsupported,
    /// The endpoint answered as if it had not been asked to compact.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub code: Code,
    pub status: Option<u16>,
    pub advice: Advice,
    /// How long the provider asked us to stay away.
    pub retry_after: Option<Duration>,
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        let advice = if code == Code::RemoteTransportError { Advice::Retry } else { Advice::GiveUp };
        Self { code, status: None, advice, retry_after: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "[{}; HTTP {status}]", self.code),
            None => write!(f, "[{}]", self.code),
        }
    }
}

const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "request_too_large",
    "prompt is too long",
    "maximum prompt length",
];
const OUT_OF_QUOTA: &[&str] = &["usage_limit", "usage_not_included", "insufficient_quota"];
const PASSING: &[&str] = &["server_error", "rate_limit", "overloaded_error", "api_error", "compaction_unavailable"];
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
const CIPHERTEXT_REFUSED: &[&str] = &[
    "invalid_encrypted_content",
    "encrypted content",
    "compaction_signature_invalid",
    "compaction_block_",
    "compaction_content_mismatch",
    "compaction_tool_changes_mismatch",
    "compaction_unavailable",
];
/// A reset further off than this is more likely a clock or unit error.
const LONGEST_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);

fn says(error: &ProviderError, signs: &[&str]) -> bool {
    signs.iter().any(|sign| error.body.contains(sign))
}

/// Too many bytes, which is not the same as too many tokens.
pub fn is_by_bytes(error: &ProviderError) -> bool {
    error.status == Some(413)
}

pub fn is_too_large(error: &ProviderError) -> bool {
    error.overflow || is_by_bytes(error) || says(error, TOO_LONG)
}

pub fn refuses_ciphertext(error: &ProviderError) -> bool {
    says(error, CIPHERTEXT_REFUSED)
}

fn retry_after(error: &ProviderError, now_ms: u64) -> Option<Duration> {
    let now = Duration::from_millis(now_ms);
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let header = |name: &str| error.headers.get(name).map(String::as_str);
    let date = |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?.saturating_sub(now));
    let reset = || {
        let body: Value = serde_json::from_str(&error.body).ok()?;
        Some(Duration::from_secs(body["error"]["resets_at"].as_u64()?).saturating_sub(now))
    };
    let in_message = || {
        let amount = error.body.split_once("try again in ")?.1.split_once('s')?.0;
        amount.strip_suffix('m').map_or_else(|| seconds(amount), |millis| Some(seconds(millis)? / 1000))
    };
    (header("retry-after-ms").and_then(seconds).map(|millis| millis / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
        .or_else(reset)
        .or_else(in_message)
        .map(|wait| wait.min(LONGEST_WAIT))
}

impl Failure {
    pub fn with(self, advice: Advice) -> Self {
        Self { advice, ..self }
    }

    /// The route is not there to be had, as opposed to being down.
    pub fn is_final(self) -> bool {
        matches!(self.advice, Advice::Unsupported | Advice::Ignored)
    }

    /// Classifies an HTTP error, or an error event of a stream.
    pub fn of(error: &ProviderError, now_ms: u64) -> Self {
        let status = error.status.filter(|status| (300..600).contains(status));
        let code = if status.is_some() { Code::RemoteHttpError } else { Code::RemoteProviderError };
        let (code, advice) = match status {
            _ if is_too_large(error) => (Code::RemoteContextWindowExceeded, Advice::Shrink),
            _ if says(error, OUT_OF_QUOTA) => (code, Advice::GiveUp),
            Some(404 | 405 | 501) => (code, Advice::Unsupported),
            Some(408 | 429 | 500..) => (code, Advice::Retry),
            Some(_) if says(error, NO_SUCH_ROUTE) && !refuses_ciphertext(error) => (code, Advice::Unsupported),
            None if says(error, PASSING) => (code, Advice::Retry),
            _ => (code, Advice::GiveUp),
        };
        Self { code, status, advice, retry_after: retry_after(error, now_ms) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_what_providers_say() {
        let cases = [
            (Some(413), "", "<html>", Advice::Shrink, None),
            (None, "", r#"{"code":"context_length_exceeded"}"#, Advice::Shrink, None),
            (None, "", r#"{"code":"server_is_overloaded"}"#, Advice::GiveUp, None),
            (None, "", "rate_limit_exceeded: try again in 1.5s", Advice::Retry, Some(1500)),
            (None, "", "rate_limit_exceeded: try again in 20ms", Advice::Retry, Some(20)),
            (Some(429), "2", "", Advice::Retry, Some(2000)),
            (Some(503), "Thu, 01 Jan 1970 00:01:00 GMT", "", Advice::Retry, Some(50_000)),
            (Some(429), "", r#"{"error":{"type":"usage_limit_reached","resets_at":70}}"#, Advice::GiveUp, Some(60_000)),
            (Some(401), "", "hardened_oauth_rule_missing", Advice::Unsupported, None),
            (Some(401), "", "token expired", Advice::GiveUp, None),
            (Some(404), "", "", Advice::Unsupported, None),
        ];
        for (status, header, body, advice, wait) in cases {
            let headers = [("retry-after".into(), header.into())].into();
            let failure = Failure::of(&ProviderError { status, headers, body: body.into(), overflow: false }, 10_000);
            assert_eq!((failure.advice, failure.retry_after), (advice, wait.map(Duration::from_millis)), "{body}");
        }
    }
}
