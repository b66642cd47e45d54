//! A session's one job, from its start to its commit or discard. Its usage is counted exactly once.

use super::Schedule;
use super::sharing::Meeting;
use crate::compact::{Offer, Prepared, ports::Progress};
use crate::prices;
use crate::reasons::{Advice, Code, Failure, Trigger};
use crate::route::Route;
use crate::schedule::{Decision, Demand, Effect, Lesson};
use forefold_abi::events::{Compaction, Model, Reason, Usage};

const MEMORY_UNUSED: &str = "Observational Memory is active, but Forefold compacts for this model, so its notes go \
    unused. To let it compact, set this provider's route to \"host\" in forefold.json. To save its requests instead, \
    set observational-memory.passive in settings.json.";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobId(u64);

#[derive(Default)]
pub(super) enum Job {
    #[default]
    Idle,
    Running(Ticket),
    Ready(Ticket, Finished),
}

pub(super) struct Ticket {
    pub id: JobId,
    pub trigger: Trigger,
    pub leaf: String,
    pub model: Model,
    pub started_at: u64,
    /// The context's size at the start.
    pub tokens: u64,
    /// What has not been billed yet.
    pub spent: Usage,
    pub requests: u32,
    /// The session stores its result.
    pub is_kept: bool,
}

impl Ticket {
    pub fn bill(&mut self) -> Option<Effect> {
        let spent = std::mem::take(&mut self.spent);
        (spent != Usage::default()).then(|| Effect::Bill(self.model.clone().into(), spent))
    }
}

pub(super) struct Finished {
    pub prepared: Box<Prepared>,
    pub took_ms: u64,
    /// The context's size before and after, as last offered to the host.
    pub offered: (u64, u64),
}

pub enum Phase {
    Idle,
    Running { started_at: u64 },
    Ready { frees: u64 },
}

impl Job {
    fn ticket(&self) -> Option<&Ticket> {
        match self {
            Self::Idle => None,
            Self::Running(ticket) | Self::Ready(ticket, _) => Some(ticket),
        }
    }
}

impl Schedule {
    pub fn phase(&self) -> Phase {
        match &self.job {
            Job::Idle => Phase::Idle,
            Job::Running(ticket) => Phase::Running { started_at: ticket.started_at },
            Job::Ready(_, finished) => Phase::Ready { frees: finished.prepared.freed() },
        }
    }

    /// What the job has cost so far. No entry shows it yet.
    pub fn unbilled(&self) -> f64 {
        self.job.ticket().map_or(0.0, |ticket| ticket.spent.cost.total)
    }

    /// The job that is to be at work. Any other is to stop.
    pub fn running(&self) -> Option<JobId> {
        if let Job::Running(ticket) = &self.job { Some(ticket.id) } else { None }
    }

    /// The job, if there is one, and the entry that its witness ended on.
    pub fn job_leaf(&self) -> Option<(JobId, String)> {
        self.job.ticket().map(|ticket| (ticket.id, ticket.leaf.clone()))
    }

    pub(super) fn begin(&mut self, trigger: Trigger, leaf: String, now: u64) -> Decision {
        if trigger == Trigger::Ahead && !self.has_room_for_job() {
            return Decision::Nothing;
        }
        self.discard();
        self.job = Job::Running(self.ticket(trigger, leaf, now));
        Decision::Begin(self.last_job)
    }

    pub(super) fn ticket(&mut self, trigger: Trigger, leaf: String, started_at: u64) -> Ticket {
        self.last_job.0 += 1;
        let (id, model, tokens) = (self.last_job, self.situation.model.clone(), self.tokens());
        let (spent, requests, is_kept) = Default::default();
        Ticket { id, trigger, leaf, model, started_at, tokens, spent, requests, is_kept }
    }

    pub(super) fn progress(&mut self, job: JobId, progress: Progress, now: u64) {
        let (model, account) = (self.model_owner(), self.account_owner());
        let ticket = match &mut self.job {
            Job::Running(ticket) if ticket.id == job => ticket,
            _ => {
                return if let Progress::Spent(usage) = progress {
                    self.bill(usage)
                };
            }
        };
        match progress {
            Progress::Floor(tokens) => self.meter.floor = self.meter.floor.max(tokens),
            Progress::Requesting => ticket.requests += 1,
            Progress::Spent(usage) => ticket.spent = prices::sum(ticket.spent, usage),
            Progress::Fitted(route, size) => self.pauses.fitted(model, route, size, now),
            Progress::Succeeded(route) => self.pauses.succeeded(route),
            Progress::Failed(route, failure) if failure.advice == Advice::Unsupported => {
                self.learn(Lesson::Lacks(route), now);
            }
            Progress::NeedsTranscript => self.learn(Lesson::Lacks(Route::Summary), now),
            Progress::Failed(route, failure) => self.pauses.failed(account, route, failure, now),
            _ => {}
        }
    }

