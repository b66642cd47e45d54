//! When to prepare, commit, wait, discard and pause: one state machine for each session.
//!
//! [`Schedule::on`] takes an observation and the time, and gives a decision. It reads no clock and touches nothing.

mod away;
mod control;
mod demand;
mod job;
mod keeping;
mod lull;
pub mod marks;
mod meter;
mod pauses;
mod protocol;
mod sharing;
pub mod situation;
#[cfg(test)]
mod tests;
pub mod threshold;

pub use job::{JobId, Phase};
pub use protocol::{Decision, Demand, Effect, Focus, Lesson, Lull, Observation, Reply, Tail};
pub use sharing::Sharing;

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
use sharing::Meeting;
use situation::{Compactor, Situation};

#[derive(Default)]
pub struct Schedule {
    situation: Situation,
    /// Who the ordinary requests are being sent as.
    sender: Option<Reader>,
    meter: Meter,
    job: Job,
    last_job: JobId,
    pauses: Pauses,
    meeting: Meeting,
    /// The last job that a turn ran beside.
    met_job: Option<JobId>,
    /// Failed turns retried since the last good reply.
    retried_turns: u32,
    /// The context's size when the host was last asked to compact.
    host_asked_at: Option<u64>,
    /// The last demand was left to other extensions, and none took it up.
    unclaimed: bool,
    /// Whether the user has paused it. `None` until the session's notes have been seen.
    paused: Option<bool>,
    /// When a job last read the provider's cache, which renews it.
    last_job_at: u64,
    /// Set from the cache's last moment until the user is back.
    is_away: bool,
    /// The entry of the last stored result that was read.
    tried_kept: Option<String>,
    effects: Vec<Effect>,
}

impl Schedule {
    pub fn on(&mut self, observation: Observation, now: u64) -> Decision {
        self.pauses.expire(now, self.tokens());
        match observation {
            Observation::Message { size, unreported, reply } => return self.message(size, unreported, reply, now),
            Observation::Lull(lull) => return self.lull(lull),
            Observation::ChainAnswered(lull, outcome) => return self.chain_answered(lull, outcome),
            Observation::Prompting => return self.prompting(),
            Observation::Woken => return self.woken(),
            Observation::KeptTried(entry) => self.tried_kept = Some(entry),
            Observation::Restored { kept, prepared, tail_tokens } => self.restored(*kept, prepared, tail_tokens),
            Observation::PrepareAsked => return self.prepare_asked(),
            Observation::Demanded(demand) => return self.demanded(demand),
            Observation::Awaited(demand) => return self.awaited(demand),
            Observation::TurnRefused { failure, item } => return self.turn_refused(failure, item, now),
            Observation::Ordered { trigger, leaf } => return self.begin(trigger, leaf, now),
            Observation::TurnStarting { slowest_ms } => return self.turn_starting(slowest_ms),
            Observation::TurnTroubled(failure) => return self.turn_troubled(failure),
            Observation::Overruled { by, answered } => return self.overruled(by, answered),
            Observation::Leaving => return self.leaving(),
            Observation::Paused(paused) => self.set_paused(paused),
            Observation::Threshold(threshold) => self.situation.threshold = threshold,
            Observation::Amended { restored } => self.amended(restored),
            Observation::Situation(situation) => self.enter(*situation),
            Observation::Sender { reader, took_ms } => {
                self.sender = Some(reader);
                self.meter.latency_ms = self.meter.latency_ms.max(took_ms);
            }
            Observation::Recalled(lesson) => self.pauses.learn(self.model_owner(), lesson, None),
            Observation::Progress(job, progress) => self.progress(job, progress, now),
            Observation::Finished(job, result) => self.finished(job, result, now),
            Observation::Abandoned(job) => self.abandon(job),
            Observation::Overtaken(job) => self.overtaken(job),
            Observation::Wasted(usage) => self.bill(usage),
            Observation::RunEnded { aborted } => {
                (self.retried_turns, self.meeting) = (0, Meeting::None);
                self.pauses.run_ended();
                self.running().filter(|_| aborted).into_iter().for_each(|job| self.abandon(job));
                self.watch_cache();
            }
            Observation::Moved => {
                self.keep();
                (self.last_job_at, self.tried_kept) = (0, None);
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
        self.record_pause();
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
        let asked_for = matches!(trigger, Trigger::Manual | Trigger::Recovery | Trigger::Doctor);
        let resting = |route: &Route| {
            // At the limit Pi alone would ask for a summary, so a rest must not leave the session to the digest.
            let is_last_hope =
                trigger != Trigger::Ahead && *route == Route::Transcript && !self.pauses.must_stay_away(&owners);
            self.pauses.resting(&owners, *route).filter(|_| !asked_for && !is_last_hope)
        };
        routes.retain(|route| {
            !self.pauses.knows(&owners, Lesson::Lacks(*route)) && !resting(route).is_some_and(Failure::is_final)
        });
        let cause = routes.iter().find_map(resting);
        let native_rests = routes.iter().any(|route| route.is_native() && resting(route).is_some());
        routes.retain(|route| resting(route).is_none() && !(native_rests && route.is_native()));
        // A transcript misses the cache, so it does not stand in for a summary that is merely resting.
        let summary_rests = resting(&Route::Summary).is_some_and(Failure::is_outage);
        routes.retain(|route| !(*route == Route::Transcript && summary_rests && trigger == Trigger::Ahead));
        let rung = |route| Rung {
            route,
            retries: if self.pauses.failures(&owners, route) > 0 { 0 } else { self.situation.settings.max_retries },
            piece: self.pauses.piece(&owners, route),
        };
        (self.by_cost(routes.into_iter().map(rung).collect(), trigger), cause)
    }

    /// Who compacts, as settings and experience have it.
    pub fn compactor(&self) -> Compactor {
        match self.situation.compactor() {
            Compactor::Forefold if self.pauses.is_outranked() && !self.situation.over_opaque() => Compactor::Neighbour,
            compactor => compactor,
        }
    }

    fn learn(&mut self, lesson: Lesson, now: u64) {
        let lasting = self.outlasts_session(lesson);
        self.effects
            .extend((lasting && !self.pauses.knows(&self.owners(), lesson)).then_some(Effect::Remember(lesson)));
        self.pauses.learn(self.model_owner(), lesson, (!lasting).then_some(now));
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
