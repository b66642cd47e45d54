//! One event's call: it tells the session's schedule how things stand, and passes its effects on to the host.

use crate::host::{Host, HostLink};
use crate::http::Transport;
use crate::session::{Session, Sessions};
use crate::{lore, settings_file};
use forefold_abi::asks::Ask;
use forefold_abi::events::Facts;
use forefold_engine::checkpoint::binding::Reader;
use forefold_engine::schedule::{Decision, Effect, Observation, situation::Situation};
use forefold_engine::settings::{HostSettings, Settings, threshold_key};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use tokio::time::Instant;

/// All that the plugin can reach.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub sessions: &'a Sessions,
    pub host: &'a dyn HostLink,
    pub transport: &'a dyn Transport,
}

pub(crate) struct Call<'a> {
    pub facts: Facts,
    pub host: Host<'a>,
    pub transport: &'a dyn Transport,
    pub session: Arc<Session>,
    entered: Instant,
}

/// Whether `forefold.json` is read again. That is too slow for every turn.
#[derive(PartialEq)]
pub(crate) enum Reading {
    Cached,
    Fresh,
}

impl<'a> Call<'a> {
    /// Only a module that acts on an event may enter it: by the time that a long call reaches the next module, its
    /// facts are out of date.
    pub fn enter(facts: Facts, world: World<'a>, reading: Reading) -> Self {
        let (session, host, transport) = (world.sessions.get(&facts.id), Host(world.host), world.transport);
        let call = Self { facts, host, transport, session, entered: Instant::now() };
        let settings = if reading == Reading::Fresh { call.reload_settings() } else { call.settings() };
        let known_model = call.session.schedule.lock().situation().model.key();
        call.observe(Observation::Situation(Situation::new(&call.facts, settings, &call.host_settings()).into()));
        if let Some(agent_dir) = call.agent_dir().filter(|_| known_model != call.facts.model.key()) {
            lore::recall(agent_dir, &call.facts.model)
                .for_each(|lesson| drop(call.observe(Observation::Recalled(lesson))));
        }
        call
    }

    pub fn observe(&self, observation: Observation) -> Decision {
        let decision = self.session.observe(observation, self.now());
        let effects = self.session.schedule.lock().take_effects();
        for effect in effects {
            match effect {
                Effect::Bill(model, usage) => {
                    self.host.tell(Ask::Usage { provider: model.provider, model: model.id, usage })
                }
                Effect::Note(note) => self.host.tell(Ask::Note { note }),
                Effect::Keep { model, kept } => self.host.tell(Ask::Keep { model, data: serde_json::json!(kept) }),
                Effect::Wake { after_ms } => self.host.tell(Ask::Wake { after_ms }),
                Effect::Warn(text) => self.host.warn(&text),
                Effect::WarnOnce(text) => self.warn_once(&text),
                Effect::Prepare => self.host.tell(Ask::Prepare),
                Effect::Remember(lesson) => {
                    self.agent_dir().and_then(|agent_dir| lore::remember(agent_dir, &self.facts.model, lesson));
                }
            }
        }
        decision
    }

    /// Who the next request goes out as. The account is known only once the model has been sent one.
    pub fn reader(&self) -> Reader {
        let has_sent = self.facts.own_witness().is_some();
        let sender = self.session.schedule.lock().sender().filter(|_| has_sent).cloned();
        sender.unwrap_or_else(|| Reader::new(&self.facts.model, None))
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

    pub fn warn_once(&self, text: &str) {
        if self.session.said.lock().insert(text.into()) {
            self.host.warn(text);
        }
    }

    pub fn host_settings(&self) -> HostSettings {
        let mut settings = Cow::Borrowed(&self.facts.settings);
        for (model, tokens) in self.session.saved_thresholds.lock().iter() {
            settings_file::set(settings.to_mut(), &threshold_key(model), tokens.map(Into::into));
        }
        HostSettings::read(&settings, &self.facts.env, &self.facts.model)
    }

    pub fn settings(&self) -> Arc<Settings> {
        let known = self.session.settings.lock().clone();
        known.unwrap_or_else(|| self.reload_settings())
    }

    pub fn reload_settings(&self) -> Arc<Settings> {
        let (settings, problems) = self.agent_dir().map(settings_file::load).unwrap_or_default();
        problems.iter().for_each(|problem| self.warn_once(problem));
        self.session.settings.lock().insert(Arc::new(settings)).clone()
    }
}
