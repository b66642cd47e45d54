//! When to prepare, commit, wait, discard and pause: one state machine for each session.
//!
//! [`Schedule::on`] takes an observation and the time, and gives a decision. It reads no clock and touches nothing.

mod demand;
mod job;
mod lull;
pub mod marks;
mod meter;
mod pauses;
mod protocol;
pub mod situation;
#[cfg(test)]
mod tests;
pub mod threshold;

pub use job::{JobId, Phase};
pub use protocol::{Decision, Demand, Effect, Lull, Observation, Reply, Tail};

use crate::checkpoint::binding::Reader;
use crate::compact::order::{Rung, Terms};
use crate::compact::routes;
use crate::reasons::{Failure, Trigger};
use crate::route::Route;
use forefold_abi::events::Usage;
use job::Job;
use marks::Marks;
use meter::Meter;
use pauses::{Owner, Pauses};
use situation::Situation;

#[derive(Default)]
pub struct Schedule {
    situation: Situation,
    /// Who the ordinary requests are being sent as.
    sender: Option<Reader>,
    meter: Meter,
    job: Job,
    last_job: JobId,
    pauses: Pauses,
    /// Failed turns retried since the last good reply.
    retried_turns: u32,
    /// The context's size when the host's own compaction was last requested.
    host_asked_at: Option<u64>,
    effects: Vec<Effect>,
}

impl Schedule {
    pub fn on(&mut self, observation: Observation, now: u64) -> Decision {
        self.pauses.expire(now, self.tokens());
        match observation {
            Observation::Message { size, unreported, reply } => return self.message(size, unreported, reply, now),
            Observation::Lull(lull) => return self.lull(lull),
            Observation::ChainAnswered(lull, outcome) => return self.chain_answered(lull, outcome),
            Observation::PrepareAsked => return self.prepare_asked(),
            Observation::Demanded(demand) => return self.demanded(demand),
            Observation::Awaited(demand) => return self.awaited(demand),
            Observation::TurnRefused { failure, item } => return self.turn_refused(failure, item, now),
            Observation::Ordered { trigger, leaf } => return self.begin(trigger, leaf, now),
            Observation::Situation(situation) => self.enter(*situation),
            Observation::Sender { reader, took_ms } => {
                self.sender = Some(reader);
                self.meter.latency_ms = self.meter.latency_ms.max(took_ms);
            }
            Observation::Missing(route) => self.pauses.missing(self.model_owner(), route),
            Observation::Progress(job, progress) => self.progress(job, progress, now),
            Observation::Finished(job, result) => self.finished(job, result, now),
            Observation::Abandoned(job) => self.abandon(job),
            Observation::Overtaken(job) => self.overtaken(job),
            Observation::Wasted(usage) => self.bill(usage),
            Observation::RunEnded { aborted } => {
                self.retried_turns = 0;
                self.pauses.run_ended();
                self.running().filter(|_| aborted).into_iter().for_each(|job| self.abandon(job));
            }
            Observation::Moved => {
                self.discard();
                self.meter.forget();
                self.pauses.moved();
            }
        }
        Decision::Nothing
    }

    /// What the decisions so far have left to be done or said.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Only the branch shows whether an offered result was committed: a later hook may have overridden it.
    fn enter(&mut self, situation: Situation) {
        let compacted = situation.compaction != self.situation.compaction;
        let checkpoint = situation.compaction.as_ref().and_then(|boundary| boundary.checkpoint_id.clone());
        self.situation = situation;
        if compacted {
            self.host_asked_at = None;
            self.pauses.compacted();
            self.settle(checkpoint.as_deref());
        }
    }

    pub fn situation(&self) -> &Situation {
        &self.situation
    }

    pub fn marks(&self) -> Marks {
        Marks::new(&self.situation.threshold, self.situation.model.context_window, &self.meter)
    }

    /// `None` until a reply has measured the context.
    pub fn measured_tokens(&self) -> Option<u64> {
        self.meter.tokens()
    }

    pub fn sender(&self) -> Option<&Reader> {
        self.sender.as_ref()
    }

    /// The terms on which a compaction would run now.
    pub fn terms(&self, trigger: Trigger) -> Terms {
        let (marks, Situation { model, settings, threshold, .. }) = (self.marks(), &self.situation);
        let (rungs, passed_over) = self.rungs(trigger);
        Terms {
            model: model.clone(),
            settings: settings.clone(),
            target: marks.target,
            limit: marks.limit,
            keep_recent: threshold.keep_recent,
            density: self.meter.density(),
            rungs,
            passed_over,
        }
    }

    /// The routes that may be tried now, and why the first was passed over, if it was.
    fn rungs(&self, trigger: Trigger) -> (Vec<Rung>, Option<Failure>) {
        let owners = self.owners();
        let account = self.sender.as_ref().map(Reader::account);
        let mut routes = routes::candidates(&self.situation.model, account, self.situation.chosen_route());
        let asked_for = matches!(trigger, Trigger::Manual | Trigger::Recovery);
        let resting = |route: &Route| self.pauses.resting(&owners, *route).filter(|_| !asked_for);
        routes
            .retain(|route| !self.pauses.is_missing(&owners, *route) && !resting(route).is_some_and(Failure::is_final));
        let cause = routes.iter().find_map(resting);
        let native_rests = routes.iter().any(|route| route.is_native() && resting(route).is_some());
        routes.retain(|route| resting(route).is_none() && !(native_rests && route.is_native()));
        let rung = |route| Rung {
            route,
            retries: if self.pauses.failures(&owners, route) > 0 { 0 } else { self.situation.settings.max_retries },
            piece: self.pauses.piece(&owners, route),
        };
        (routes.into_iter().map(rung).collect(), cause)
    }

    fn tokens(&self) -> u64 {
        self.meter.tokens().unwrap_or(0)
    }

    fn model_owner(&self) -> Owner {
        Owner::Model(self.situation.model.key())
    }

    fn account_owner(&self) -> Owner {
        let account = self.sender.as_ref().map_or("", Reader::account);
        Owner::Account(format!("{} {account}", self.situation.model.provider))
    }

    /// Those whose pauses apply now.
    fn owners(&self) -> [Owner; 3] {
        [self.model_owner(), self.account_owner(), Owner::Context]
    }

    /// Reports usage that no compaction entry will carry.
    fn bill(&mut self, usage: Usage) {
        self.effects
            .extend((usage != Usage::default()).then(|| Effect::Bill(self.situation.model.clone().into(), usage)));
    }
}
