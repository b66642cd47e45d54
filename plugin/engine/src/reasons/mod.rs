//! Why something was done or failed, as closed sets of codes. No text from a provider or a host gets past this module.

mod classify;

use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// What a compaction is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    #[default]
    Ahead,
    Manual,
    Threshold,
    Overflow,
    Recovery,
    /// Only to put an encrypted item into words.
    Handover,
    /// A trial on a made-up conversation.
    Doctor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    AuthenticationFailed,
    AuthenticationTimeout,
    CanonicalConsentDenied,
    CanonicalConsentRequired,
    CheckpointIncompatible,
    CheckpointMalformed,
    CheckpointProjectionFailed,
    CredentialsUnavailable,
    ExportTooLarge,
    HostFailed,
    LoadoutMismatch,
    LocalCompactionFailed,
    NothingToFree,
    PayloadRejected,
    PreparationBranchChanged,
    PreparationModelChanged,
    ProviderUnavailable,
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
    /// The server may be unable to serve another request beside one that it has.
    Busy,
    /// The request was too large.
    Shrink,
    /// The endpoint does not have this route.
    Unsupported,
    /// The endpoint answered as if it had not been asked to compact.
    Ignored,
    /// The account's allowance is used up.
    OutOfQuota,
    /// The provider cannot use the stored item.
    DropItem,
    /// The provider cannot use the encrypted reasoning of an earlier reply.
    DropReasoning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub code: Code,
    pub status: Option<u16>,
    pub advice: Advice,
    /// How long the provider asked us to stay away.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn with(self, advice: Advice) -> Self {
        Self { advice, ..self }
    }

    /// The route is not there to be had, as opposed to being down.
    pub fn is_final(self) -> bool {
        matches!(self.advice, Advice::Unsupported | Advice::Ignored)
    }

    /// The server is down or throttling, whatever it is asked.
    pub fn is_outage(self) -> bool {
        let passing = matches!(self.advice, Advice::Retry | Advice::Busy | Advice::OutOfQuota);
        // A chat template that rejects a message's place answers 500.
        (passing && self.status != Some(500))
            || matches!(self.status, Some(401..=403))
            || matches!(
                self.code,
                Code::RemoteTimeout | Code::AuthenticationFailed | Code::AuthenticationTimeout | Code::HostFailed
            )
    }

    /// Too many bytes, which is not the same as too many tokens.
    pub fn is_by_bytes(self) -> bool {
        self.status == Some(413)
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        let advice = match code {
            Code::RemoteTransportError => Advice::Retry,
            Code::RemoteContextWindowExceeded => Advice::Shrink,
            _ => Advice::GiveUp,
        };
        Self { code, status: None, advice, retry_after: None }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[")?;
        self.code.serialize(&mut *f)?;
        self.status.map_or(Ok(()), |status| write!(f, "; HTTP {status}"))?;
        f.write_str("]")
    }
}

impl std::error::Error for Failure {}
