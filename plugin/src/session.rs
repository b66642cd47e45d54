//! What is remembered about a session between calls.

use crate::diagnostics::Row;
use forefold_abi::asks::Loadout;
use forefold_engine::memory::recall;
use forefold_engine::schedule::{Decision, JobId, Observation, Schedule};
use forefold_engine::settings::Settings;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<String, Arc<Session>>>);

impl Sessions {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn get(&self, id: &str) -> Arc<Session> {
        self.0.lock().entry(id.into()).or_default().clone()
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

/// No lock but tokio's is ever held across an await.
#[derive(Default)]
pub(crate) struct Session {
    pub schedule: Mutex<Schedule>,
    /// The running job, with a token that fires once it is no longer to run.
    running: Mutex<Option<(JobId, CancellationToken)>>,
    pub settings: Mutex<Option<Arc<Settings>>>,
    /// By model, those that the dialog has written to Pi's settings, which Pi reads only at its start.
    pub saved_thresholds: Mutex<BTreeMap<String, Option<u64>>>,
    /// Notices that are not to be repeated.
    pub said: Mutex<HashSet<String>>,
    pub index: tokio::sync::Mutex<recall::Index>,
    /// Held while a readable summary is being written.
    pub handover: tokio::sync::Mutex<()>,
    pub recovery: Mutex<Option<RecoveryOffer>>,
    pub last_operation: Mutex<Option<Row>>,
}

pub(crate) struct RecoveryOffer {
    pub nonce: String,
    pub expires_at: u64,
    pub leaf: String,
    pub terms: RecoveryTerms,
}

/// What the user agreed to, beyond the history itself.
#[derive(PartialEq)]
pub(crate) struct RecoveryTerms {
    pub model: String,
    pub loadout: Option<Loadout>,
    pub settings: Arc<Settings>,
    pub host_settings: Value,
}

impl Session {
    /// Stops any job that the schedule has given up. Its other effects wait for a call that can reach the host.
    pub fn observe(&self, observation: Observation, now: u64) -> Decision {
        let mut schedule = self.schedule.lock();
        let decision = schedule.on(observation, now);
        let mut running = self.running.lock();
        running.take_if(|(job, _)| Some(*job) != schedule.running()).inspect(|(_, over)| over.cancel());
        if let Decision::Begin(job) = decision {
            *running = Some((job, CancellationToken::new()));
        }
        decision
    }

    /// Resolves once the job has a result or is discarded.
    pub async fn end_of(&self, job: JobId) {
        let running = self.running.lock().clone();
        if let Some((_, over)) = running.filter(|(id, _)| *id == job) {
            over.cancelled().await;
        }
    }
}