    pub(super) fn finished(&mut self, job: JobId, result: Result<Box<Prepared>, Failure>, now: u64) {
        let ticket = match std::mem::take(&mut self.job) {
            Job::Running(ticket) if ticket.id == job => ticket,
            other => return self.job = other,
        };
        let took_ms = now.saturating_sub(ticket.started_at);
        match result {
            Ok(prepared) => {
                if prepared.failure().is_none() {
                    self.meter.latency_ms = took_ms.max(self.meter.latency_ms * 3 / 4);
                }
                self.last_job_at = ticket.started_at;
                self.job = Job::Ready(ticket, Finished { prepared, took_ms, offered: (0, 0) });
                // It may wait for hours, and the process may not get to say goodbye.
                if self.is_away {
                    self.keep();
                }
            }
            Err(failure) => {
                self.bill(ticket.spent);
                if ticket.trigger == Trigger::Ahead {
                    self.failed_ahead(failure, ticket.tokens);
                }
            }
        }
    }

    fn failed_ahead(&mut self, failure: Failure, tokens: u64) {
        if matches!(failure.code, Code::NothingToFree | Code::CheckpointMalformed | Code::CheckpointIncompatible) {
            return self.pauses.hold_jobs_below(tokens + tokens / 10);
        }
        self.pauses.hold_jobs_below(tokens + 1);
        // It met a turn, and is no fault of the provider's.
        if failure.advice == Advice::Busy && self.meeting != Meeting::None && failure.retry_after.is_none() {
            return;
        }
        let text = format!("compacting ahead failed {failure}. Nothing is lost, and it will be tried again.");
        self.effects.push(Effect::WarnOnce(text));
    }

    pub(super) fn discard(&mut self) {
        if let Job::Running(mut ticket) | Job::Ready(mut ticket, _) = std::mem::take(&mut self.job) {
            self.effects.extend(ticket.bill());
        }
    }

    /// A finished result outlives the call that made it.
    pub(super) fn abandon(&mut self, job: JobId) {
        if self.running() == Some(job) {
            self.discard();
        }
    }

    pub(super) fn overtaken(&mut self, job: JobId) {
        if self.job.ticket().is_some_and(|ticket| ticket.id == job) {
            self.pauses.overtaken();
            self.discard();
        }
    }

    /// Discards a job that was begun for another model, as when a virtual one routes elsewhere.
    pub(super) fn check_model(&mut self) {
        let foreign = self.job.ticket().filter(|ticket| ticket.model.key() != self.situation.model.key());
        foreign.map(|ticket| ticket.id).into_iter().for_each(|job| self.overtaken(job));
    }

    /// The finished result as a compaction, provided that it is still valid and still helps.
    pub(super) fn offer(&mut self, demand: &Demand) -> Option<Compaction> {
        let is_cheap_to_redo = !self.cache_is_doubtful();
        let Job::Ready(ticket, Finished { prepared, took_ms, offered }) = &mut self.job else { return None };
        let tail = &demand.tail.as_ref().filter(|tail| tail.job == ticket.id)?.entries;
        let tail_tokens =
            (tail.iter().map(|entry| entry.size.tokens()).sum::<u64>() as f64 * self.meter.density()) as u64;
        // The user who asks expects the recent work to stay. It is done again for that, unless that would free a third less.
        let missing_tail = self.situation.threshold.keep_recent.saturating_sub(tail_tokens + prepared.kept());
        let is_too_early = demand.reason == Reason::Manual
            && ticket.trigger == Trigger::Ahead
            && (1..prepared.freed() / 3).contains(&missing_tail);
        if (is_too_early && is_cheap_to_redo) || !prepared.still_helps(tail_tokens) {
            self.discard();
            return None;
        }
        let compaction = prepared.compaction(Offer {
            tail,
            tail_tokens,
            tokens: self.meter.tokens_given(demand.hosts_estimate),
            usage: ticket.spent,
            took_ms: *took_ms,
            waited_ms: demand.waited_ms,
            requests: ticket.requests,
            manual: demand.reason == Reason::Manual,
        });
        *offered = (compaction.tokens_before, compaction.tokens_after);
        Some(compaction)
    }

    /// The branch has a new latest compaction, with this checkpoint if it is Forefold's.
    pub(super) fn settle(&mut self, checkpoint: Option<&str>) {
        match &self.job {
            Job::Ready(_, Finished { prepared, offered: (before, after), .. }) if Some(prepared.id()) == checkpoint => {
                self.meter.committed(*before, *after);
                self.meter.floor = prepared.floor();
                self.effects.extend(prepared.notices().iter().cloned().map(Effect::Warn));
                self.effects
                    .extend(self.situation.observational_memory.then(|| Effect::WarnOnce(MEMORY_UNUSED.into())));
                self.job = Job::Idle;
            }
            _ => {
                self.meter.forget();
                self.discard();
            }
        }
    }
}
