//! What is remembered about a session between calls, and the context that one call runs in.

use crate::commands::recovery::Offer;
use crate::host::Host;
use crate::preemptive::meter::Meter;
use crate::remote::{backoff::Backoff, http::Transport, job::Jobs};
use crate::settings::Settings;
use crate::{diagnostics, recall, text};
use forefold_abi::asks::{Ask, Level};
use forefold_abi::events::Facts;
use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use tokio::time::Instant;

#[derive(Default)]
pub struct Sessions(Mutex<BTreeMap<String, Arc<Session>>>);

impl Sessions {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

#[derive(Default)]
pub(crate) struct Session {
    state: Mutex<State>,
    settings: Mutex<Option<Arc<Settings>>>,
    /// Notices that are not to be repeated.
    said: Mutex<HashSet<String>>,
    pub index: tokio::sync::Mutex<recall::Index>,
}

#[derive(Default)]
pub(crate) struct State {
    pub meter: Meter,
    pub jobs: Jobs,
    pub backoff: Backoff,
    /// Failed turns retried since the last good reply.
    pub retried_turns: u32,
    /// The context size at which the host's own compaction was last requested.
    pub host_asked_at: Option<u64>,
    pub offer: Option<Offer>,
    pub last_operation: Option<diagnostics::Row>,
}

pub(crate) struct Cx<'a> {
    pub facts: Facts,
    pub host: &'a dyn Host,
    pub transport: &'a dyn Transport,
    pub session: Arc<Session>,
    entered: Instant,
}

impl<'a> Cx<'a> {
    pub fn enter(facts: Facts, sessions: &Sessions, host: &'a dyn Host, transport: &'a dyn Transport) -> Self {
        let session = sessions.0.lock().entry(facts.id.clone()).or_default().clone();
        Self { facts, host, transport, session, entered: Instant::now() }
    }

    /// Never hold it across an await, or take it twice in one statement.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.session.state.lock()
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.entered.elapsed().as_millis() as u64
    }

    /// The host's clock, in milliseconds.
    pub fn now(&self) -> u64 {
        self.facts.now + self.elapsed_ms()
    }

    pub fn agent_dir(&self) -> Option<&Path> {
        self.facts.agent_dir.as_deref().map(Path::new)
    }

    /// `None` if the host cannot answer, or answers with something else.
    pub async fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Option<T> {
        forefold_abi::json::parse(&self.host.ask(&ask).await).ok().flatten()
    }

    pub fn notify(&self, level: Level, text: &str) {
        self.host.tell(&Ask::Notify { level, text: text::printable(text) });
    }

    pub fn warn(&self, text: &str) {
        self.notify(Level::Warning, &format!("Forefold: {text}"));
    }

    pub fn warn_once(&self, text: &str) {
        if self.session.said.lock().insert(text.into()) {
            self.warn(text);
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        let known = self.session.settings.lock().clone();
        known.unwrap_or_else(|| self.reload_settings())
    }

    pub fn reload_settings(&self) -> Arc<Settings> {
        let (settings, problems) = Settings::load(self.agent_dir());
        problems.iter().for_each(|problem| self.warn_once(problem));
        self.session.settings.lock().insert(Arc::new(settings)).clone()
    }
}
