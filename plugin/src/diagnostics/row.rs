//! A row of the log. It has only codes and numbers, so it cannot hold history, URLs or credentials.

use forefold_abi::events::Usage;
use forefold_engine::compact::ports::Progress;
use forefold_engine::prices;
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::route::Route;
use forefold_engine::settings::Settings;
use forefold_engine::text::fingerprint;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Cancelled,
    /// A result was made. The host may or may not have committed it.
    Prepared,
    /// A result was made by a lower rung.
    Fallback,
    Failure,
    /// Its process ended without a word.
    Killed,
}

/// How far an operation has come.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Reading,
    /// From the first step of a request to the first byte of its answer, or the last if the host carries it.
    Requesting,
    Receiving,
    Checking,
}

/// Which limit a `remote_timeout` ran into.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Stage,
    Total,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub operation: String,
    /// A one-way hash of the session's id.
    pub session: String,
    pub started_at: u64,
    pub trigger: Trigger,
    /// The last one tried.
    pub route: Option<Route>,
    pub outcome: Outcome,
    #[serde(default)]
    pub stage: Stage,
    /// The route and stage of the failure that `code` names.
    pub failed_at: Option<(Route, Stage)>,
    pub code: Option<Code>,
    pub status: Option<u16>,
    pub scope: Scope,
    pub folds: u32,
    pub attempts: u32,
    pub elapsed_ms: u64,
    pub stage_timeout_ms: u64,
    pub request_timeout_ms: u64,
    pub request_bytes: usize,
    pub response_bytes: usize,
    pub usage: Usage,
    #[serde(skip)]
    failures: Vec<(Failure, Route, Stage)>,
}

fn session_hash(session_id: &str) -> String {
    fingerprint(&[session_id])[..16].into()
}

impl Row {
    pub fn begin(session_id: &str, trigger: Trigger, settings: &Settings, now: u64) -> Self {
        Self {
            operation: uuid::Uuid::new_v4().to_string(),
            session: session_hash(session_id),
            started_at: now,
            trigger,
            stage_timeout_ms: settings.stage_timeout_ms,
            request_timeout_ms: settings.request_timeout_ms,
            ..Self::default()
        }
    }

    pub fn is_of(&self, session_id: &str) -> bool {
        self.session == session_hash(session_id)
    }

    pub fn note(&mut self, progress: Progress) {
        match progress {
            Progress::Trying(route) => self.route = Some(route),
            Progress::Requesting => (self.attempts, self.stage) = (self.attempts + 1, Stage::Requesting),
            Progress::Sent { bytes } => self.request_bytes += bytes,
            Progress::Received { bytes } => {
                (self.response_bytes, self.stage) = (self.response_bytes + bytes, Stage::Receiving)
            }
            Progress::Spent(usage) => self.usage = prices::sum(self.usage, usage),
            Progress::Folded => (self.folds, self.stage) = (self.folds + 1, Stage::Checking),
            Progress::Failed(route, failure) => self.failures.push((failure, route, self.stage)),
            Progress::OutOfTime => self.scope = Scope::Total,
            Progress::Floor(_) | Progress::Fitted(..) | Progress::NeedsTranscript | Progress::Succeeded(_) => {}
        }
    }

    pub fn finish(&mut self, result: Result<Option<Failure>, Failure>) {
        let (outcome, failure) = match result {
            Ok(None) => (Outcome::Prepared, None),
            Ok(failure) => (Outcome::Fallback, failure),
            Err(failure) => (Outcome::Failure, Some(failure)),
        };
        let noted = self.failures.iter().find(|(noted, ..)| Some(*noted) == failure);
        self.failed_at = noted.map(|(_, route, stage)| (*route, *stage));
        (self.outcome, self.code, self.status) = (outcome, failure.map(|f| f.code), failure.and_then(|f| f.status));
    }
}
